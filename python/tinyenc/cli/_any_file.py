"""The argument FILE, which is a config or a checkpoint, and its options."""

from __future__ import annotations

import argparse

from tinyenc.checkpoint._formats import is_checkpoint
from tinyenc.cli._checked import CheckedFile
from tinyenc.cli._checkpoint_file import check_checkpoint
from tinyenc.cli._common import input_count
from tinyenc.cli._config_file import USUAL_INPUTS, check_config

FILE_HELP = "a config in JSON, YAML or TOML, or a checkpoint; - reads JSON from stdin"


def add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--n-input-dims",
        type=input_count,
        metavar="N",
        help=f"the encoding's inputs (default for a config: {USUAL_INPUTS}, or what it implies)",
    )
    parser.add_argument(
        "--key",
        help="the part of a config to read, as in model.geometry.encoding, or of a checkpoint",
    )
    parser.add_argument("--config", metavar="FILE", help="what made another program's checkpoint")
    parser.add_argument(
        "--n-output-dims", type=int, metavar="N", help="the outputs of that checkpoint's network"
    )
    parser.add_argument("--strict", action="store_true", help="make warnings errors")


def check_file(file: str, arguments: argparse.Namespace, takes_field: bool = True) -> CheckedFile:
    """A command that `takes_field` can work on all the modules of one at once."""
    if file != "-" and (arguments.config or is_checkpoint(file)):
        return check_checkpoint(file, arguments, takes_convolution=True, takes_field=takes_field)
    return check_config(file, arguments)
