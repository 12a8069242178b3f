"""Reads a checkpoint, for the commands that take one."""

from __future__ import annotations

import argparse
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from tinyenc.cli._checked import CheckedFile, Section
from tinyenc.cli._common import describe_error
from tinyenc.config._diagnostics import ConfigWarning, Diagnostic
from tinyenc.config._files import read_file

if TYPE_CHECKING:
    from tinyenc.checkpoint._contents import Contents

_Loaded = TypeVar("_Loaded")


def check_checkpoint(file: str, arguments: argparse.Namespace) -> CheckedFile:
    """Loads one model from `file`. What is wrong with it is returned, not raised."""
    from tinyenc.checkpoint._loading import load_contents

    parents: list[Path] = []

    def load() -> Contents:
        request = _request(arguments)
        if arguments.config:
            request["config"] = read_file(arguments.config, None, parents)
        return load_contents(file, **request)

    contents, diagnostics = _attempt(file, load, arguments.strict)
    sections = [] if contents is None else _sections_of(contents)
    sources = [file, *filter(None, [arguments.config]), *parents]
    return CheckedFile(file, {}, sections, diagnostics, contents, sources=sources)


def check_field(file: str, arguments: argparse.Namespace) -> CheckedFile | None:
    """The same for all of a field; None for any other file, or if an option asks for one module."""
    from tinyenc.checkpoint._container import kind_of
    from tinyenc.checkpoint._loading import load_whole_field

    if any(value is not None for value in _request(arguments).values()) or kind_of(file) != "field":
        return None
    field, diagnostics = _attempt(file, lambda: load_whole_field(file), arguments.strict)
    modules = {} if field is None else field.modules
    sections = [each for name in modules for each in _sections_of(modules[name], f"{name}.")]
    return CheckedFile(file, {}, sections, diagnostics, field=field, sources=[file])


def check_convolution(file: str, arguments: argparse.Namespace) -> CheckedFile | None:
    """Checks a file that holds a convolution. For any other file it returns None."""
    from tinyenc.checkpoint._convolution import holds_convolution, load_convolution

    if not holds_convolution(file):
        return None
    layout, diagnostics = _attempt(
        file, lambda: load_convolution(file, **_request(arguments)).layout, arguments.strict
    )
    if layout is None:
        return CheckedFile(file, {}, [], diagnostics)
    sections = [Section(None, "convolution", layout.config, None)]
    checked = CheckedFile(file, {}, sections, diagnostics, sources=[file])
    checked.note("convolution", f"{layout.in_channels} -> {layout.out_channels} channels")
    return checked


def _request(arguments: argparse.Namespace) -> dict[str, Any]:
    flags = ("config", "n_input_dims", "n_output_dims", "key")
    return {flag: getattr(arguments, flag) for flag in flags}


def _attempt(
    file: str, load: Callable[[], _Loaded], strict: bool
) -> tuple[_Loaded | None, list[Diagnostic]]:
    loaded, errors = None, []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConfigWarning)
        try:
            loaded = load()
        except (ValueError, OSError, MemoryError) as error:
            errors.append(describe_error(error).removeprefix(f"{file}: "))
    doubts = [str(each.message) for each in caught if each.category is ConfigWarning]
    return loaded, [
        Diagnostic(severity, "", _with_flags(message))
        for severity, messages in [("error" if strict else "warning", doubts), ("error", errors)]
        for message in messages
    ]


def _sections_of(contents: Contents, prefix: str = "") -> list[Section]:
    encoding = contents.without_network()[0]
    canonical = encoding.hyperparams()
    sections = [Section("encoding", f"{prefix}encoding", canonical, encoding, contents)]
    if contents.network is not None:
        sections.append(Section("network", f"{prefix}network", contents.network, None))
    return sections


def _with_flags(message: str) -> str:
    """Names the command's flags where a message names the function's arguments."""
    arguments = r"\b(config|key|n_input_dims|n_output_dims)="
    return re.sub(arguments, lambda match: "--" + match[1].replace("_", "-"), message)
