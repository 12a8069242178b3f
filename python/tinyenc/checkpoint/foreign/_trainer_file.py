"""tiny-cuda-nn's trainer files: JSON or MessagePack, which instant-ngp may also compress."""

from __future__ import annotations

import json
import os
import zlib
from io import BufferedReader
from pathlib import Path
from typing import Any, Literal

import msgpack
import numpy as np
from pydantic import BaseModel, Field

from tinyenc._arrays import Array
from tinyenc._atomic import replacing
from tinyenc.checkpoint._errors import CheckpointError, parse
from tinyenc.checkpoint._formats import Format, check_inflated_size
from tinyenc.checkpoint.foreign._vector import Vector, choose, mappings

# A byte of MessagePack can become 64 bytes of Python. Tables are binary values, and count as one.
MAX_VALUES = 1 << 22
MAX_CONTAINER_LENGTH = 1 << 18

_TYPES = {"__half": "float16", "float": "float32"}


def read_document(file: BufferedReader, file_format: Format) -> Any:
    if file_format is not Format.JSON:
        return _unpack(_inflate(file) if file_format is Format.DEFLATED else file.read())
    try:
        return json.loads(file.read())
    except (ValueError, RecursionError) as error:
        raise CheckpointError(f"the JSON is cut short or damaged: {error}") from None


def _inflate(file: BufferedReader) -> bytearray:
    inflater = zlib.decompressobj(wbits=32 + zlib.MAX_WBITS)  # gzip or zlib
    data = bytearray()
    # Deflate shrinks about 1,000 times at most, so a piece cannot go far past the limit.
    while piece := file.read(16 << 10):
        try:
            data += inflater.decompress(piece)
        except zlib.error as error:
            raise CheckpointError(f"the compressed data is damaged: {error}") from None
        check_inflated_size(file, len(data))
        if inflater.eof:
            return data
    raise CheckpointError("the file is cut short: its compressed data does not end")


def _unpack(data: bytes | bytearray) -> Any:
    n_values = 0

    def count(container: Any) -> Any:
        nonlocal n_values
        n_values += len(container)
        if n_values > MAX_VALUES:
            raise ValueError(f"it has more than {MAX_VALUES:,} values")
        return container

    try:
        return msgpack.unpackb(
            data,
            list_hook=count,
            object_hook=count,
            max_array_len=MAX_CONTAINER_LENGTH,
            max_map_len=MAX_CONTAINER_LENGTH,
            unicode_errors="replace",  # instant-ngp stores paths in the system's own encoding.
        )
    except (ValueError, msgpack.UnpackException) as error:
        cause = "it is nested too deeply" if isinstance(error, msgpack.StackError) else str(error)
        raise CheckpointError(
            f"the MessagePack is cut short or damaged: {cause or 'it has an unknown type'}"
        ) from None


class _Trainer(BaseModel):
    n_params: int = Field(ge=0)
    params_type: Literal["__half", "float"] | None = None
    params_binary: Any
    optimizer: Any = None


def find_vector(document: Any, key: str | None) -> Vector:
    """The parameters of the trainer's object, wherever the application has put that."""
    trainers = {
        path[:-1] or "params": parse(_Trainer, mapping, path[:-1])
        for path, mapping in mappings(document)
        if "params_binary" in mapping
    }
    if not trainers:
        raise CheckpointError("not a checkpoint: there is no params_binary in it")
    trainer = trainers[choose({name: each.n_params for name, each in trainers.items()}, key)]
    data = bytes_of(trainer.params_binary, "params_binary")
    for name, dtype in _TYPES.items():
        storage = np.dtype(dtype).newbyteorder("<")
        if trainer.params_type in (name, None) and len(data) == trainer.n_params * storage.itemsize:
            # The type has been recorded since 2022.
            is_old = trainer.params_type is None
            return Vector(np.frombuffer(data, storage), dtype, is_old, trainer.optimizer)
    raise CheckpointError(
        f"params_binary: expected {trainer.n_params:,} values of "
        f"{trainer.params_type or '__half or float'}, got {len(data):,} bytes"
    )


def bytes_of(binary: Any, path: str) -> bytes:
    if isinstance(binary, bytes):
        return binary
    if isinstance(binary, dict) and isinstance(binary.get("bytes"), list):
        try:
            return bytes(binary["bytes"])
        except (TypeError, ValueError):
            pass
    raise CheckpointError(f"{path}: expected binary data, or a list of bytes from 0 to 255")


def write(path: str | os.PathLike[str], values: Array) -> None:
    """Writes float16 or float32 as the trainer does: JSON if the name says so, else MessagePack."""
    params_type = next(name for name, dtype in _TYPES.items() if dtype == values.dtype.name)
    trainer = {"n_params": len(values), "params_type": params_type}
    data = values.view(np.uint8)
    is_json = Path(path).suffix.lower() == ".json"
    if not is_json and len(data) >= 2**32:
        raise CheckpointError(f"MessagePack holds less than 4 GiB, got {len(data):,} bytes")
    with replacing(path) as temporary, temporary.open("wb") as file:
        if not is_json:
            file.write(msgpack.packb({**trainer, "params_binary": data.data}))
            return
        # In pieces, since a list of all the bytes would take eight times their memory.
        file.write(json.dumps(trainer)[:-1].encode() + b', "params_binary": {"bytes": [')
        for start in range(0, len(data), 1 << 20):
            numbers = json.dumps(data[start : start + (1 << 20)].tolist(), separators=(",", ":"))
            file.write(b"," * (start > 0) + numbers[1:-1].encode())
        file.write(b'], "subtype": null}}\n')
