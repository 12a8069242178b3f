"""A file before it is read: its kind, by its first bytes, and its size."""

from __future__ import annotations

import enum
import mmap
import os
import sys
from io import BufferedReader
from pathlib import Path

from tinyenc import _core
from tinyenc.checkpoint._errors import CheckpointError

# Trained values hardly shrink, but a snapshot's density grids may be all zeros.
INFLATED_ALLOWANCE = 256 << 20
INFLATED_RATIO = 32


class Format(enum.Enum):
    """The kinds of file, numbered as the core's `format_of` numbers them."""

    SAFETENSORS = 0
    TORCH_ZIP = 1
    TORCH_PICKLE = 2  # PyTorch before 1.6
    DEFLATED = 3  # gzip or zlib
    MESSAGEPACK = 4
    JSON = 5


def opened(path: str | os.PathLike[str]) -> BufferedReader:
    """Opens a file that has a size. A pipe or a device might never end, or never start."""
    _core.require_file(path := Path(path))
    return open(path, "rb", opener=_open_beside_writers)


def _open_beside_writers(path: str, _flags: int) -> int:
    """On Windows, Python's own way to open a file fails during a save, and makes a save fail."""
    handle = _core.open_for_reading(path)
    if sys.platform == "win32":
        import msvcrt

        return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)
    return handle


def size_of(file: BufferedReader) -> int:
    return os.fstat(file.fileno()).st_size


def check_inflated_size(file: BufferedReader, n_bytes: int) -> None:
    limit = INFLATED_ALLOWANCE + INFLATED_RATIO * size_of(file)
    if n_bytes > limit:
        raise CheckpointError(
            f"the file inflates past {limit:,} bytes, the limit for one of its size; if it is "
            "genuine, decompress it first"
        )


def format_of(file: BufferedReader) -> Format:
    file.seek(0)
    start = file.read(_core.BYTES_THAT_TELL_A_FORMAT)
    file.seek(0)
    return Format(_core.format_of(start))


def is_checkpoint(path: str | os.PathLike[str]) -> bool:
    """Whether a file is for the checkpoint readers rather than a config. It reads no pipe."""
    try:
        with opened(path) as file:
            if format_of(file) is not Format.JSON:
                return True
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
                return text.find(b'"params_binary"') >= 0
    except (CheckpointError, OSError):
        return False
