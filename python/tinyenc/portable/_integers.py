"""The core's unsigned 32-bit integers, made of int32.

An ONNX graph gets neither `^` nor `%`. TensorRT has no bitwise operators, and its `Mod` is wrong
for integers that float32 cannot hold. Both are made of products, sums and small tables there.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tinyenc.portable._namespace import Array, Namespace

Join = Callable[[Array, Array], Array]

HALF = 2**16
_FLOAT32_BITS = 24
# A table for pairs of such digits has 64 KiB, and three of them cover the usual 2^19 rows.
_MAX_DIGIT_BITS = 7


def wrapped(xp: Namespace, values: ArrayLike) -> Array:
    """Constants below 2^32, as the int32 with the same bits."""
    return xp.integers(np.asarray(values, np.uint32).view(np.int32))


def wrap_to_index(xp: Namespace, whole: Array) -> Array:
    """A whole real modulo 2^32. NaN and the infinities give some valid integer."""
    rest = whole - xp.round(whole * 2.0**-32) * 2.0**32
    return xp.to_integer(xp.where(rest < 2.0**31, rest, -(2.0**31)))


def remainder(xp: Namespace, value: Array, divisors: int | NDArray[Any]) -> Array:
    """`value % divisors`, which is never negative."""
    divisor = xp.integers(divisors)
    if not xp.is_for_onnx:
        return value % divisor
    # A quotient in float32 leaves a rest of at most half the divisor plus 384, for any int32. So
    # only a small divisor needs a second turn.
    for _ in range(1 if np.min(divisors) >= 1024 else 2):
        quotient = xp.round(xp.to_real(value) * xp.reals(1 / divisors))
        value = value - xp.to_integer(quotient) * divisor
    return _raised_if_negative(xp, value, divisor)


def unsigned_remainder(xp: Namespace, index: Array, divisors: NDArray[Any]) -> Array:
    """The remainder of an int32 that stands for the unsigned integer with the same bits."""
    rest = remainder(xp, index, divisors)
    # A negative index is short by 2^32, which a power of two divides.
    excess = -(2**32) % divisors.astype(np.int64)
    if not excess.any():
        return rest
    rest = rest - xp.to_integer(index < 0) * xp.integers(excess)
    return _raised_if_negative(xp, rest, xp.integers(divisors))


def halves(xp: Namespace, word: Array) -> tuple[Array, Array]:
    """The low 16 bits and the high ones."""
    low = remainder(xp, word, HALF)
    # Libraries disagree on integer division, and float32 holds a multiple of 2^16 exactly.
    high = xp.to_integer(xp.to_real(word - low) * (1 / HALF))
    return low, _raised_if_negative(xp, high, HALF)


def xor(xp: Namespace, values: Sequence[Array], n_bits: int) -> Array:
    """The exclusive or of integers from 0 to below 2^n_bits."""
    return with_xor(xp, functools.reduce, values, n_bits) if len(values) > 1 else values[0]


def with_xor(
    xp: Namespace,
    combine: Callable[[Join, Sequence[Array]], Array],
    values: Sequence[Array],
    n_bits: int,
) -> Array:
    """`combine(operator.xor, values)`, for integers from 0 to below 2^n_bits.

    No bit of the result depends on another, so without that operator it is found digit by digit.
    """
    if not xp.is_for_onnx:
        return combine(operator.xor, values)
    if n_bits > _FLOAT32_BITS:
        lows, highs = zip(*(halves(xp, each) for each in values), strict=True)
        return with_xor(xp, combine, lows, 16) + with_xor(xp, combine, highs, n_bits - 16) * HALF
    n_digits = max(-(-n_bits // _MAX_DIGIT_BITS), 1)
    base = 2 ** -(-n_bits // n_digits)
    table = xp.integers((np.arange(base)[:, None] ^ np.arange(base)).ravel())
    places = zip(*(_digits(xp, each, base, n_digits) for each in values), strict=True)
    digits = [combine(lambda a, b: xp.take(table, a + b * base), place) for place in places]
    return functools.reduce(lambda higher, digit: higher * base + digit, digits)


def _digits(xp: Namespace, value: Array, base: int, n_digits: int) -> list[Array]:
    """The highest first, of an integer that float32 holds."""
    digits, rest = [], xp.to_real(value)
    for _ in range(n_digits - 1):
        higher = xp.floor(rest * (1 / base))
        digits.append(rest - higher * float(base))
        rest = higher
    return [xp.to_integer(digit) for digit in reversed([*digits, rest])]


def _raised_if_negative(xp: Namespace, value: Array, amount: Array) -> Array:
    return value + xp.to_integer(value < 0) * amount
