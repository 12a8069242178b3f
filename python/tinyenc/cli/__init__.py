"""The `tinyenc` command.

A command NAME is the module `_NAME` of this package, with `add_arguments(parser)` and
`run(arguments) -> int`. Only the one that runs is imported. It reports a failure by raising.
"""

from __future__ import annotations

import argparse
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from tinyenc import _core
from tinyenc._logging import showing
from tinyenc._outputs import SameFileError
from tinyenc.cli._common import UsageError, describe_error, report
from tinyenc.cli._terminal import is_closed_pipe, prepare_streams

__all__: list[str] = []

_COMMANDS = {
    "validate": "check configs and checkpoints, and report every problem",
    "canonicalize": "print a config with its defaults filled in and its aliases resolved",
    "inspect": "print the widths, the memory and the levels of an encoding",
    "schema": "print the JSON Schema of configs",
    "convert": "turn another program's checkpoint into one of tinyenc's, or back",
    "fit": "train a model on an image, a volume, a mesh, or points with targets",
    "encode": "run a checkpoint's encoding on the points of a .npy file",
    "predict": "run a checkpoint's whole model on the points of a .npy file",
    "export": "write a model as a Slang module, a CUDA header or an ONNX graph",
    "info": "print versions, and what this machine can compute on",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command. Gives 0 on success and 1 on failure, and exits with 2 on wrong usage."""
    prepare_streams()
    try:
        try:
            return _run(list(sys.argv[1:] if argv is None else argv))
        finally:
            print(end="", flush=True)  # A closed pipe must fail here, and not at exit.
    except KeyboardInterrupt:
        report("interrupted")
        return 130
    except (ValueError, OSError, ImportError, MemoryError, _core.CudaError) as error:
        if is_closed_pipe(error):
            # What is still buffered needs somewhere to go.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        for line in describe_error(error).splitlines():
            report(f"error: {line}")
        return 1


def _run(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="tinyenc",
        description="The input encodings and networks of neural fields.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"tinyenc {_core.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    parsers = {
        name: commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        for name, about in _COMMANDS.items()
    }
    for each in [parser, *parsers.values()]:
        each.add_argument(
            "-v",
            "--verbose",
            action="store_true",
            default=argparse.SUPPRESS,
            help="show what the library does, such as compiling kernels",
        )
    chosen = next((word for word in argv if not word.startswith("-")), "")
    if chosen in parsers:
        command = importlib.import_module(f"{__name__}._{chosen}")
        command.add_arguments(parsers[chosen])
    arguments = parser.parse_args(argv)
    if chosen not in parsers:
        parser.error("expected the command first")

    with warnings.catch_warnings(), showing(verbose="verbose" in arguments):
        warnings.showwarning = _show_warning
        try:
            status: int = command.run(arguments)
        except (UsageError, SameFileError) as error:
            parsers[chosen].error(str(error))
    return status


def _show_warning(message: Warning | str, *_place: Any, **_options: Any) -> None:
    report(f"warning: {message}")
