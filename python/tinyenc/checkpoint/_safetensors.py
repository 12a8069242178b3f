"""The tensors of any safetensors file, as arrays."""

from __future__ import annotations

import math
from io import BufferedReader

import numpy as np

from tinyenc import _core
from tinyenc.checkpoint._tensor import STORAGE, Tensor

# NumPy asks for huge pages, which speed up look-ups. But waiting for a gigabyte of them has taken a
# virtual machine three times as long as the rest of a load.
_HUGE_PAGES_UP_TO = 256 << 20


class Safetensors:
    """A file whose table of contents has been checked against its size.

    The library's own reader cannot give bfloat16 without PyTorch, nor say how a file is cut.
    """

    def __init__(self, file: BufferedReader) -> None:
        self._native = _core.Safetensors(file.name)
        self.shapes = self._native.shapes

    def read(self, name: str) -> Tensor:
        """A tensor of floating-point values."""
        tensor = allocate(self._native.dtype_of(name, True), self.shapes[name])
        self._native.read(name, tensor.storage.ctypes.data)
        return tensor


def allocate(dtype: str, shape: list[int]) -> Tensor:
    storage = np.dtype(STORAGE[dtype])
    size = math.prod(shape) * storage.itemsize
    room = np.empty(size, np.uint8) if size <= _HUGE_PAGES_UP_TO else bytearray(size)
    return Tensor(dtype, np.ndarray(shape, storage, room))
