"""The container: named tensors and a JSON description in a safetensors file, under one CRC-32.

It knows nothing of what the tensors mean.
"""

from __future__ import annotations

import json
import os
import re
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tinyenc._atomic import replacing
from tinyenc.checkpoint._errors import CheckpointError
from tinyenc.checkpoint._formats import Format, format_of
from tinyenc.checkpoint._safetensors import (
    CODES,
    MAX_HEADER_BYTES,
    METADATA_KEY,
    Safetensors,
    json_object,
)
from tinyenc.checkpoint._tensor import Tensor

if TYPE_CHECKING:
    from io import BufferedReader

FORMAT_VERSION = 1
# The checksum leads the description, and covers the text that follows it.
_CHECKSUM_MEMBER = re.compile(r'\{"crc32":"([0-9a-f]{8})",')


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
        checksum = zlib.crc32(_label(name, CODES[dtype], storage.shape), checksum)
        checksum = zlib.crc32(storage.data, checksum)
        specs[name] = safetensors.TensorSpec(
            dtype=dtype, shape=storage.shape, data_ptr=storage.ctypes.data, data_len=storage.nbytes
        )
    metadata = {METADATA_KEY: f'{{"crc32":"{checksum:08x}",{text}'}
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


class Container:
    """A file of ours, of a version that we know. Nothing in it is verified until it is read."""

    def __init__(self, file: BufferedReader) -> None:
        tensors = Safetensors(file) if format_of(file) is Format.SAFETENSORS else None
        if tensors is None or not isinstance(tensors.own_text, str):
            raise CheckpointError("not a file that tinyenc saved: it has no description")
        self._tensors = tensors
        text = tensors.own_text.encode(errors="replace")
        self.description = json_object(text)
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

    def read(
        self, shapes: Mapping[str, tuple[int, ...]], only: str | None = None
    ) -> dict[str, Tensor]:
        """All the tensors, which must be those of `shapes`. With `only`, the rest are checked."""
        found = {name: tuple(entry.shape) for name, entry in self._tensors.entries.items()}
        if found != shapes:
            raise CheckpointError(
                f"the sizes disagree with the config: expected {_listed(shapes)}, "
                f"got {_listed(found)}"
            )
        tensors = {name: self._tensors.allocate(name) for name in shapes if only in (None, name)}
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
