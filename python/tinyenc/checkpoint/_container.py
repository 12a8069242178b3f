"""The container: named tensors and a JSON description in a safetensors file, under one CRC-32.

It knows nothing of what the tensors mean.
"""

from __future__ import annotations

import json
import math
import os
import re
import reprlib
import sys
import zlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from tinyenc._atomic import replacing
from tinyenc.checkpoint._errors import CheckpointError, parse
from tinyenc.checkpoint._formats import Format, format_of, size_of

if TYPE_CHECKING:
    from io import BufferedReader

    from tinyenc._arrays import Array

FORMAT_VERSION = 1
MAX_HEADER_BYTES = 16 << 20

# One entry holds everything: safetensors writes several in a random order, so equal checkpoints
# would differ in their bytes.
_METADATA_KEY = "tinyenc"
# The checksum leads the description, and covers the text that follows it.
_CHECKSUM_MEMBER = re.compile(r'\{"crc32":"([0-9a-f]{8})",')
# Small enough to be still in the cache when it is summed.
_PIECE_BYTES = 256 << 10
# NumPy asks for huge pages, which speed up look-ups. But waiting for a gigabyte of them has taken a
# virtual machine three times as long as the rest of a load.
_HUGE_PAGES_UP_TO = 256 << 20

_CODES = {"float16": "F16", "bfloat16": "BF16", "float32": "F32", "float64": "F64"}
_NAMES = {code: name for name, code in _CODES.items()}
_STORAGE = {"float16": "<f2", "bfloat16": "<u2", "float32": "<f4", "float64": "<f8"}


class Tensor(NamedTuple):
    """Values as a file holds them: contiguous, little-endian, and bfloat16 as its bits."""

    dtype: str
    storage: Array

    @staticmethod
    def of(name: str, values: Any) -> Tensor:
        """From a NumPy array, or a PyTorch tensor on any device. Copies only where it must."""
        if isinstance(values, Tensor):
            return values
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(values, torch.Tensor):
            values = np.asarray(values)
        dtype = getattr(values.dtype, "name", str(values.dtype).removeprefix("torch."))
        if dtype not in _CODES:
            raise TypeError(f"{name}: expected one of {', '.join(_CODES)}, got {dtype}")
        if torch is not None and isinstance(values, torch.Tensor):
            values = values.detach().resolve_neg()
            values = (values.view(torch.uint16) if dtype == "bfloat16" else values).numpy(
                force=True
            )
        elif dtype == "bfloat16":  # as JAX makes them
            values = values.view(np.uint16)
        return Tensor(dtype, np.asarray(values, _STORAGE[dtype], order="C"))

    @staticmethod
    def from_widened(values: Array, dtype: str | None) -> Tensor:
        """Loaded values, back in the 16 bits that they came from, if they did."""
        if dtype == "bfloat16":
            return Tensor(dtype, (values.view(np.uint32) >> 16).astype(_STORAGE[dtype]))
        return Tensor.of(
            "params", values.astype(dtype, copy=False) if dtype == "float16" else values
        )

    def to_numpy(self) -> Array:
        """The values. NumPy has no bfloat16, which is the upper half of a float32."""
        if self.dtype != "bfloat16":
            return self.storage
        bits = self.storage.astype(np.uint32)
        bits <<= 16
        return bits.view(np.float32)


def write(
    path: str | os.PathLike[str], description: Mapping[str, Any], tensors: Mapping[str, Tensor]
) -> None:
    import safetensors

    members = {"format_version": FORMAT_VERSION, **description}
    text = json.dumps(members, separators=(",", ":"), allow_nan=False).removeprefix("{")
    # The text is quoted once more in the file, and each tensor takes a line.
    header_bytes = len(json.dumps(text)) + 1024 * len(tensors)
    if header_bytes > MAX_HEADER_BYTES:
        raise ValueError(
            f"metadata: expected a header of at most {MAX_HEADER_BYTES:,} bytes, "
            f"got {header_bytes:,}"
        )
    checksum = zlib.crc32(text.encode())
    specs = {}
    for name, (dtype, storage) in sorted(tensors.items()):
        checksum = zlib.crc32(_label(name, _CODES[dtype], storage.shape), checksum)
        checksum = zlib.crc32(storage.data, checksum)
        specs[name] = safetensors.TensorSpec(
            dtype=dtype, shape=storage.shape, data_ptr=storage.ctypes.data, data_len=storage.nbytes
        )
    metadata = {_METADATA_KEY: f'{{"crc32":"{checksum:08x}",{text}'}
    with replacing(path) as temporary:
        try:
            safetensors.serialize_file(specs, temporary, metadata)
        except safetensors.SafetensorError as error:
            # safetensors keeps only the text of the system's error.
            if match := re.search(r"\(os error (\d+)\)", str(error)):
                raise OSError(int(match[1]), os.strerror(int(match[1]))) from error
            raise


def _label(name: str, code: str, shape: tuple[int, ...] | list[int]) -> bytes:
    """What the checksum covers ahead of a tensor's bytes."""
    return f"\n{name} {code} {','.join(map(str, shape))}\n".encode(errors="replace")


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
        header = _json_object(file.read(header_bytes))
        metadata = header.pop("__metadata__", None)
        self.own_text = metadata.get(_METADATA_KEY) if isinstance(metadata, dict) else None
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
        storage = np.dtype(_STORAGE[_NAMES[entry.dtype]])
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


class Container:
    """A file of ours, of a version that we know. Nothing in it is verified until it is read."""

    def __init__(self, file: BufferedReader) -> None:
        tensors = Safetensors(file) if format_of(file) is Format.SAFETENSORS else None
        if tensors is None or not isinstance(tensors.own_text, str):
            raise CheckpointError("not a file that tinyenc saved: it has no description")
        self._tensors = tensors
        text = tensors.own_text.encode(errors="replace")
        self.description = _json_object(text)
        version = self.description.get("format_version")
        if type(version) is int and version > FORMAT_VERSION:
            raise CheckpointError(
                f"the file has the newer format version {version}, and this tinyenc reads up to "
                f"{FORMAT_VERSION}; upgrade tinyenc"
            )
        member = _CHECKSUM_MEMBER.match(tensors.own_text)
        if member is None:
            raise CheckpointError("the header is damaged: it does not start with its checksum")
        self._stored_checksum = int(member[1], 16)
        self._text_checksum = zlib.crc32(text[member.end() :])

    def read(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Tensor]:
        """All the tensors, which must be those of `shapes`."""
        found = {name: tuple(entry.shape) for name, entry in self._tensors.entries.items()}
        if found != shapes:
            raise CheckpointError(
                f"the sizes disagree with the config: expected {_listed(shapes)}, "
                f"got {_listed(found)}"
            )
        tensors = {name: self._tensors.allocate(name) for name in shapes}
        self._check(tensors)
        return tensors

    def verify(self) -> None:
        """Checks the whole file in a small buffer."""
        self._check({})

    def _check(self, keep: Mapping[str, Tensor]) -> None:
        checksum = self._text_checksum
        for name, entry in sorted(self._tensors.entries.items()):
            checksum = zlib.crc32(_label(name, entry.dtype, entry.shape), checksum)
            for piece in self._tensors.pieces(name, keep.get(name)):
                checksum = zlib.crc32(piece, checksum)
        if checksum != self._stored_checksum:
            raise CheckpointError(
                f"the file is damaged: expected the CRC-32 {self._stored_checksum:08x}, "
                f"got {checksum:08x}"
            )


def _listed(shapes: Mapping[str, tuple[int, ...]]) -> str:
    sizes = (f"{name} of {' x '.join(f'{n:,}' for n in shape)}" for name, shape in shapes.items())
    return ", ".join(sizes)[:300] or "no tensors"


def _json_object(text: bytes) -> dict[str, Any]:
    try:
        value = json.loads(text.decode())
    except (ValueError, RecursionError) as error:
        raise CheckpointError(f"the header is damaged: {error}") from None
    if not isinstance(value, dict):
        raise CheckpointError("the header is damaged: it is not a JSON object")
    return value
