"""Reads a checkpoint, for the commands that take one."""

from __future__ import annotations

import argparse
import re
import warnings

from tinyenc.cli._checked import CheckedFile, Section
from tinyenc.cli._common import describe_error
from tinyenc.config._diagnostics import ConfigWarning, Diagnostic


def check_checkpoint(file: str, arguments: argparse.Namespace) -> CheckedFile:
    """Loads `file`. What is wrong with it is returned, not raised."""
    from tinyenc.checkpoint._loading import load_contents

    contents, errors = None, []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConfigWarning)
        try:
            contents = load_contents(
                file,
                config=arguments.config,
                n_input_dims=arguments.n_input_dims,
                n_output_dims=arguments.n_output_dims,
                key=arguments.key,
            )
        except (ValueError, OSError, MemoryError) as error:
            errors.append(describe_error(error).removeprefix(f"{file}: "))
    doubts = [str(each.message) for each in caught if each.category is ConfigWarning]
    diagnostics = [
        Diagnostic(severity, "", _with_flags(message))
        for severity, messages in [
            ("error" if arguments.strict else "warning", doubts),
            ("error", errors),
        ]
        for message in messages
    ]
    if contents is None:
        return CheckedFile(file, {}, [], diagnostics)
    encoding = contents.without_network()[0]
    sections = [Section("encoding", "encoding", encoding.hyperparams(), encoding)]
    if contents.network is not None:
        sections.append(Section("network", "network", contents.network, None))
    return CheckedFile(file, {}, sections, diagnostics, contents)


def check_convolution(file: str, arguments: argparse.Namespace) -> CheckedFile | None:
    """The same for a file that holds a convolution; None for any other."""
    from tinyenc.checkpoint._convolution import holds_convolution, load_convolution

    if not holds_convolution(file):
        return None
    flags = ("config", "n_input_dims", "n_output_dims", "key")
    try:
        layout = load_convolution(file, **{flag: getattr(arguments, flag) for flag in flags}).layout
    except (ValueError, OSError, MemoryError) as error:
        message = _with_flags(describe_error(error).removeprefix(f"{file}: "))
        return CheckedFile(file, {}, [], [Diagnostic("error", "", message)])
    checked = CheckedFile(file, {}, [Section(None, "convolution", layout.config, None)], [])
    checked.note("convolution", f"{layout.in_channels} -> {layout.out_channels} channels")
    return checked


def _with_flags(message: str) -> str:
    """Names the command's flags where a message names the function's arguments."""
    arguments = r"\b(config|key|n_input_dims|n_output_dims)="
    return re.sub(arguments, lambda match: "--" + match[1].replace("_", "-"), message)
