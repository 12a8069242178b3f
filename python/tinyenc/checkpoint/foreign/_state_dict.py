"""PyTorch's state dicts, in its own files and in safetensors."""

from __future__ import annotations

import math
import os
from io import BufferedReader

from tinyenc import _core
from tinyenc._arrays import Array
from tinyenc._atomic import replacing
from tinyenc.checkpoint._errors import CheckpointError
from tinyenc.checkpoint._formats import Format
from tinyenc.checkpoint._tensor import Tensor
from tinyenc.checkpoint.foreign._torch_file import TorchFile, View
from tinyenc.checkpoint.foreign._vector import Vector, choose
from tinyenc.config._diagnostics import warn

_MAX_LISTED = 8


class StateDict:
    """Tensors by their dotted names. Values are read only when they are asked for."""

    def __init__(self, file: BufferedReader, file_format: Format) -> None:
        self._views: dict[str, View] = {}
        self._objects = ""
        if file_format is Format.SAFETENSORS:
            # The library's own reader cannot give bfloat16 without PyTorch, nor say how a file is
            # cut.
            self._safetensors = _core.Safetensors(file.name)
            self._read = self._read_safetensor
            self.shapes = {name: tuple(shape) for name, shape in self._safetensors.shapes.items()}
        else:
            source = TorchFile(file, file_format)
            self._read, self._views = source.read, source.views
            self.shapes = {name: view.shape for name, view in self._views.items()}
            objects = source.objects
            self._objects = ", ".join(
                objects[:_MAX_LISTED] + ["..."] * (len(objects) > _MAX_LISTED)
            )

    def _read_safetensor(self, name: str) -> Tensor:
        tensor = Tensor.empty(self._safetensors.dtype_of(name, True), self.shapes[name])
        self._safetensors.read(name, tensor.storage.ctypes.data)
        return tensor

    def is_flat(self, name: str) -> bool:
        return len(self.shapes.get(name, ())) == 1

    def vector(self, name: str) -> Vector:
        tensor = self._read(name)
        if "float" not in tensor.dtype:
            raise CheckpointError(
                f"{name}: expected one of float16, bfloat16, float32, float64, got {tensor.dtype}"
            )
        return Vector(tensor.to_numpy(), tensor.dtype)

    def integer(self, name: str) -> int | None:
        """The value of a tensor that is one integer, in PyTorch's own file."""
        view = self._views.get(name)
        if view is None or view.dtype not in ("int32", "int64") or math.prod(view.shape) != 1:
            return None
        return int(self._read(name).storage[0])

    def choose(self, key: str | None) -> str:
        """The name of the flat parameters that `key` asks for, or of the only ones."""
        if key is not None and self.is_flat(key):
            return key
        names = [name for name in self.shapes if name.rpartition(".")[2] == "params"]
        sizes = {name: self.shapes[name][0] for name in names if self.is_flat(name)}
        asks_for_other = key is not None and key.endswith("hash_table")
        if (asks_for_other or not sizes) and any(n.endswith("hash_table") for n in self.shapes):
            raise CheckpointError(
                "hash_table is the grid of nerfstudio's pure-PyTorch implementation, which has "
                "other levels and indexing than tiny-cuda-nn's"
            )
        if not sizes:
            advice = "if the table has another name, pass it as key="
            if self._objects:
                advice += (
                    f", and if it is inside an object ({self._objects}), save the state_dict()"
                )
            raise CheckpointError(f"found no flat tensor named params; {advice}")
        if key is None:
            # Modules without parameters are no candidates, and one saved under two names is one.
            firsts = {self._views.get(name, name): name for name in reversed(sizes) if sizes[name]}
            sizes = {name: sizes[name] for name in reversed(firsts.values())} or sizes
        return choose(sizes, key)

    def warn_of_objects(self) -> None:
        if self._objects:
            warn(f"objects are left out, since making them could run code: {self._objects}")


def write(path: str | os.PathLike[str], values: Array) -> None:
    """Writes the state dict of a tinycudann module."""
    try:
        import torch
    except ImportError as error:
        raise CheckpointError("writing PyTorch's files needs PyTorch: pip install torch") from error
    with replacing(path) as temporary, temporary.open("wb") as file:
        try:
            torch.save({"params": torch.from_numpy(values)}, file)
        except RuntimeError as error:
            # Closing the archive fails too, which hides a full disk or an interrupt.
            raise error.__context__ or error from None
