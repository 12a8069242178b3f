"""Turns configs and arrays into what the core's losses, optimizers and trainers take."""

from __future__ import annotations

import json
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tinyenc import _core
from tinyenc._records import View
from tinyenc.config._plain import to_plain

Floats: TypeAlias = NDArray[np.float32]


def as_json(config: Any, path: str) -> str:
    return json.dumps(to_plain(config, path))


def float32(name: str, values: ArrayLike, shape: tuple[int, ...] | None = None) -> Floats:
    if hasattr(values, "mask") and np.ma.is_masked(values):
        raise ValueError(f"{name}: some values are masked, so leave their points out or fill them")
    array = np.asarray(values)
    if array.dtype.kind != "f":
        raise TypeError(f"{name}: expected floating-point values, got {array.dtype}")
    if shape is not None and array.shape != shape:
        raise ValueError(f"{name}: expected shape {list(shape)}, got {list(array.shape)}")
    return np.require(array, np.float32, ["C", "A"])


def view(array: NDArray[Any]) -> View:
    """A contiguous array as [points, features], where the features are its last axis."""
    width = array.shape[-1]
    dtype = _core.FLOAT64 if array.itemsize == 8 else _core.FLOAT32
    return View(array.ctypes.data, dtype, array.size // max(width, 1), width, width, 1)
