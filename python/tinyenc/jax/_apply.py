"""`tinyenc.jax.apply`."""

from __future__ import annotations

import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from tinyenc._checks import checked_loss_scale, level_ratio
from tinyenc._model import AnyModel, check_model, wrap
from tinyenc.jax import _native, _portable, _primitive, _sharding
from tinyenc.jax._settings import Settings


def apply(
    model: AnyModel,
    x: ArrayLike,
    params: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    max_level: ArrayLike | None = None,
    deterministic: bool = False,
    loss_scale: float = 128.0,
    portable: bool = False,
) -> Array:
    """Evaluates an encoding or a model, under any transformation of JAX.

    It works with `jit`, `vmap`, sharding and derivatives of every order. A call computes in float64
    if `x`, `params` or `dtype` is float64, and else in float32.

    Args:
        model: An `Encoding` or a `Model`. It is hashable, so it can be a static argument of `jit`.
        x: The points, as [..., n_input_dims], of any floating-point type.
        params: The [n_params] parameters. It may be None if there are none.
        dtype: The type of the result. By default it is the type that the call computes in. Float16
            and bfloat16 also let a GPU run the network on its tensor cores.
        max_level: The ratio of each table's levels that are on, as in `Encoding.forward`. It may be
            a traced value.
        deterministic: Whether tinyenc's kernels must give the same bits on every run.
        loss_scale: What a GPU multiplies gradients by inside a float16 network, so that small ones
            do not underflow. The results do not carry this factor.
        portable: Whether to use JAX's own operations in place of tinyenc's kernels.

    Returns:
        The [..., n_output_dims] outputs.

    Raises:
        ValueError: An array has the wrong shape, or `loss_scale` is out of range.
        TypeError: `model` is not a model, or an array is not floating-point.

    Examples:
        >>> config = {"encoding": {"otype": "OneBlob"}, "network": {"n_neurons": 16}}
        >>> model = tinyenc.create_model(3, 1, config)
        >>> x = np.zeros((100, 3), np.float32)
        >>> def loss(params):
        ...     return (tinyenc.jax.apply(model, x, params) ** 2).mean()
        >>> jax.jit(jax.grad(loss))(model.init_params()).shape == (model.n_params,)
        True
    """
    check_model("model", model)
    model, x = _before_rounding(model, x)
    x, params = _floats("x", x), checked_params(model, params)
    if x.shape[-1:] != (model.n_input_dims,):
        raise ValueError(f"x: expected shape [..., {model.n_input_dims}], got {list(x.shape)}")

    asked = None if dtype is None else _float_type("dtype", jax.dtypes.canonicalize_dtype(dtype))
    is_double = any(
        each is not None and each.itemsize == 8 for each in (x.dtype, params.dtype, asked)
    )
    real = np.dtype(np.float64 if is_double else np.float32)
    if model.max_level is not None:
        max_level = model.max_level if max_level is None else max_level
        model = model.with_max_level(None)
    level = level_ratio(max_level) if isinstance(max_level, numbers.Real) else None
    output = real if asked is None else asked
    settings = Settings(model, output, level, bool(deterministic), checked_loss_scale(loss_scale))
    if max_level is not None and level is None:
        ratio = jnp.asarray(max_level, np.float32)
        if ratio.shape:
            raise ValueError(f"max_level: expected one number, got shape {list(ratio.shape)}")
        params = _portable.with_levels_up_to(settings, params, ratio)

    x, params = _sharding.varying_alike(x.astype(real), params)
    if portable:
        return _portable.evaluate(settings, x, params)
    return _primitive.bind(settings, {("x", 0): x, ("params", 0): params}, ["y"])[0]


def _before_rounding(model: AnyModel, x: Any) -> tuple[AnyModel, Any]:
    """JAX rounds NumPy's float64 unless x64 is on, which would lose a small box far from 0."""
    is_rounded = isinstance(x, np.ndarray) and x.dtype != jax.dtypes.canonicalize_dtype(x.dtype)
    origin = model._native.origin
    if not (is_rounded and origin and x.dtype == np.float64 and x.shape[-1:] == (len(origin),)):
        return model, x
    return wrap(model._native.from_origin()), x - np.array(origin)


def checked_params(model: AnyModel, params: ArrayLike | None) -> Array:
    if params is None and model.n_params:
        raise ValueError(f"params: expected {model.n_params} values, got None")
    array = _floats("params", np.empty(0, np.float32) if params is None else params)
    if array.shape != (model.n_params,):
        raise ValueError(f"params: expected shape [{model.n_params}], got {list(array.shape)}")
    return array


def _floats(name: str, values: ArrayLike) -> Array:
    array = jnp.asarray(values)
    _float_type(name, array.dtype)
    return array


def _float_type(name: str, dtype: Any) -> np.dtype[Any]:
    if dtype not in _native.TYPES:
        raise TypeError(
            f"{name}: expected one of {', '.join(map(str, _native.TYPES))}, got {dtype}"
        )
    checked: np.dtype[Any] = np.dtype(dtype)
    return checked
