"""A file before it is read: its kind, by its first bytes, and its size."""

from __future__ import annotations

import enum
import mmap
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from tinyenc.checkpoint._errors import CheckpointError

if TYPE_CHECKING:
    from io import BufferedReader

# Trained values hardly shrink, but a snapshot's density grids may be all zeros.
INFLATED_ALLOWANCE = 256 << 20
INFLATED_RATIO = 32


class Format(enum.Enum):
    """Each value matches the start of such a file. The first that matches counts."""

    SAFETENSORS = rb"....\0\0\0\0\{"  # a 64-bit length, then a JSON object
    TORCH_ZIP = rb"PK\x03\x04"
    TORCH_PICKLE = rb"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"  # PyTorch before 1.6
    DEFLATED = rb"\x1f\x8b|\x78[\x01\x9c\xda\x5e]"  # gzip or zlib
    MESSAGEPACK = rb"[\x81-\x9f\xdc-\xdf]"  # a map or an array
    JSON = rb"[\s\0\xef\xbb\xbf\xfe\xff]*[{[]"  # after any byte-order mark


def opened(path: str | os.PathLike[str]) -> BufferedReader:
    """Opens a file that has a size. A pipe or a device might never end, or never start."""
    path = Path(path)
    if path.exists() and not path.is_file():
        raise CheckpointError(f"expected a file, got a {'folder' if path.is_dir() else 'stream'}")
    return path.open("rb")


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
    start = file.read(256)
    file.seek(0)
    for candidate in Format:
        if re.match(candidate.value, start, re.DOTALL):
            return candidate
    if start.startswith(b"version https://git-lfs"):
        raise CheckpointError("this is a Git LFS pointer; `git lfs pull` fetches the file itself")
    if len(start) <= 8:
        raise CheckpointError(f"the file is cut short: it has only {len(start)} bytes")
    raise CheckpointError(
        "not a checkpoint, or a damaged one: expected safetensors, MessagePack, JSON or a PyTorch "
        f"file, got a file that starts with {start[:12]!r}"
    )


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
