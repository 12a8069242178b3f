"""A network's layers. Each activation has a form that neither overflows nor cancels."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from tinyenc import _core
from tinyenc.portable._namespace import Array, Namespace
from tinyenc.portable._numbers import absolute, clamp


def _ramp(xp: Namespace, z: Array) -> Array:
    """At 0 it has the slope on the right, as `absolute` has, so that their kinks cancel."""
    return xp.where(z < 0.0, 0.0, z)


def _softplus(xp: Namespace, z: Array, beta: float) -> Array:
    return _ramp(xp, z) + xp.log1p(xp.exp(absolute(xp, z) * -beta)) * (1 / beta)


def _squareplus(xp: Namespace, z: Array, _: float) -> Array:
    half = clamp(xp, absolute(xp, z) * 0.5, 0.0, 1e18)
    return _ramp(xp, z) + 0.01 / (xp.sqrt(half * half + 0.01) + half)


ACTIVATIONS: dict[str, Callable[[Namespace, Array, float], Array]] = {
    "None": lambda xp, z, _: z,
    "ReLU": lambda xp, z, _: xp.relu(z),
    "LeakyReLU": lambda xp, z, slope: xp.where(z > 0.0, z, z * slope),
    "Exponential": lambda xp, z, _: xp.exp(z),
    "Sine": lambda xp, z, frequency: xp.sin(z if frequency == 1 else z * frequency),
    "Sigmoid": lambda xp, z, _: xp.sigmoid(z),
    "Tanh": lambda xp, z, _: xp.tanh(z),
    "SiLU": lambda xp, z, _: z * xp.sigmoid(z),
    "Softplus": _softplus,
    "Squareplus": _squareplus,
}


def starts_of(model: _core.Model) -> list[int]:
    """Where each array of the layers starts in the flat parameters."""
    offsets = ((each.matrix_offset, each.bias_offset, each.gain_offset) for each in model.layers)
    return [offset for own in offsets for offset in own if offset is not None]


def apply(xp: Namespace, model: _core.Model, features: Array, arrays: Mapping[int, Array]) -> Array:
    """`arrays` has the flat values from each of those starts."""
    y = features
    for layer in model.layers:
        if layer.n_from_previous and layer.n_from_encoding:
            y = xp.concatenate([y, features], 1)
        matrix = xp.reshape(arrays[layer.matrix_offset], (layer.n_outputs, layer.n_inputs))
        if layer.gain_offset is not None:
            matrix = _normalised(xp, matrix, arrays[layer.gain_offset])
        y = xp.linear(y, matrix[: layer.width])
        if layer.bias_offset is not None:
            y = y + arrays[layer.bias_offset][: layer.width]
        y = ACTIVATIONS[layer.activation](xp, y, layer.activation_constant)
    if units := model.output_units:
        y = y * xp.reals([each.scale for each in units]) + xp.reals([each.offset for each in units])
    return y


def _normalised(xp: Namespace, matrix: Array, gains: Array) -> Array:
    """A row of zeros stays zeros, and so do all its derivatives."""
    squares = xp.sum(matrix * matrix, 1)
    is_zero = squares == 0.0
    return (
        matrix * xp.where(is_zero, 0.0, gains / xp.sqrt(xp.where(is_zero, 1.0, squares)))[:, None]
    )
