"""The loss of a step that a GPU may not have run yet."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tinyenc import _core

LOSSES_PER_BLOCK = 1 << 18


class PendingLoss(NDArrayOperatorsMixin):
    """Behaves as a float. Its first use waits for the GPU."""

    def __init__(self, block: _core.DeviceFloats, index: int) -> None:
        self.address = block.address + 4 * index
        self._block: _core.DeviceFloats | None = block
        self._index = index
        self._value = 0.0

    def __float__(self) -> float:
        if (block := self._block) is not None:
            self._value, self._block = block.at(self._index), None
        return self._value

    def __bool__(self) -> bool:
        return bool(float(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(float(self), dtype)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        # A float is immutable, so `total += loss` makes a new value.
        if isinstance(options.get("out", (None,))[0], PendingLoss):
            del options["out"]
        values = (float(each) if isinstance(each, PendingLoss) else each for each in inputs)
        return getattr(ufunc, method)(*values, **options)

    def __round__(self, n_digits: int | None = None) -> float:
        return round(float(self), n_digits)

    def __format__(self, spec: str) -> str:
        return format(float(self), spec)

    def __repr__(self) -> str:
        return repr(float(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


class PendingLosses:
    """Hands out places for losses on a GPU. A block lives as long as any unread loss in it."""

    def __init__(self, device_index: int) -> None:
        self._device_index = device_index
        self._block = _core.DeviceFloats(device_index, LOSSES_PER_BLOCK)
        self._n_used = 0

    def take(self) -> PendingLoss:
        if self._n_used == LOSSES_PER_BLOCK:
            self._block, self._n_used = _core.DeviceFloats(self._device_index, LOSSES_PER_BLOCK), 0
        self._n_used += 1
        return PendingLoss(self._block, self._n_used - 1)
