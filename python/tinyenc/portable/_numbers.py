"""The core's fused multiply-add, made of plain rounding, and its conventions at kinks."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinyenc.portable._namespace import Array, Namespace


def fused_multiply_add(xp: Namespace, x: Array, factors: NDArray[Any], addend: Array) -> Array:
    """`x * factors + addend`, rounded once in float32.

    At a fine level, a second rounding would move a point by a visible part of a cell. Both factors
    are cut into halves whose products are exact, so it does not matter whether a compiler fuses
    them with the sums, and what the sums lose is added back (Dekker 1971).
    """
    if xp.is_double:
        return x * xp.reals(factors) + addend
    value, offset = xp.stop_gradient(x), xp.stop_gradient(addend)
    high, low = _halves(value)
    factor_high, factor_low = map(xp.reals, _halves(factors.astype(np.float32)))
    total, first_loss = _sum_and_loss(high * factor_high, offset)
    total, second_loss = _sum_and_loss(total, high * factor_low + low * factor_high)
    rounded = total + (first_loss + second_loss + low * factor_low)
    if value is x and offset is addend:  # The library takes no derivatives.
        return rounded
    # These terms are zero, and carry the derivatives.
    return rounded + ((x - value) * xp.reals(factors) + (addend - offset))


def _halves(value: Array) -> tuple[Array, Array]:
    """Two numbers of 12 significant bits whose sum is a float32 value."""
    shifted = value * 4096.0
    high = (shifted + value) - shifted
    return high, value - high


def _sum_and_loss(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    part_of_b = total - a
    return total, (a - (total - part_of_b)) + (b - part_of_b)


def absolute(xp: Namespace, value: Array) -> Array:
    """At 0 it has the slope on the right, as in the core."""
    return xp.where(value < 0.0, -value, value)


def clamp(xp: Namespace, value: Array, low: float, high: float) -> Array:
    """NaN stays NaN."""
    return xp.where(value < low, low, xp.where(value > high, high, value))


def floor(xp: Namespace, value: Array) -> Array:
    """The whole part, which no derivative needs to pass through."""
    return xp.floor(xp.stop_gradient(value))
