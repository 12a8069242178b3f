"""`tinyenc export`."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from tinyenc._model import AnyModel, with_network
from tinyenc.cli._any_file import FILE_HELP, add_config_options, check_file
from tinyenc.cli._checked import CheckedFile
from tinyenc.cli._common import UsageError, refuse_to_overwrite, report
from tinyenc.export import _cuda, _onnx, _slang
from tinyenc.export._files import File, write_together


class _Target(NamedTuple):
    """One format to export to. Its functions take the flag's value as the place to write to."""

    metavar: str
    help: str
    default_name: str
    paths_of: Callable[[str, AnyModel, str], list[Path]]
    check: Callable[[AnyModel, str], None]
    files_of: Callable[..., list[File]]
    scales_data: bool = False
    """Whether `files_of` takes the record of `tinyenc fit`, where the others take a name."""


_TARGETS = {
    "slang": _Target(
        "DIR",
        "gets NAME.slang, NAME.bin and NAME.json, and for a network NAME_model.* too",
        "encoding",
        _slang.paths_of,
        _slang.check,
        _slang.files_of,
    ),
    "cuda": _Target(
        "DIR",
        "gets NAME.cuh and NAME_params.bin",
        "model",
        _cuda.paths_of,
        _cuda.check,
        _cuda.files_of,
    ),
    "onnx": _Target(
        "FILE",
        "becomes a graph of standard operators; past 2 GB, FILE.data gets the parameters",
        "",
        lambda path, model, _: _onnx.paths_of(path, model),
        lambda model, _: _onnx.check(model),
        _onnx.files_of,
        scales_data=True,
    ),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=FILE_HELP)
    for flag, target in _TARGETS.items():
        parser.add_argument(f"--{flag}", metavar=target.metavar, help=target.help)
    parser.add_argument(
        "--name", help="the files' and the namespace's (default: encoding for Slang, else model)"
    )
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    jobs = [
        (target, place, target.default_name if arguments.name is None else arguments.name)
        for flag, target in _TARGETS.items()
        if (place := getattr(arguments, flag)) is not None
    ]
    if not jobs:
        raise UsageError(f"expected at least one of --{', --'.join(_TARGETS)}")
    checked = check_file(arguments.file, arguments)
    if not checked.report():
        return 1
    contents = checked.contents
    model = contents.model if contents else _model_of_config(checked, arguments.n_output_dims)
    # All is checked before a table that is too large is filled, or any file is written.
    for target, place, name in jobs:
        target.check(model, name)
        for path in target.paths_of(place, model, name):
            refuse_to_overwrite(path, *checked.sources)
    params: Any = contents.params if contents else model.init_params()
    if not contents and model.n_params:
        report(f"{checked.name}: note: a config has no trained values; writing initial ones")
    record = None
    if contents:
        from tinyenc.fitting._record import record_in

        record = record_in(checked.name, contents.metadata, contents.model)
    if record and not all(target.scales_data for target, *_ in jobs):
        x, y = record.inputs, record.outputs
        report(
            f"{checked.name}: note: a shader or a header takes (x - {x.origin}) / {x.extent}, and "
            f"y * {y.extent} + {y.origin} is in the units of the fitted data"
        )
    files: list[File] = []
    for target, place, name in jobs:
        options = {"record": record} if target.scales_data else {"name": name}
        files += target.files_of(place, model, params, **options)
    print(*write_together(files), sep="\n")
    return 0


def _model_of_config(checked: CheckedFile, n_output_dims: int | None) -> AnyModel:
    """The config's first encoding, followed by its network if the number of outputs is known."""
    sections = [each for each in checked.sections if each.encoding]
    if not sections or (encoding := sections[0].encoding) is None:
        raise ValueError(f"{checked.name}: expected an encoding, found none")
    for other in sections[1:]:
        report(f"{checked.name}: note: {other.path} is left out; --key {other.path} exports it")
    network = next((each for each in checked.sections if each.name == "network"), None)
    if network is None:
        return encoding
    if n_output_dims is None:
        report(f"{checked.name}: note: {network.path} is left out; --n-output-dims N exports it")
        return encoding
    config = {key: value for key, value in network.canonical.items() if key != "n_output_dims"}
    return with_network(encoding, config, n_output_dims)
