"""Reads safetensors files, checking every size before it is used."""

from __future__ import annotations

import json
import math
import reprlib
from collections.abc import Iterator
from io import BufferedReader
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field

from tinyenc.checkpoint._errors import CheckpointError, parse
from tinyenc.checkpoint._formats import size_of
from tinyenc.checkpoint._tensor import STORAGE, Tensor

MAX_HEADER_BYTES = 16 << 20

# One entry holds everything: safetensors writes several in a random order, so equal checkpoints
# would differ in their bytes.
METADATA_KEY = "tinyenc"
# Small enough to be still in the cache when it is summed.
_PIECE_BYTES = 256 << 10
# NumPy asks for huge pages, which speed up look-ups. But waiting for a gigabyte of them has taken a
# virtual machine three times as long as the rest of a load.
_HUGE_PAGES_UP_TO = 256 << 20

CODES = {"float16": "F16", "bfloat16": "BF16", "float32": "F32", "float64": "F64"}
_NAMES = {code: name for name, code in CODES.items()}

_Size = Annotated[int, Field(ge=0, lt=2**48)]


class _Entry(BaseModel):
    dtype: str
    shape: list[_Size] = Field(max_length=16)
    data_offsets: list[_Size] = Field(min_length=2, max_length=2)


class Safetensors:
    """Any safetensors file, whose table of contents has been checked against its size.

    The library's own reader cannot give bfloat16 without PyTorch, nor say how a file is cut.
    """

    def __init__(self, file: BufferedReader) -> None:
        self._file = file
        file.seek(0)
        header_bytes = int.from_bytes(file.read(8), "little")
        if header_bytes > MAX_HEADER_BYTES:
            raise CheckpointError(
                f"the file is damaged: expected a header of at most {MAX_HEADER_BYTES:,} bytes, "
                f"got {header_bytes:,}"
            )
        self._data_start = 8 + header_bytes
        self._require_bytes(self._data_start)
        header = json_object(file.read(header_bytes))
        metadata = header.pop("__metadata__", None)
        self.own_text = metadata.get(METADATA_KEY) if isinstance(metadata, dict) else None
        self.entries = {
            name: parse(_Entry, entry, f"the header is damaged: {name}")
            for name, entry in header.items()
        }
        end = 0
        for begin, next_end in sorted(entry.data_offsets for entry in self.entries.values()):
            if begin != end or next_end < begin:
                raise CheckpointError("the header is damaged: its tensors overlap or leave gaps")
            end = next_end
        self._require_bytes(self._data_start + end)
        if extra := size_of(file) - self._data_start - end:
            raise CheckpointError(f"the file is damaged: {extra:,} bytes follow its last tensor")

    def _require_bytes(self, expected: int) -> None:
        if (found := size_of(self._file)) < expected:
            raise CheckpointError(
                f"the file is cut short: expected at least {expected:,} bytes, got {found:,}"
            )

    def allocate(self, name: str) -> Tensor:
        """Room for a tensor, which is never more than its bytes in the file."""
        entry = self.entries[name]
        if entry.dtype not in _NAMES:
            raise CheckpointError(
                f"{name}: expected one of {', '.join(_NAMES)}, got {reprlib.repr(entry.dtype)}"
            )
        storage = np.dtype(STORAGE[_NAMES[entry.dtype]])
        begin, end = entry.data_offsets
        if math.prod(entry.shape) * storage.itemsize != end - begin:
            raise CheckpointError(
                f"the header is damaged: {name} has {end - begin:,} bytes, which is not "
                f"{entry.dtype} of shape {entry.shape}"
            )
        size = end - begin
        room = np.empty(size, np.uint8) if size <= _HUGE_PAGES_UP_TO else bytearray(size)
        return Tensor(_NAMES[entry.dtype], np.ndarray(entry.shape, storage, room))

    def pieces(self, name: str, into: Tensor | None) -> Iterator[memoryview]:
        """Reads a tensor's bytes piece by piece, keeping them if there is somewhere to."""
        begin, end = self.entries[name].data_offsets
        room = np.empty(_PIECE_BYTES, np.uint8) if into is None else into.storage
        buffer = room.reshape(-1).view(np.uint8).data
        self._file.seek(self._data_start + begin)
        for done in range(0, end - begin, _PIECE_BYTES):
            start = 0 if into is None else done
            piece = buffer[start : start + min(_PIECE_BYTES, end - begin - done)]
            if self._file.readinto(piece) != len(piece):
                raise CheckpointError("the file was cut short while it was being read")
            yield piece

    def read(self, name: str) -> Tensor:
        tensor = self.allocate(name)
        for _ in self.pieces(name, tensor):
            pass
        return tensor


def json_object(text: bytes) -> dict[str, Any]:
    try:
        value = json.loads(text.decode())
    except (ValueError, RecursionError) as error:
        raise CheckpointError(f"the header is damaged: {error}") from None
    if not isinstance(value, dict):
        raise CheckpointError("the header is damaged: it is not a JSON object")
    return value
