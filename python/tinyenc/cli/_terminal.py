"""What the command does differently under the shells and consoles of Windows."""

from __future__ import annotations

import errno
import glob
import io
import os
import stat
import sys

_IS_WINDOWS = sys.platform == "win32"


def prepare_streams() -> None:
    """Makes sure that any text can be printed.

    Windows would write to a file or a pipe in a legacy code page, which lacks most letters.
    """
    encoding = "utf-8" if _IS_WINDOWS and not os.environ.get("PYTHONIOENCODING") else None
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def is_closed_pipe(error: BaseException) -> bool:
    """Whether the reader of the output has gone, which Windows calls an invalid argument."""
    if _IS_WINDOWS and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None and stat.S_ISFIFO(os.fstat(1).st_mode)
    return isinstance(error, BrokenPipeError)


def expand_wildcards(names: list[str]) -> list[str]:
    """The shells of Windows leave `*.json` to the program, and no name there has `*` or `?`."""
    if not _IS_WINDOWS:
        return names
    # A bracket is an ordinary letter there. `Path.glob` would refuse an absolute pattern.
    matches = (sorted(glob.glob(name.replace("[", "[[]"))) for name in names)  # noqa: PTH207
    return [each for name, found in zip(names, matches, strict=True) for each in found or [name]]
