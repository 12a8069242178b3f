"""Parameters on their way to or from a file."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyenc._arrays import Array
from tinyenc._core import TensorView

_REALS = {"float16": "<f2", "bfloat16": "<u2", "float32": "<f4", "float64": "<f8"}
_OTHERS = {"bool": "?", "uint8": "u1", "int8": "i1", "int16": "<i2", "int32": "<i4", "int64": "<i8"}
STORAGE = _REALS | _OTHERS

# NumPy asks for huge pages, which speed up look-ups. But waiting for a gigabyte of them has taken a
# virtual machine three times as long as the rest of a load.
_HUGE_PAGES_UP_TO = 256 << 20


class Tensor(NamedTuple):
    """Values as a file holds them: contiguous, little-endian, and bfloat16 as its bits."""

    dtype: str
    storage: Array

    @staticmethod
    def of(name: str, values: Any, *, must_be_real: bool = True) -> Tensor:
        """From a NumPy array, or a PyTorch tensor on any device. Copies only where it must."""
        if isinstance(values, Tensor):
            return values
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(values, torch.Tensor):
            values = np.asarray(values)
        dtype = getattr(values.dtype, "name", str(values.dtype).removeprefix("torch."))
        if dtype not in (allowed := _REALS if must_be_real else STORAGE):
            raise TypeError(f"{name}: expected one of {', '.join(allowed)}, got {dtype}")
        if torch is not None and isinstance(values, torch.Tensor):
            values = values.detach().resolve_neg()
            bits = values.view(torch.int16) if dtype == "bfloat16" else values
            values = bits.numpy(force=True)
        if dtype == "bfloat16":  # PyTorch's bits, or an array as JAX makes them
            values = values.view(np.uint16)
        return Tensor(dtype, np.asarray(values, STORAGE[dtype], order="C"))

    @staticmethod
    def empty(dtype: str, shape: Sequence[int]) -> Tensor:
        """Room for the core to read into."""
        storage = np.dtype(STORAGE[dtype])
        size = math.prod(shape) * storage.itemsize
        room = np.empty(size, np.uint8) if size <= _HUGE_PAGES_UP_TO else bytearray(size)
        return Tensor(dtype, np.ndarray(shape, storage, room))

    @staticmethod
    def from_widened(values: Array, dtype: str | None) -> Tensor:
        """Undoes the widening of values that a file held in 16 bits. Others stay as they are."""
        if dtype == "bfloat16":
            return Tensor(dtype, (values.view(np.uint32) >> 16).astype(STORAGE[dtype]))
        return Tensor.of(
            "params", values.astype(dtype, copy=False) if dtype == "float16" else values
        )

    def view(self) -> TensorView:
        """What the core takes, while this tensor is kept alive."""
        return TensorView(self.dtype, self.storage.shape, self.storage.ctypes.data)

    def to_numpy(self) -> Array:
        """The values. NumPy has no bfloat16, which is the upper half of a float32."""
        if self.dtype != "bfloat16":
            return self.storage
        bits = self.storage.astype(np.uint32)
        bits <<= 16
        return bits.view(np.float32)
