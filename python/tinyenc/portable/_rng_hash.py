"""A Grid's `Rng` hash: a draw of PCG32 whose number is made of a vertex's coordinates.

The generator's 64-bit numbers are lists of 16-bit limbs here, the lowest first, each in an int32.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinyenc.portable._namespace import Array, Namespace

_MULTIPLIER, _INCREMENT, _SEED = 6364136223846793005, 3, 1337
_LIMB = 2**16


def rng_hash(xp: Namespace, vertex: Sequence[Array]) -> Array:
    """`vertex` has an array for each axis, and they broadcast together."""
    spacing = 64 // len(vertex)
    coordinates = [[each % _LIMB, _high_half(xp, each)] for each in vertex]
    first_state = ((_INCREMENT + _SEED) * _MULTIPLIER + _INCREMENT) % 2**64
    state = [xp.integers(limb) for limb in _limbs(first_state)]
    for byte in range(8):
        parts = (_bits(xp, each, 8 * byte - k * spacing) for k, each in enumerate(coordinates))
        digit = functools.reduce(xp.xor, parts) % 256
        jump = xp.permute(xp.take(xp.integers(_jumps(byte)), digit), (3, 0, 1, 2))
        limbs = [jump[i] for i in range(8)]
        state = _multiply_add(xp, state, limbs[:4], limbs[4:])

    low, high = (xp.xor(_bits(xp, state, at), _bits(xp, state, at + 18)) for at in (27, 43))
    rotation = _bits(xp, state, 59)
    low, high = xp.where(rotation < 16, low, high), xp.where(rotation < 16, high, low)
    # A product with 2^(16 - n) has a limb's upper bits in its high half, and the n others below.
    factor = xp.take(xp.integers([[_LIMB >> n % 16] for n in range(32)]), rotation)[:, :, :, 0]
    low, high = low * factor, high * factor
    return _high_half(xp, low) + high % _LIMB + (_high_half(xp, high) + low % _LIMB) * _LIMB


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
    return [number // _LIMB**i % _LIMB for i in range(4)]


def _multiply_add(
    xp: Namespace, a: Sequence[Array], b: Sequence[Array], addend: Sequence[Array]
) -> list[Array]:
    columns = list(addend)
    for place in range(3):
        for i in range(place + 1):
            product = a[i] * b[place - i]
            columns[place] = columns[place] + product % _LIMB
            columns[place + 1] = columns[place + 1] + _high_half(xp, product)
        columns[place + 1] = columns[place + 1] + _high_half(xp, columns[place])
    for i in range(4):
        columns[3] = columns[3] + a[i] * b[3 - i]
    return [column % _LIMB for column in columns]


def _bits(xp: Namespace, limbs: Sequence[Array], first: int) -> Array:
    """The 16 bits of a number from bit `first` on. Those outside the number are zeros."""
    place, shift = divmod(first, 16)
    factor = _LIMB >> shift
    bits = _high_half(xp, limbs[place] * factor) if 0 <= place < len(limbs) else None
    if 0 <= place + 1 < len(limbs):
        upper = limbs[place + 1] * factor % _LIMB
        bits = upper if bits is None else bits + upper
    return xp.zeros_like(limbs[0]) if bits is None else bits


def _high_half(xp: Namespace, word: Array) -> Array:
    # Libraries disagree on integer division, and float32 holds a multiple of 2^16 exactly.
    return xp.to_integer(xp.to_real(word - word % _LIMB) * (1 / _LIMB)) % _LIMB
