"""The vertices of a Permuto's simplices. `include/tinyenc/math/permuto.h` is the native form."""

from __future__ import annotations

import functools
import operator

import numpy as np

from tinyenc.portable._integers import unsigned_remainder, wrap_to_index, wrapped
from tinyenc.portable._namespace import Array, Leaf, Namespace
from tinyenc.portable._numbers import clamp, floor, fused_multiply_add

_HASH_RADIX = 2531011


def corners(xp: Namespace, leaf: Leaf, x: Array) -> tuple[Array, Array]:
    """Maps [inputs, 1, points] to rows and weights, both [vertices, levels, points]."""
    n = leaf["n_inputs"]
    m = n + 1
    multiples, remainders, ranks = _locate(xp, _elevate(xp, leaf, x), m)

    # Vertex k lies k further on every axis, less m on the axes of the k last ranks. The hash is
    # linear in the first n coordinates, so it takes the same steps.
    vertex = np.arange(m)[:, None, None]
    rank_of_vertex = xp.integers(n - vertex)
    axis_hashes = [pow(_HASH_RADIX, n - j, 2**32) for j in range(n)]
    index = wrapped(xp, vertex * sum(axis_hashes) % 2**32)
    for j, axis_hash in enumerate(axis_hashes):
        multiple = xp.where(ranks[j] > rank_of_vertex, multiples[j] - 1, multiples[j])
        index = index + multiple * wrapped(xp, m * axis_hash % 2**32)
    sizes = np.array([[level["rows"]] for level in leaf["levels"]])

    ascending = functools.reduce(
        operator.add, (xp.where(ranks[j] == rank_of_vertex, remainders[j], 0.0) for j in range(m))
    )
    previous = xp.concatenate([ascending[n:] - 1.0, ascending[:n]], 0)
    return unsigned_remainder(xp, index, sizes), ascending - previous


def _elevate(xp: Namespace, leaf: Leaf, x: Array) -> Array:
    """The point on the plane whose coordinates sum to zero, as [inputs + 1, levels, points]."""
    n, n_moving = leaf["n_inputs"], leaf["settings"]["n_gradient_dims"]
    if n_moving < n:
        x = xp.concatenate([x[:n_moving], xp.stop_gradient(x[n_moving:])], 0)
    shifts, scales = (
        xp.reals(np.array([level[name] for level in leaf["levels"]]).T[:, :, None])
        for name in ("shifts", "scales")
    )
    scaled = (x + shifts) * scales
    later_sums = [xp.zeros_like(scaled[:1])]
    for k in reversed(range(n)):
        later_sums.insert(0, later_sums[0] + scaled[k : k + 1])
    factors = -np.arange(1.0, n + 1)[:, None, None]
    others = fused_multiply_add(xp, scaled, factors, xp.concatenate(later_sums[1:], 0))
    return xp.concatenate([later_sums[0], others], 0)


def _locate(xp: Namespace, elevated: Array, m: int) -> tuple[Array, Array, Array]:
    """Vertex 0 over m, the point's distance from it over m, and each distance's descending rank."""
    below = floor(xp, elevated * (1 / m))
    above_below = fused_multiply_add(xp, below, np.array(-float(m)), elevated)
    # The clamp acts only where rounding has lost the point, and keeps its weights in [0, 1].
    above_below = clamp(xp, above_below, -m / 2, 3 * m / 2)
    rounds_up = above_below > m / 2
    remainders = xp.where(rounds_up, above_below - float(m), above_below)
    multiples = wrap_to_index(xp, below) + xp.to_integer(rounds_up)

    excess = functools.reduce(operator.add, (multiples[j] for j in range(m)))
    # Only a lost point has an excess beyond these bounds. Its ranks must still be distinct.
    ranks = xp.where(excess > m - 1, m - 1, xp.where(excess < 1 - m, m - 1, excess))
    axis = xp.integers(np.arange(m)[:, None, None])
    for j in range(m):
        # In a tie, the lower axis comes first.
        is_not_smaller = 1 - xp.to_integer(remainders[j] < remainders)
        is_larger = xp.to_integer(remainders[j] > remainders)
        ranks = ranks + xp.where(axis > j, is_not_smaller, is_larger)

    # Move vertex 0 onto the plane.
    move = xp.to_integer(ranks < 0) - xp.to_integer(ranks > m - 1)
    return multiples + move, remainders * (1 / m) - xp.to_real(move), ranks + move * m
