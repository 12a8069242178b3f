"""PyTorch's state dicts, in its own files and in safetensors."""

from __future__ import annotations

import os
import pickle
import re
import threading
import zipfile
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tinyenc._atomic import replacing
from tinyenc.checkpoint._errors import CheckpointError
from tinyenc.checkpoint._formats import Format, check_inflated_size
from tinyenc.checkpoint._safetensors import Safetensors
from tinyenc.checkpoint._tensor import Tensor
from tinyenc.checkpoint.foreign._vector import Vector, choose, mappings

if TYPE_CHECKING:
    from io import BufferedReader

    from tinyenc._arrays import Array

# PyTorch keeps one list of allowed globals for the whole process.
_allowing = threading.Lock()


class StateDict(NamedTuple):
    name: str
    vector: Vector
    integers: dict[str, int]
    """The single integers that were saved beside it, by name."""


def read(file: BufferedReader, file_format: Format, key: str | None) -> StateDict:
    if file_format is Format.SAFETENSORS:
        contents = Safetensors(file)
        shapes = {name: entry.shape for name, entry in contents.entries.items()}
        name = _choose(shapes, key, identity=lambda name: name)
        tensor = contents.read(name)
        return StateDict(name, Vector(tensor.to_numpy(), tensor.dtype), {})

    torch = _import_torch()
    if file_format is Format.TORCH_ZIP:
        _check_archive(file)
    document = _unpickle(torch, file)
    tensors = {
        f"{path}{name}": value
        for path, mapping in mappings(
            {"params": document} if torch.is_tensor(document) else document
        )
        for name, value in mapping.items()
        if isinstance(name, str) and torch.is_tensor(value) and _is_plain(torch, value)
    }
    shapes = {name: list(value.shape) for name, value in tensors.items()}
    name = _choose(shapes, key, lambda name: (tensors[name].data_ptr(), *shapes[name]))
    try:
        tensor = Tensor.of(name, tensors[name])
    except TypeError as error:
        raise CheckpointError(str(error)) from None
    integers = {
        name: int(value)
        for name, value in tensors.items()
        if value.numel() == 1 and value.dtype in (torch.int32, torch.int64)
    }
    return StateDict(name, Vector(tensor.to_numpy(), tensor.dtype), integers)


def _is_plain(torch: ModuleType, tensor: Any) -> bool:
    """Whether a tensor's values are all in the file. An expanded one can claim any size."""
    if tensor.layout != torch.strided or tensor.is_meta or tensor.is_nested:
        return False
    return bool(tensor.nbytes <= tensor.untyped_storage().nbytes())


def _choose(
    shapes: Mapping[str, list[int]], key: str | None, identity: Callable[[str], object]
) -> str:
    flat = {name: shape[0] for name, shape in shapes.items() if len(shape) == 1}
    if key in flat:
        return key
    sizes = {name: size for name, size in flat.items() if name.rpartition(".")[2] == "params"}
    asks_for_other = key is not None and key.endswith("hash_table")
    if (asks_for_other or not sizes) and any(name.endswith("hash_table") for name in shapes):
        raise CheckpointError(
            "hash_table is the grid of nerfstudio's pure-PyTorch implementation, which has other "
            "levels and indexing than tiny-cuda-nn's"
        )
    if not sizes:
        raise CheckpointError(
            "found no flat tensor named params; if the table has another name, pass it as key="
        )
    if key is None:
        # Modules without parameters are no candidates, and one saved under two names is one.
        firsts = {identity(name): name for name in reversed(sizes) if sizes[name]}
        sizes = {name: sizes[name] for name in reversed(firsts.values())} or sizes
    return choose(sizes, key)


def _import_torch() -> ModuleType:
    try:
        import torch
    except ImportError as error:
        raise CheckpointError(
            "PyTorch's files need PyTorch: pip install 'tinyenc[torch]'"
        ) from error
    # Before 2.6, a file could run code in spite of weights_only (CVE-2025-32434).
    if torch.__version__ < "2.6":
        raise CheckpointError(f"reading this safely needs PyTorch 2.6, got {torch.__version__}")
    return torch


def _check_archive(file: BufferedReader) -> None:
    """PyTorch writes a CRC-32 for each record, unless told not to, but never checks one."""
    try:
        with zipfile.ZipFile(file) as archive:
            check_inflated_size(file, sum(record.file_size for record in archive.infolist()))
            for record in archive.infolist():
                with archive.open(record) as contents:
                    while record.CRC and contents.read(1 << 20):
                        pass
    except (CheckpointError, MemoryError):
        raise
    except Exception as error:  # zipfile raises half a dozen types for bad data.
        raise CheckpointError(f"the file is cut short or damaged: {error}") from error
    file.seek(0)


def _unpickle(torch: ModuleType, file: BufferedReader) -> Any:
    # nerfstudio's learning rates are NumPy scalars, pickled under either of NumPy's module names.
    scalar = np.float64().__reduce__()[0]
    needed = [
        (scalar, "numpy.core.multiarray.scalar"),
        (scalar, "numpy._core.multiarray.scalar"),
        np.dtype,
        *(type(np.dtype(name)) for name in ("float16", "float32", "float64")),
    ]
    with _allowing:
        # On leaving, safe_globals would also take away those that the user has allowed.
        allowed = torch.serialization.get_safe_globals()
        try:
            with torch.serialization.safe_globals([each for each in needed if each not in allowed]):
                return torch.load(file, map_location="cpu", weights_only=True)
        except MemoryError:
            raise
        except Exception as error:  # A damaged pickle can raise anything.
            raise CheckpointError(_why_refused(error)) from error


def _why_refused(error: Exception) -> str:
    """PyTorch's own message advises turning the protection off."""
    if not isinstance(error, pickle.UnpicklingError):
        return f"PyTorch cannot read the file, which may be cut short or damaged: {error!r:.200}"
    if match := re.search(r"GLOBAL (\S+)", str(error)):
        return (
            f"the file holds {match[1]}, and loading that could run code; save the state_dict() "
            "alone"
        )
    return "the file is damaged, or holds objects other than tensors and plain values"


def write(path: str | os.PathLike[str], values: Array) -> None:
    """Writes the state dict of a tinycudann module."""
    torch = _import_torch()
    with replacing(path) as temporary, temporary.open("wb") as file:
        try:
            torch.save({"params": torch.from_numpy(values)}, file)
        except RuntimeError as error:
            # Closing the archive fails too, which hides a full disk or an interrupt.
            raise error.__context__ or error from None
