"""The corners of a Grid's cells. `include/tinyenc/math/grid.h` is the native form."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyenc.portable._integers import Join, unsigned_remainder, with_xor, wrap_to_index, wrapped
from tinyenc.portable._namespace import Array, Leaf, Namespace
from tinyenc.portable._numbers import clamp, floor, fused_multiply_add
from tinyenc.portable._rng_hash import rng_hash


def corners(xp: Namespace, leaf: Leaf, x: Array) -> tuple[Array, Array]:
    """Maps [inputs, 1, points] to rows and weights, both [corners, levels, points]."""
    levels, n_dims = leaf["levels"], leaf["n_inputs"]
    interpolation = leaf["settings"]["interpolation"]
    scales = np.array([level["scales"] for level in levels]).T[:, :, None]
    if leaf["settings"]["aligns_corners"]:
        position = clamp(xp, x, 0.0, 1.0) * xp.reals(scales)
        below = _aligned_cell(xp, position, scales, is_nearest=interpolation == "Nearest")
    else:
        position = fused_multiply_add(xp, x, scales, xp.reals(0.5))
        below = floor(xp, position)
    cell = wrap_to_index(xp, below)

    # Both are [sides of a cell, inputs, levels, points].
    if interpolation == "Nearest":
        vertices, weights = cell[None], xp.zeros_like(below)[None] + 1.0
    else:
        t = position - below
        if interpolation == "Smoothstep":
            t = t * t * (3.0 - 2.0 * t)
        vertices = xp.concatenate([cell[None], cell[None] + 1], 0)
        weights = xp.concatenate([1.0 - t[None], t[None]], 0)

    rows, first = [], 0
    for _, alike in itertools.groupby(levels, operator.itemgetter("indexing")):
        run = list(alike)
        rows.append(_rows(xp, run, vertices[:, :, first : first + len(run)], leaf["n_corners"]))
        first += len(run)
    per_axis = [weights[:, k] for k in range(n_dims)]
    return xp.concatenate(rows, 1), _at_corners(xp, operator.mul, per_axis, leaf["n_corners"])


def _aligned_cell(xp: Namespace, position: Array, scales: Array, *, is_nearest: bool) -> Array:
    if is_nearest:
        return xp.round(xp.stop_gradient(position))
    below, last_cell = floor(xp, position), xp.reals(np.maximum(scales - 1, 0))
    return xp.where(below > last_cell, last_cell, below)


def _rows(xp: Namespace, levels: list[dict[str, Any]], vertices: Array, n_corners: int) -> Array:
    """The rows of levels that share their kind of indexing."""
    sizes = np.array([[level["rows"]] for level in levels])
    factors = np.array([level["factors"] for level in levels]).T[:, :, None]
    terms = vertices * wrapped(xp, factors)
    indexing, axes = levels[0]["indexing"], range(len(factors))
    if indexing == "Xor":
        # These sizes are powers of two, so the remainder may come first, on fewer values.
        terms = unsigned_remainder(xp, terms, sizes)
        at_corners = functools.partial(_at_corners, xp, n_corners=n_corners)
        n_bits = int(sizes.max() - 1).bit_length()
        return with_xor(xp, at_corners, [terms[:, k] for k in axes], n_bits)
    if indexing == "Rng":
        sides = [[corner >> k & 1 for corner in range(n_corners)] for k in axes]
        vertex = [xp.concatenate([terms[s : s + 1, k] for s in sides[k]], 0) for k in axes]
        return unsigned_remainder(xp, rng_hash(xp, vertex), sizes)
    index = _at_corners(xp, operator.add, [terms[:, k] for k in axes], n_corners)
    return unsigned_remainder(xp, index, sizes)


def _at_corners(xp: Namespace, join: Join, per_axis: Sequence[Array], n_corners: int) -> Array:
    """Joins one side of each axis, in every way. Bit k of a corner is its side on axis k."""
    joined, sides = per_axis[0], range(min(n_corners, 2))
    for axis in per_axis[1:]:
        joined = xp.concatenate([join(joined, axis[side : side + 1]) for side in sides], 0)
    return joined
