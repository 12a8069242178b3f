"""What commands share."""

from __future__ import annotations

import argparse
import errno
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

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


def refuse_to_overwrite(output: str | Path, *inputs: str | Path | None) -> None:
    """Compares the files themselves, under whatever names and links. "-" is standard input."""
    # A folder on the way may not exist yet, and the command would create it.
    target = Path(os.path.realpath(output))
    for path in filter(None, inputs) if target.exists() else ():
        with suppress(OSError):  # What is not a file cannot be overwritten.
            source = os.fstat(0) if path == "-" and not Path(path).exists() else Path(path).stat()
            if os.path.samestat(source, target.stat()):
                raise UsageError(f"the output {output} would overwrite the input {path}")


def make_room_for(output: str) -> None:
    """Creates an output's folder, and fails now if the output could not be written later."""
    path = Path(output)
    if path.is_dir() or output.endswith(("/", os.sep)):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), output)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not all(os.access(each, os.W_OK) for each in (path.parent, path) if each.exists()):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), output)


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
