"""`tinyenc convert`."""

from __future__ import annotations

import argparse
from dataclasses import replace

from tinyenc.checkpoint import _levels
from tinyenc.checkpoint._contents import Contents
from tinyenc.checkpoint._saving import save_contents
from tinyenc.checkpoint._tensor import Tensor
from tinyenc.checkpoint.foreign import _state_dict, _trainer_file
from tinyenc.cli._any_file import add_config_options
from tinyenc.cli._checkpoint_file import check_checkpoint
from tinyenc.cli._common import make_room_for, refuse_to_overwrite, report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="IN", help="any checkpoint that tinyenc reads")
    parser.add_argument("output", metavar="OUT")
    parser.add_argument(
        "--to",
        choices=["tinyenc", "tcnn", "torch"],
        default="tinyenc",
        help="tcnn is a trainer file, in JSON if OUT ends in .json and else in MessagePack; torch "
        "is a state dict (default: tinyenc)",
    )
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    refuse_to_overwrite(arguments.output, arguments.input, arguments.config)
    checked = check_checkpoint(arguments.input, arguments)
    if not checked.report() or (contents := checked.contents) is None:
        return 1
    make_room_for(arguments.output)
    if arguments.to == "tinyenc":
        params = Tensor.from_widened(contents.params, contents.stored_dtype)
        save_contents(arguments.output, replace(contents, params=params))
    else:
        _warn_of_losses(contents)
        is_half = arguments.to == "tcnn" and contents.stored_dtype == "float16"
        write = _trainer_file.write if arguments.to == "tcnn" else _state_dict.write
        write(arguments.output, contents.params.astype("<f2" if is_half else "<f4", copy=False))
    what = "an encoding alone" if contents.network is None else "a network and its encoding"
    print(f"{arguments.output}: {what}, {len(contents.params):,} parameters")
    return 0


def _warn_of_losses(contents: Contents) -> None:
    if contents.stored_dtype == "float64":
        report("warning: tiny-cuda-nn has no float64, so the parameters are rounded to float32")
    network = contents.network or {}
    if network.get("use_bias"):
        report("warning: tiny-cuda-nn has no biases, so it cannot read this network")
    if isinstance(network.get("n_neurons"), list):
        report("warning: tiny-cuda-nn has one width for all hidden layers, and this has a list")
    keys = {key for grid, _ in _levels.grids(contents.encoding.hyperparams()) for key in grid}
    if "level_scales" in keys:
        report("warning: tiny-cuda-nn has no level_scales, and may compute other levels")
    if "legacy_indexing" in keys:
        report("warning: the table has legacy_indexing, which suits tiny-cuda-nn before 2.0")
