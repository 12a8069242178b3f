"""A Grid's `Rng` hash: a draw of PCG32 whose number is made of a vertex's coordinates.

The generator's 64-bit numbers are lists of 16-bit limbs here, the lowest first, each in an int32.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinyenc.portable._integers import HALF, halves, remainder, xor
from tinyenc.portable._namespace import Array, Namespace

_MULTIPLIER, _INCREMENT, _SEED = 6364136223846793005, 3, 1337


def rng_hash(xp: Namespace, vertex: Sequence[Array]) -> Array:
    """`vertex` has an array for each axis, and they broadcast together."""
    spacing = 64 // len(vertex)
    coordinates = [halves(xp, each) for each in vertex]
    first_state = ((_INCREMENT + _SEED) * _MULTIPLIER + _INCREMENT) % 2**64
    state = [xp.integers(limb) for limb in _limbs(first_state)]
    for byte in range(8):
        firsts = [8 * byte - k * spacing for k in range(len(vertex))]
        parts = [
            remainder(xp, _bits(xp, each, first), 256)
            for each, first in zip(coordinates, firsts, strict=True)
            if -8 < first < 32
        ]
        if not parts:
            continue
        digit = xor(xp, parts, 8)
        jump = xp.permute(xp.take(xp.integers(_jumps(byte)), digit), (3, 0, 1, 2))
        limbs = [jump[i] for i in range(8)]
        state = _multiply_add(xp, state, limbs[:4], limbs[4:])

    low, high = (xor(xp, [_bits(xp, state, at), _bits(xp, state, at + 18)], 16) for at in (27, 43))
    rotation = _bits(xp, state, 59)
    low, high = xp.where(rotation < 16, low, high), xp.where(rotation < 16, high, low)
    # A product with 2^(16 - n) has a limb's upper bits in its high half, and the n others below.
    factor = xp.take(xp.integers([HALF >> n % 16 for n in range(32)]), rotation)
    low_out, low_kept = halves(xp, low * factor)
    high_out, high_kept = halves(xp, high * factor)
    return low_kept + high_out + (high_kept + low_out) * HALF


@functools.cache
def _jumps(byte: int) -> NDArray[Any]:
    """Row n has the factor and the addend that take the state n * 256^byte draws on."""
    step_factor, step_addend = _MULTIPLIER, _INCREMENT
    for _ in range(8 * byte):
        step_factor, step_addend = step_factor**2 % 2**64, step_addend * (step_factor + 1) % 2**64
    rows, factor, addend = [], 1, 0
    for _ in range(256):
        rows.append(_limbs(factor) + _limbs(addend))
        factor, addend = factor * step_factor % 2**64, (addend * step_factor + step_addend) % 2**64
    return np.array(rows)


def _limbs(number: int) -> list[int]:
    return [number // HALF**i % HALF for i in range(4)]


def _multiply_add(
    xp: Namespace, a: Sequence[Array], b: Sequence[Array], addend: Sequence[Array]
) -> list[Array]:
    columns = list(addend)
    for place in range(3):
        for i in range(place + 1):
            low, high = halves(xp, a[i] * b[place - i])
            columns[place] = columns[place] + low
            columns[place + 1] = columns[place + 1] + high
        columns[place], carry = halves(xp, columns[place])
        columns[place + 1] = columns[place + 1] + carry
    for i in range(4):
        columns[3] = columns[3] + a[i] * b[3 - i]
    return [*columns[:3], remainder(xp, columns[3], HALF)]


def _bits(xp: Namespace, limbs: Sequence[Array], first: int) -> Array:
    """The 16 bits of a number from bit `first` on. Some may lie outside it, and are zeros."""
    place, shift = divmod(first, 16)
    factor = HALF >> shift
    parts = [halves(xp, limbs[place] * factor)[1]] if place >= 0 else []
    if place + 1 < len(limbs):
        parts.append(remainder(xp, limbs[place + 1] * factor, HALF))
    return functools.reduce(operator.add, parts)
