"""The inputs of a leaf. `include/tinyenc/math/input_map.h` is the native form."""

from __future__ import annotations

import functools
import math
import operator

import numpy as np

from tinyenc.portable._namespace import Array, Leaf, Namespace
from tinyenc.portable._numbers import absolute, clamp


def inputs_of(xp: Namespace, leaf: Leaf, x: Array, count: int) -> Array:
    """Maps the model's [points, inputs] to the leaf's own [points, count]."""
    if leaf["input_map"] is None:
        return x[:, leaf["first_input"] : leaf["first_input"] + count]
    columns = [x[:, column : column + 1] for column in leaf["input_map"]["columns"]]
    for box in leaf["input_map"]["boxes"]:
        axes = zip(box["inputs"], box["min"], box["extent"], strict=True)
        inside = [_normalised(xp, columns[k], start, extent) for k, start, extent in axes]
        if box["outside"] == "Clamp":
            inside = [clamp(xp, u, 0.0, 1.0) for u in inside]
        elif box["outside"] != "Extend":
            inside = _contracted(xp, inside, is_cube=box["outside"] == "ContractCube")
        for k, column in zip(box["inputs"], inside, strict=True):
            columns[k] = column
    return xp.concatenate(columns[:count], 1)


def _normalised(xp: Namespace, x: Array, start: float, extent: float) -> Array:
    """A corner far from 0 takes two float32 numbers."""
    high = start if xp.is_double else float(np.float32(start))
    shifted = x - xp.reals(high)
    if high != start:
        # The choice changes nothing, but keeps XLA from adding the two numbers up.
        shifted = xp.where(shifted == math.inf, math.inf, shifted) - xp.reals(start - high)
    return shifted / xp.reals(extent)


def _contracted(xp: Namespace, inside: list[Array], *, is_cube: bool) -> list[Array]:
    centred = [u * 2.0 - 1.0 for u in inside]
    length = xp.zeros_like(centred[0]) + 1.0
    for size in (absolute(xp, v) for v in centred):
        # The difference is zero, and passes a NaN on.
        length = xp.where(size > length, size, length) + xp.stop_gradient(size - size)
    if not is_cube:
        # In units of the largest coordinate, the squares of a distant point do not overflow.
        unit = xp.stop_gradient(length)
        squares = functools.reduce(operator.add, ((v / unit) * (v / unit) for v in centred))
        is_inside = squares * unit * unit < 1.0
        length = xp.sqrt(xp.where(is_inside, 1.0, squares)) * unit
    inverse = 1.0 / length
    return [v * ((2.0 - inverse) * inverse * 0.25) + 0.5 for v in centred]
