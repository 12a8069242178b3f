"""`tinyenc export`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from tinyenc._model import AnyModel, with_network
from tinyenc._outputs import prepare_output, refuse_to_overwrite
from tinyenc.cli._any_file import FILE_HELP, add_config_options, check_file
from tinyenc.cli._checked import CheckedFile
from tinyenc.cli._common import UsageError, add_force_option, report
from tinyenc.export import _cuda, _onnx, _slang
from tinyenc.export._files import write_together

if TYPE_CHECKING:
    from tinyenc.checkpoint._contents import Contents


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=FILE_HELP)
    parser.add_argument(
        "--slang",
        metavar="DIR",
        help="gets NAME.slang, NAME.bin and NAME.json, and for a network NAME_model.* too",
    )
    parser.add_argument("--cuda", metavar="DIR", help="gets NAME.cuh and NAME_params.bin")
    parser.add_argument(
        "--onnx",
        metavar="FILE",
        help="becomes a graph of standard operators; past 2 GB, FILE.data gets the parameters",
    )
    parser.add_argument(
        "--name", help="the files' and the namespace's (default: encoding for Slang, else model)"
    )
    add_force_option(parser)
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.slang is arguments.cuda is arguments.onnx is None:
        raise UsageError("expected at least one of --slang, --cuda, --onnx")
    checked = check_file(arguments.file, arguments, takes_field=False)
    if not checked.report():
        return 1
    contents = checked.contents
    if contents:
        contents = _with_units(checked.name, contents)
    model = contents.model if contents else _model_of_config(checked, arguments.n_output_dims)
    # All is checked before a table that is too large is filled, or any file is written.
    name = {} if arguments.name is None else {"name": arguments.name}
    places = (_slang.planned, arguments.slang), (_cuda.planned, arguments.cuda)
    exports = [planned(place, model, **name) for planned, place in places if place is not None]
    if arguments.onnx is not None:
        exports.append(_onnx.planned(arguments.onnx, model))
    for path in (path for export in exports for path in export.paths):
        refuse_to_overwrite(path, *checked.sources)
    if arguments.onnx is not None:
        prepare_output(arguments.onnx, "an ONNX graph", arguments.force)
    params: Any = contents.params if contents else model.init_params()
    if not contents and model.n_params:
        report(f"{checked.name}: note: a config has no trained values; writing initial ones")
    files = [file for export in exports for file in export.files_of(params)]
    print(*write_together(files), sep="\n")
    return 0


def _with_units(file: str, contents: Contents) -> Contents:
    from tinyenc.fitting._record import read_fit
    from tinyenc.fitting._units import needs_float64

    contents, _ = read_fit(file, contents)
    if needs_float64(contents.model):
        report(
            f"{file}: warning: an export works in float32, which is too coarse for points or "
            "values so far from 0; subtract an origin from the data, and fit again"
        )
    return contents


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
