"""Reads a checkpoint, for the commands that take one."""

from __future__ import annotations

import argparse
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from tinyenc.cli._checked import CheckedFile, Section
from tinyenc.cli._common import describe_error
from tinyenc.config._diagnostics import ConfigWarning, Diagnostic
from tinyenc.config._files import read_file

if TYPE_CHECKING:
    from tinyenc.checkpoint._contents import Contents

_FLAGS = ("config", "n_input_dims", "n_output_dims", "key")


def check_checkpoint(
    file: str,
    arguments: argparse.Namespace,
    takes_convolution: bool = False,
    takes_field: bool = False,
) -> CheckedFile:
    """Loads one model, or what else the command takes. What is wrong is returned, not raised."""
    checked, errors = CheckedFile(file, {}, [], []), []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConfigWarning)
        try:
            checked = _load(file, arguments, takes_convolution, takes_field)
        except (ValueError, OSError, MemoryError) as error:
            errors.append(describe_error(error).removeprefix(f"{file}: "))
    doubts = [str(each.message) for each in caught if each.category is ConfigWarning]
    of_doubts = "error" if arguments.strict else "warning"
    for severity, messages in (of_doubts, doubts), ("error", errors):
        checked.diagnostics.extend(Diagnostic(severity, "", _with_flags(each)) for each in messages)
    return checked


def _load(
    file: str, arguments: argparse.Namespace, takes_convolution: bool, takes_field: bool
) -> CheckedFile:
    from tinyenc.checkpoint._container import kind_of
    from tinyenc.checkpoint._convolution import load_convolution
    from tinyenc.checkpoint._loading import load_contents, load_whole_field

    request = {flag: getattr(arguments, flag) for flag in _FLAGS}
    kind, sources = kind_of(file), [Path(file)]
    if kind == "convolution" and takes_convolution:
        layout, _ = load_convolution(file, **request)
        sections = [Section(None, "convolution", layout.config, None)]
        checked = CheckedFile(file, {}, sections, [], sources=sources)
        checked.note("convolution", f"{layout.in_channels} -> {layout.out_channels} channels")
        return checked
    if kind == "field" and takes_field and all(value is None for value in request.values()):
        field = load_whole_field(file)
        modules = field.modules.items()
        sections = [each for name, module in modules for each in _sections_of(module, f"{name}.")]
        return CheckedFile(file, {}, sections, [], field=field, sources=sources)
    if arguments.config:
        parents: list[Path] = []
        request["config"] = read_file(arguments.config, None, parents)
        sources += [Path(arguments.config), *parents]
    contents = load_contents(file, **request)
    return CheckedFile(file, {}, _sections_of(contents), [], contents, sources=sources)


def _sections_of(contents: Contents, prefix: str = "") -> list[Section]:
    encoding = contents.without_network()[0]
    canonical = encoding.hyperparams()
    sections = [Section("encoding", f"{prefix}encoding", canonical, encoding, contents)]
    if contents.network is not None:
        sections.append(Section("network", f"{prefix}network", contents.network, None))
    return sections


def _with_flags(message: str) -> str:
    """Names the command's flags where a message names the function's arguments."""
    arguments = rf"\b({'|'.join(_FLAGS)})="
    return re.sub(arguments, lambda match: "--" + match[1].replace("_", "-"), message)
