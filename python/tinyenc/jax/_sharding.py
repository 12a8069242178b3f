"""How a native call is split among devices: each takes its own points and all the parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from tinyenc.jax._settings import Derivative, has_points


def by_points(derivative: Derivative, run: Callable[..., list[Array]], *arrays: Array) -> Any:
    """`run(*arrays)`, which XLA would otherwise repeat on every device with all the points."""
    if jax.typeof(arrays[0]).sharding.mesh.manual_axes:
        return run(*arrays)  # Inside `shard_map`, JAX would not tell `partition` of the mesh.
    lengths, n_model_axes = arrays[0].shape[:-1], arrays[1].ndim - 1
    takes = [array.shape[:-1] for array in arrays]
    gives = [lengths if has_points(role) else lengths[:n_model_axes] for role in derivative.gives]

    def partition(mesh: Any, operands: Sequence[Any], _results: Any) -> Any:
        spec = tuple(operands[0].sharding.spec)[:-1]

        def sharding(shape: tuple[int, ...]) -> Any:
            names = [spec[k] if length == lengths[k] else None for k, length in enumerate(shape)]
            return NamedSharding(mesh, PartitionSpec(*names))

        def run_shard(*shards: Array) -> list[Array]:
            # Under the caller's mesh, JAX 0.11 puts a sharding inside the sum, which XLA refuses.
            with jax.sharding.use_abstract_mesh(AbstractMesh((), ())):
                return _run_shard(derivative, run, lengths, spec, shards)

        return mesh, run_shard, list(map(sharding, gives)), tuple(map(sharding, takes))

    # The arrays share the leading axes of x. Any other axis is an array's own, and is never split.
    axes = [
        [f"x{k}" if length == lengths[k] else f"own{index}_{k}" for k, length in enumerate(shape)]
        + [f"own{index}"]
        for index, shape in enumerate([*takes, *gives])
    ]
    rule = [" ".join(each) for each in axes]
    function: Any = custom_partitioning(lambda *operands: run(*operands))
    function.def_partition(
        partition,
        sharding_rule=f"{', '.join(rule[: len(takes)])} -> {', '.join(rule[len(takes) :])}",
        need_replication_factors=tuple(name for each in axes for name in each if "own" in name),
    )
    return function(*arrays)


def _run_shard(
    derivative: Derivative,
    run: Callable[..., list[Array]],
    lengths: Sequence[int],
    spec: Sequence[Any],
    shards: Sequence[Array],
) -> list[Array]:
    """One device's share. `spec` names the mesh's axes that split each of the whole `lengths`."""
    n_model_axes, has_any = shards[1].ndim - 1, jnp.bool(True)
    for axis in range(n_model_axes, len(lengths)):
        # Where the devices do not divide the points, XLA fills the last shards with arbitrary bits.
        if spec[axis] and lengths[axis] % lax.axis_size(spec[axis]):
            n_real = lengths[axis] - lax.axis_index(spec[axis]) * shards[0].shape[axis]
            has_any &= n_real > 0
            shards = [
                _harmlessly_padded(role, shard, axis, n_real) if has_points(role) else shard
                for (role, _), shard in zip(derivative.takes, shards, strict=True)
            ]
    summed = tuple(jax.tree.leaves(spec[n_model_axes:]))
    return [
        result if has_points(role) else lax.psum(jnp.where(has_any, result, 0), summed)
        for role, result in zip(derivative.gives, run(*shards), strict=True)
    ]


def _harmlessly_padded(role: str, shard: Array, axis: int, n_real: Array) -> Array:
    """The padding repeats a real point, where the model is as finite as at any, with a dy of 0."""
    is_real = lax.broadcasted_iota(np.int32, shard.shape, axis) < n_real
    return jnp.where(is_real, shard, 0 if role == "dy" else lax.index_in_dim(shard, 0, axis))


def led_by(x: Any, n_axes: int, width: int, dtype: Any, last: Any = None) -> Any:
    """The type of an array with the first axes of the type `x`, split alike, and one more."""
    sharding = x.sharding.update(spec=PartitionSpec(*tuple(x.sharding.spec)[:n_axes], last))
    return x.update(shape=(*x.shape[:n_axes], width), dtype=dtype, sharding=sharding)


def of_each_model(x: Any, params: Any) -> Any:
    """The type of an array like the parameters, that no two models of an ensemble share."""
    if params.shape[:-1] == x.shape[: params.ndim - 1]:
        return params
    return led_by(x, params.ndim - 1, params.shape[-1], params.dtype, params.sharding.spec[-1])


def for_each_model(x: Array, params: Array) -> Array:
    """An array like the parameters, with a copy for each model that shares it."""
    wanted = of_each_model(jax.typeof(x), jax.typeof(params))
    sharding = wanted.sharding if wanted.sharding.mesh.explicit_axes else None
    return jnp.broadcast_to(params, wanted.shape, out_sharding=sharding)


def left_to_xla(function: Callable[..., Any], types: Any, *arrays: Array) -> Any:
    """`function(*arrays)`. On a mesh with explicit axes, only its results are given shardings."""
    mesh = max((jax.typeof(each).sharding.mesh for each in arrays), key=lambda each: each.size)
    if not mesh.explicit_axes:
        return function(*arrays)
    specs = jax.tree.map(lambda each: each.sharding.spec, types)
    automatic = jax.sharding.auto_axes(function, axes=mesh.explicit_axes, out_sharding=specs)
    with jax.sharding.use_abstract_mesh(mesh):
        # `shard_map` cannot keep values of another mesh for its backward pass.
        return (jax.checkpoint(automatic) if mesh.manual_axes else automatic)(*arrays)


def varying_alike(*arrays: Array) -> list[Array]:
    """Inside `shard_map`, marks every array as differing wherever any of them does.

    JAX then sums the gradient of one that the devices share.
    """
    own = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    lacking = [tuple(frozenset().union(*own) - axes) for axes in own]
    return [
        lax.pcast(array, axes, to="varying") if axes else array
        for array, axes in zip(arrays, lacking, strict=True)
    ]
