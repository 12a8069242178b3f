"""What commands share."""

from __future__ import annotations

import argparse
import errno
import os
import sys
from collections.abc import Sequence

from tinyenc import _core
from tinyenc.config._diagnostics import printable, printable_lines


class UsageError(Exception):
    """The arguments make no sense together. The command exits with 2."""


def report(message: str) -> None:
    """Says something that is not the command's result."""
    print(f"tinyenc: {printable_lines(message)}", file=sys.stderr)


def describe_error(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        # Windows words an error in two ways. Its own is kept where the usual one says too little.
        number = error.errno if getattr(error, "winerror", None) else None
        cause = os.strerror(number) if number and number != errno.EINVAL else error.strerror
        return f"{error.filename}: {cause}" if error.filename else cause
    return str(error) or ("out of memory" if isinstance(error, MemoryError) else repr(error))


def input_count(text: str) -> int:
    """The type of `--n-input-dims`."""
    if not (text.isdecimal() and 1 <= int(text) <= _core.MAX_INPUTS):
        raise argparse.ArgumentTypeError(
            f"expected an integer from 1 to {_core.MAX_INPUTS}, got {text!r}"
        )
    return int(text)


def add_force_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace a file of another kind")


def format_bytes(n_bytes: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if n_bytes < 1024 or unit == "GiB":
            break
        n_bytes /= 1024
    return f"{n_bytes:.{0 if unit == 'B' else 1}f} {unit}"


def print_facts(facts: dict[str, object]) -> None:
    width = max(map(len, facts), default=0)
    for name, value in facts.items():
        print(printable(f"  {name:<{width}}  {value}"))


def print_table(columns: dict[str, Sequence[str]]) -> None:
    widths = [max(map(len, [title, *cells])) for title, cells in columns.items()]
    for row in [tuple(columns), *zip(*columns.values(), strict=True)]:
        print("  " + "  ".join(map(str.rjust, row, widths)))
