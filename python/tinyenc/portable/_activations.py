"""A network's activations, each in a form that neither overflows nor cancels."""

from __future__ import annotations

from collections.abc import Callable

from tinyenc.portable._namespace import Array, Namespace
from tinyenc.portable._numbers import absolute, clamp


def _ramp(xp: Namespace, z: Array) -> Array:
    """At 0 it has the slope on the right, as `absolute` has, so that their kinks cancel."""
    return xp.where(z < 0.0, 0.0, z)


def _softplus(xp: Namespace, z: Array) -> Array:
    return _ramp(xp, z) + xp.log1p(xp.exp(absolute(xp, z) * -10.0)) * 0.1


def _squareplus(xp: Namespace, z: Array) -> Array:
    half = clamp(xp, absolute(xp, z) * 0.5, 0.0, 1e18)
    return _ramp(xp, z) + 0.01 / (xp.sqrt(half * half + 0.01) + half)


ACTIVATIONS: dict[str, Callable[[Namespace, Array], Array]] = {
    "None": lambda xp, z: z,
    "ReLU": lambda xp, z: xp.relu(z),
    "LeakyReLU": lambda xp, z: xp.where(z > 0.0, z, z * 0.01),
    "Exponential": lambda xp, z: xp.exp(z),
    "Sine": lambda xp, z: xp.sin(z),
    "Sigmoid": lambda xp, z: xp.sigmoid(z),
    "Tanh": lambda xp, z: xp.tanh(z),
    "SiLU": lambda xp, z: z * xp.sigmoid(z),
    "Softplus": _softplus,
    "Squareplus": _squareplus,
}
