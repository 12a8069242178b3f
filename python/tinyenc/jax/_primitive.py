"""One JAX primitive for every derivative of a model.

A `Derivative` says which one a call stands for. Differentiating the primitive adds a direction to
it, and transposing it exchanges `dy` and a direction, so each rule's result is the same primitive
again. Only when a program is compiled for a device does each call become one of the core, or take
the portable route.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tinyenc.jax import _internals, _native, _portable, _sharding
from tinyenc.jax._settings import Derivative, Name, Settings, has_points

_X, _PARAMS, _DY, _TAPE = ("x", 0), ("params", 0), ("dy", 0), ("tape", 0)

_primitive = Primitive("tinyenc")
_primitive.multiple_results = True
_CAN_SPLIT = _internals.ask_for_devices(_primitive)


def bind(settings: Settings, arrays: Mapping[Name, Array], gives: Sequence[str]) -> list[Array]:
    """Calls the primitive. `Derivative` explains the names of the arrays and of the results."""
    names = (_X, _PARAMS, *sorted(arrays.keys() - {_X, _PARAMS}))
    derivative = Derivative(settings, names, tuple(gives))
    results: list[Array] = _primitive.bind(*(arrays[name] for name in names), derivative=derivative)
    return results


@functools.partial(jax.jit, static_argnames="derivative")
def _compiled(*arrays: Array, derivative: Derivative) -> Any:
    return _primitive.bind(*arrays, derivative=derivative)


def _run_alone(*arrays: Array, derivative: Derivative) -> Any:
    with jax.disable_jit(False):
        return _compiled(*arrays, derivative=derivative)


def _result_types(x: Any, params: Any, *_: Any, derivative: Derivative) -> list[Any]:
    settings = derivative.settings

    def type_of(role: str) -> Any:
        if role == "y":
            return _sharding.led_by(x, x.ndim - 1, settings.model.n_output_dims, settings.dtype)
        if role == "tape":
            dtype, width = _native.tape_layout(settings, x.dtype)
            return _sharding.led_by(x, x.ndim - 1, width, dtype)
        return x if role == "dx" else _sharding.of_each_model(x, params)

    return [type_of(role).update(weak_type=False) for role in derivative.gives]


def _lower(platform: str | None, context: Any, *operands: Any, derivative: Derivative) -> Any:
    """This is the one place that chooses between the two routes."""
    # An exported program must run without tinyenc, and may leave the number of points open.
    is_native = _native.serves(derivative, platform) and not _internals.is_for_export(context)

    def run_model(*arrays: Array) -> list[Array]:
        types = _result_types(*map(jax.typeof, arrays), derivative=derivative)
        if platform and is_native:
            return _native.run(derivative, platform, arrays, types)
        results = _portable.differentiate(derivative, *arrays)
        return results + [jnp.zeros(tape.shape, tape.dtype) for tape in types[len(results) :]]

    run = functools.partial(_in_turn, run_model)
    if _CAN_SPLIT and is_native:
        run = functools.partial(_sharding.by_points, derivative, run)
    run = functools.partial(_sharding.left_to_xla, run, context.avals_out)
    return mlir.lower_fun(run)(context, *operands)


def _in_turn(run_model: Callable[..., list[Array]], *arrays: Array) -> Any:
    """Runs the models of an ensemble one after another."""
    x, params = arrays[:2]
    if params.ndim == 1:
        return run_model(*arrays)
    shared = {place: array[0] for place, array in enumerate(arrays) if array.shape[0] != x.shape[0]}
    own = {place: array for place, array in enumerate(arrays) if place not in shared}
    return lax.map(
        lambda one: _in_turn(run_model, *((shared | one)[i] for i in range(len(arrays)))), own
    )


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, derivative: Derivative) -> Any:
    settings, arrays = derivative.settings, dict(zip(derivative.takes, primals, strict=True))
    # A tape only repeats what x and the parameters determine, so it has no tangent of its own.
    moving = {
        name: tangent
        for name, tangent in zip(derivative.takes, tangents, strict=True)
        if name != _TAPE and not isinstance(tangent, ad.Zero)
    }
    if _PARAMS in moving:
        moving[_PARAMS] = _sharding.for_each_model(arrays[_X], moving[_PARAMS])
    gives = [role for role in derivative.gives if role != "tape"]
    is_forward = len(arrays) == 2
    if is_forward and _native.tape_layout(settings, arrays[_X].dtype)[1]:
        y, arrays[_TAPE] = bind(settings, arrays, ("y", "tape"))
        results = [y, arrays[_TAPE]][: len(derivative.gives)]
    else:
        results = bind(settings, arrays, derivative.gives)

    # The point moves along a new direction. In `dy` and in each older direction it is linear.
    terms = []
    new = derivative.n_directions + 1
    if along := {(name[0], new): moving[name] for name in (_X, _PARAMS) if name in moving}:
        terms.append(bind(settings, arrays | along, gives))
    if _DY in moving:
        terms.append(bind(settings, arrays | {_DY: moving[_DY]}, gives))
    for direction in range(1, new):
        if along := {name: tangent for name, tangent in moving.items() if name[1] == direction}:
            others = {name: array for name, array in arrays.items() if name[1] != direction}
            terms.append(bind(settings, others | along, gives))
    sums = [functools.reduce(jnp.add, parts) for parts in zip(*terms, strict=True)]
    zeros = [ad.Zero(jax.typeof(each).to_tangent_aval()) for each in results[len(sums) :]]
    return results, sums + zeros


def _transpose(cotangents: Sequence[Any], *operands: Any, derivative: Derivative) -> Any:
    """Turns a forward-mode derivative into a reverse-mode one, or the other way round.

    The operands that JAX asks about are either `dy`, or the parts of one direction.
    """
    named = dict(zip(derivative.takes, operands, strict=True))
    unknown = [name for name, each in named.items() if ad.is_undefined_primal(each)]
    if _X in unknown or _PARAMS in unknown:
        raise TypeError(
            "a model is not linear in x and params, so it has no transpose; use jax.vjp"
        )
    known = {
        role: each
        for role, each in zip(derivative.gives, cotangents, strict=True)
        if not isinstance(each, ad.Zero)
    }
    if not known:
        return [None] * len(operands)

    if unknown == [_DY]:
        direction, gives = derivative.n_directions + 1, ["y"]
        arrays = {name: each for name, each in named.items() if name != _DY}
    else:
        direction, gives = unknown[0][1], [f"d{role}" for role, _ in unknown]
        arrays = {name: each for name, each in named.items() if name[1] != direction}
    if derivative.is_gradient:
        arrays |= {(role.removeprefix("d"), direction): each for role, each in known.items()}
    else:  # The direction gives way to `dy`, and the later ones close the gap.
        arrays = {(role, at - (at > direction)): each for (role, at), each in arrays.items()}
        arrays[_DY] = known["y"]
    found = dict(zip(unknown, bind(derivative.settings, arrays, gives), strict=True))
    return [found.get(name) for name in derivative.takes]


def _batch(
    axis: Any, arrays: Sequence[Array], dims: Sequence[int | None], *, derivative: Derivative
) -> Any:
    settings, gives = derivative.settings, derivative.gives
    named = dict(zip(derivative.takes, arrays, strict=True))
    if all(dim is None for dim in dims):
        return bind(settings, named, gives), [None] * len(gives)
    roles = [role for (role, _), dim in zip(named, dims, strict=True) if dim is not None]
    # With one table and no sum over points, the batch is just more points. Else it is an ensemble.
    is_more_points = all(map(has_points, [*roles, *gives]))
    n_model_axes = named[_PARAMS].ndim - 1 - (dims[1] is not None)
    place = n_model_axes if is_more_points else 0

    batched = {}
    for (name, array), dim in zip(named.items(), dims, strict=True):
        if dim is not None:
            batched[name] = jnp.moveaxis(array, dim, place)
        elif is_more_points and not has_points(name[0]):
            batched[name] = array
        elif name == _PARAMS:
            batched[name] = array[None]
        elif name != _TAPE:  # Computing its values again is cheaper than a copy for each sample.
            batched[name] = batching.broadcast(array, axis.size, place, axis.explicit_mesh_axis)
    return bind(settings, batched, gives), [place] * len(gives)


_primitive.def_impl(_run_alone)
_primitive.def_abstract_eval(_result_types)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.fancy_primitive_batchers[_primitive] = _batch
for _platform in (None, "cpu", "cuda"):
    mlir.register_lowering(_primitive, functools.partial(_lower, _platform), _platform)
