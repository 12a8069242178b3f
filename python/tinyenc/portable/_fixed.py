"""The fixed encodings, which are those without parameters.

Each maps its own [points, inputs] to [points, outputs].
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from tinyenc.portable._namespace import Array, Leaf, Namespace
from tinyenc.portable._numbers import absolute, clamp, floor, fused_multiply_add


def width_of(leaf: Leaf) -> int:
    return int(leaf["n_groups"] * leaf["n_steps"] * leaf["step_width"])


def constant(xp: Namespace, leaf: Leaf, x: Array) -> Array:
    """Padding. It reads no input, and is given some column so that it knows the points."""
    return xp.zeros_like(x) + xp.reals([leaf["constants"]["value"]] * width_of(leaf))


def identity(xp: Namespace, leaf: Leaf, x: Array) -> Array:
    return x * leaf["constants"]["scale"] + leaf["constants"]["offset"]


def frequency(xp: Namespace, leaf: Leaf, x: Array) -> Array:
    # Whole turns go first, which is exact, so high frequencies lose nothing.
    turns = x[:, :, None, None] * xp.reals(2.0 ** (np.arange(leaf["n_steps"])[:, None] - 1))
    angle = (turns - xp.round(xp.stop_gradient(turns))) * (2 * math.pi)
    return xp.reshape(xp.concatenate([xp.sin(angle), xp.cos(angle)], 3), (-1, width_of(leaf)))


def fourier_features(xp: Namespace, leaf: Leaf, x: Array) -> Array:
    # Each term sheds its whole turns before it is rounded, so high frequencies lose nothing.
    matrix = np.reshape(leaf["coefficients"], (-1, leaf["group_inputs"])).T
    whole_turns = floor(xp, x[:, :, None] * xp.reals(matrix))
    turns = xp.sum(fused_multiply_add(xp, x[:, :, None], matrix, -whole_turns), 1)
    angle = (turns - xp.round(xp.stop_gradient(turns))) * (2 * math.pi)
    return xp.concatenate([xp.sin(angle), xp.cos(angle)], 1)


def triangle_wave(xp: Namespace, leaf: Leaf, x: Array) -> Array:
    steps = np.arange(leaf["n_steps"])
    turns = x[:, :, None] * xp.reals(2.0 ** (steps - 1))
    phase = turns - floor(xp, turns) + xp.reals(steps % 4 / 4)
    wave = absolute(xp, phase - floor(xp, phase) - 0.5) * 4.0 - 1.0
    return xp.reshape(wave, (-1, width_of(leaf)))


def one_blob(xp: Namespace, leaf: Leaf, x: Array) -> Array:
    n_bins = leaf["settings"]["n_bins"]
    # The kernel wraps around, so each edge of a bin has a copy one period to either side.
    edges = np.arange(n_bins + 1) + n_bins * np.array([-1, 0, 1])[:, None, None, None]
    u = clamp(xp, xp.reals(edges) - x[:, :, None] * float(n_bins), -1.0, 1.0)
    square = u * u
    mass_below = xp.sum(((square * (3 / 16) - 10 / 16) * square + 15 / 16) * u, 0)
    return xp.reshape(mass_below[:, :, 1:] - mass_below[:, :, :n_bins], (-1, width_of(leaf)))


def spherical_harmonics(xp: Namespace, leaf: Leaf, x: Array) -> Array:
    degree, norms = leaf["settings"]["degree"], leaf["constants"]["norms"]
    centred = x * 2.0 - 1.0
    east, north, up = (centred[:, k : k + 1] for k in range(3))
    zero = xp.zeros_like(up)
    values = {}
    cosine, sine = zero + 1.0, zero  # (east + i north)^order
    diagonal = 1.0  # the Legendre function whose band is its order
    for order in range(degree):
        legendre, lower = zero + diagonal, zero
        for band in range(order, degree):
            polar = legendre * norms[band * (band + 1) // 2 + order]
            values[band * (band + 1) + order] = polar * cosine if order else polar
            if order:
                values[band * (band + 1) - order] = polar * sine
            if band + 1 < degree:
                divisor = band + 1 - order
                rising = up * legendre * ((2 * band + 1) / divisor)
                legendre, lower = rising - lower * ((band + order) / divisor), legendre
        cosine, sine = cosine * east - sine * north, sine * east + cosine * north
        diagonal *= -(2 * order + 1)
    return xp.concatenate([values[index] for index in sorted(values)], 1)


FORMS: dict[str, Callable[[Namespace, Leaf, Array], Array]] = {
    "Constant": constant,
    "FourierFeatures": fourier_features,
    "Frequency": frequency,
    "Identity": identity,
    "OneBlob": one_blob,
    "SphericalHarmonics": spherical_harmonics,
    "TriangleWave": triangle_wave,
}
