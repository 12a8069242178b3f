"""The tensors of a file from `torch.save`, read without PyTorch and without running any of it."""

from __future__ import annotations

import io
import math
import mmap
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader
from typing import IO, Any, cast

import numpy as np

from tinyenc.checkpoint._errors import CheckpointError
from tinyenc.checkpoint._formats import Format, check_inflated_size, size_of
from tinyenc.checkpoint._tensor import STORAGE, Tensor
from tinyenc.checkpoint.foreign._pickle import Name, Reader, Reference
from tinyenc.checkpoint.foreign._vector import mappings

# The type in each of PyTorch's storage classes, and its size.
_STORAGES = {
    "Half": ("float16", 2),
    "BFloat16": ("bfloat16", 2),
    "Float": ("float32", 4),
    "Double": ("float64", 8),
    "Bool": ("bool", 1),
    "Byte": ("uint8", 1),
    "Char": ("int8", 1),
    "Short": ("int16", 2),
    "Int": ("int32", 4),
    "Long": ("int64", 8),
    "ComplexFloat": ("complex64", 8),
    "ComplexDouble": ("complex128", 16),
}
# What pickles name to hold tensors and plain values, such as nerfstudio's NumPy learning rates.
_PLAIN = re.compile(
    r"(torch(\._utils|\._tensor|\.storage|\.serialization|\.nn\.parameter)?|collections|_codecs"
    r"|numpy[\w.]*)\.\w+|(__builtin__|builtins)\.(set|bytes|bytearray|complex|dict|list|int|long)"
)


@dataclass(frozen=True)
class View:
    """Where a tensor's values are. `offset` and `strides` count values of the storage."""

    storage: str
    dtype: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_negated: bool


class TorchFile:
    def __init__(self, file: BufferedReader, file_format: Format) -> None:
        self._file = file
        self._archive: zipfile.ZipFile | None = None
        self._item_sizes: dict[str, int] = {}
        self._spans: dict[str, tuple[int, int]] = {}
        self._folder, self._is_big_endian = "", False
        reader = Reader(self._call)
        with _explaining_damage():
            is_zip = file_format is Format.TORCH_ZIP
            document = self._open_archive(reader) if is_zip else self._open_stream(reader)
        self.views = {
            f"{path}{name}": value
            for path, mapping in mappings(
                {"params": document} if isinstance(document, View) else document
            )
            for name, value in mapping.items()
            if isinstance(name, str) and isinstance(value, View)
        }
        self.objects = [name for name in reader.names if not _PLAIN.fullmatch(name)]
        """The classes and functions of what else the file holds."""

    def read(self, name: str) -> Tensor:
        """A tensor of one dimension or of one value, flat."""
        view = self.views[name]
        count, step = math.prod(view.shape), max((1, *view.strides))
        with _explaining_damage():
            stored = np.dtype(STORAGE.get(view.dtype, view.dtype))
            whole = np.frombuffer(
                self._bytes_of(view.storage),
                stored.newbyteorder(">" if self._is_big_endian else "<"),
            )
            values = whole[view.offset :: step][:count].astype(stored, copy=False)
            if len(values) != count:
                raise ValueError(f"{name} has {len(values):,} of its {count:,} values")
        if view.is_negated:
            values = values ^ np.uint16(0x8000) if view.dtype == "bfloat16" else -values
        return Tensor(view.dtype, values)

    def _open_archive(self, reader: Reader) -> Any:
        self._archive = archive = zipfile.ZipFile(self._file)
        records = archive.infolist()
        check_inflated_size(self._file, sum(record.file_size for record in records))
        for record in records:
            if (
                not record.CRC
            ):  # PyTorch can be told to write none, and zipfile then skips its check.
                del record.CRC
                continue
            with archive.open(record) as contents:
                while contents.read(1 << 20):
                    pass
        if records and all(record.filename.endswith(".npy") for record in records):
            raise CheckpointError("expected a checkpoint, got a .npz file of arrays")
        self._folder = records[0].filename.partition("/")[0]
        if (name := f"{self._folder}/byteorder") in archive.namelist():
            self._is_big_endian = archive.read(name) == b"big"
        return reader.read(io.BytesIO(archive.read(f"{self._folder}/data.pkl")))

    def _open_stream(self, reader: Reader) -> Any:
        """Before PyTorch 1.6, five pickles came first, and then each storage after its length."""
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            *_, document, keys = (reader.read(cast("IO[bytes]", mapped)) for _ in range(5))
            for key in keys:
                if not isinstance(key, str) or key not in self._item_sizes:
                    break  # Its length in bytes is unknown, and so is where the later ones start.
                n_bytes = int.from_bytes(mapped.read(8), "little") * self._item_sizes[key]
                if mapped.tell() + n_bytes > size_of(self._file):
                    raise ValueError("a tensor's values reach past its end")
                self._spans[key] = mapped.tell(), n_bytes
                mapped.seek(n_bytes, os.SEEK_CUR)
        return document

    def _bytes_of(self, storage: str) -> bytes:
        if self._archive is not None:
            return self._archive.read(f"{self._folder}/data/{storage}")
        start, n_bytes = self._spans[storage]
        self._file.seek(start)
        return self._file.read(n_bytes)

    def _call(self, function: str, arguments: tuple[Any, ...]) -> View | None:
        match function.removeprefix("torch._utils."), arguments[:8]:
            case "_rebuild_parameter" | "_rebuild_parameter_with_state", [View() as view, *_]:
                return view
            case "torch._tensor._rebuild_from_type_v2", [Name(inner), _, tuple(own), *_]:
                # A tensor that has attributes, or is of a subclass.
                return self._call(inner, own) if inner != function else None
            case "_rebuild_tensor" | "_rebuild_tensor_v2", [
                Reference(["storage", Name(kind), str(key), _, int(capacity), *_]),
                int(offset),
                tuple(shape),
                tuple(strides),
                *rest,
            ] if stored := _STORAGES.get(kind.rpartition(".")[2].removesuffix("Storage")):
                dtype, self._item_sizes[key] = stored
                if _has_own_values(offset, shape, strides, capacity):
                    is_negated = len(rest) > 2 and isinstance(rest[2], dict) and "neg" in rest[2]
                    return View(key, dtype, offset, shape, strides, is_negated)
        return None


def _has_own_values(
    offset: int, shape: tuple[Any, ...], strides: tuple[Any, ...], capacity: int
) -> bool:
    """An expanded tensor repeats its values, and can claim any size."""
    numbers = offset, capacity, *shape[:64], *strides[:64]
    if not len(shape) == len(strides) <= 64 or not all(
        type(n) is int and 0 <= n < 2**63 for n in numbers
    ):
        return False
    return all(stride or size <= 1 for size, stride in zip(shape, strides, strict=True))


@contextmanager
def _explaining_damage() -> Iterator[None]:
    try:
        yield
    except (CheckpointError, MemoryError):
        raise
    except Exception as error:  # zipfile and pickletools raise a dozen types for bad data.
        raise CheckpointError(f"the file is cut short or damaged: {error!r:.200}") from error
