"""The portable route in JAX."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from tinyenc.jax import _sharding
from tinyenc.jax._settings import Derivative, Name, Settings
from tinyenc.portable import _model


class _Jax:
    is_for_onnx = False
    zeros_like = staticmethod(jnp.zeros_like)
    stop_gradient = staticmethod(lax.stop_gradient)
    floor, round, sqrt = map(staticmethod, (jnp.floor, jnp.round, jnp.sqrt))
    exp, log1p, sin, cos = map(staticmethod, (jnp.exp, jnp.log1p, jnp.sin, jnp.cos))
    tanh, sigmoid, relu = map(staticmethod, (jnp.tanh, jax.nn.sigmoid, jax.nn.relu))
    where, sum = staticmethod(jnp.where), staticmethod(jnp.sum)
    reshape, permute = staticmethod(jnp.reshape), staticmethod(jnp.transpose)
    concatenate, split = staticmethod(jnp.concatenate), staticmethod(lax.split)

    def __init__(self, real: np.dtype[Any]) -> None:
        self._real = real
        self.is_double = real == np.float64

    def reals(self, values: ArrayLike) -> Array:
        return jnp.asarray(np.asarray(values, self._real))

    def integers(self, values: ArrayLike) -> Array:
        return jnp.asarray(np.asarray(values, np.int32))

    def to_real(self, array: Array) -> Array:
        return array.astype(self._real)

    def to_single(self, array: Array) -> Array:
        return array.astype(np.float32)

    def to_integer(self, array: Array) -> Array:
        return array.astype(np.int32)

    def take(self, table: Array, rows: Array) -> Array:
        return table.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def linear(self, x: Array, matrix: Array) -> Array:
        # By default a GPU or a TPU would round the factors to fewer bits.
        return jnp.matmul(x, matrix.T, precision=lax.Precision.HIGHEST)


def evaluate(settings: Settings, x: Array, params: Array) -> Array:
    """The output, in JAX's own operations. `x` is [..., inputs], of the type to compute in."""
    y = _sharding.led_by(jax.typeof(x), x.ndim - 1, settings.model.n_output_dims, settings.dtype)
    output: Array = _sharding.left_to_xla(functools.partial(_evaluate, settings), y, x, params)
    return output


def _evaluate(settings: Settings, x: Array, params: Array) -> Array:
    model, xp = settings.model, _namespace(x)
    level = None if settings.max_level is None else xp.reals(settings.max_level)
    points = x.reshape(math.prod(x.shape[:-1]), model.n_input_dims)
    y: Array = _model.evaluate(xp, model, points, params.astype(x.dtype), level)
    return y.astype(settings.dtype).reshape(*x.shape[:-1], model.n_output_dims)


def differentiate(derivative: Derivative, *arrays: Array) -> list[Array]:
    """Computes a derivative's results, except a tape, by letting JAX differentiate `evaluate`."""
    given = dict(zip(derivative.takes, arrays, strict=True))
    point = given["x", 0], given["params", 0]
    function: Callable[..., Array] = functools.partial(evaluate, derivative.settings)
    for direction in range(1, derivative.n_directions + 1):
        function = functools.partial(_slope, function, given, direction)
    if not derivative.is_gradient:
        return [function(*point)]
    gradients = jax.vjp(function, *point)[1](given["dy", 0])
    return [gradients[("dx", "dparams").index(role)] for role in derivative.gives]


def with_levels_up_to(settings: Settings, params: Array, max_level: Array) -> Array:
    """The parameters with zeros in the levels that are off, which then give and get zeros too."""
    tables = _model.tables_of(settings.model)
    if not tables:
        return params
    xp, masks = _namespace(max_level), []
    for leaf in tables:
        is_on = _model.levels_reached(xp, max_level, len(leaf["levels"]))[:, 0] > 0
        for index, level in enumerate(leaf["levels"]):
            masks.append(jnp.broadcast_to(is_on[index], (level["rows"] * leaf["n_features"],)))
    network = jnp.ones(params.size - settings.model._native.encoding.n_params, bool)
    return jnp.where(jnp.concatenate([network, *masks]), params, 0)


def _namespace(like: Array) -> Any:
    return _Jax(like.dtype)


def _slope(
    function: Callable[..., Array], given: dict[Name, Array], direction: int, *point: Array
) -> Array:
    moving = [i for i, role in enumerate(("x", "params")) if (role, direction) in given]

    def of_moving(*values: Array) -> Array:
        moved = dict(zip(moving, values, strict=True))
        return function(*(moved.get(i, value) for i, value in enumerate(point)))

    tangents: Sequence[Array] = [given[("x", "params")[i], direction] for i in moving]
    slope: Array = jax.jvp(of_moving, [point[i] for i in moving], tangents)[1]
    return slope
