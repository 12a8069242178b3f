"""How a native call is split among devices: each takes its own points and all the parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array, lax
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from tinyenc.jax._settings import Derivative, has_points


def by_points(derivative: Derivative, run: Callable[..., list[Array]], *arrays: Array) -> Any:
    """`run(*arrays)`, which XLA would otherwise repeat on every device with all the points."""
    takes, gives = [role for role, _ in derivative.takes], derivative.gives
    n_axes = arrays[0].ndim - 1

    def partition(mesh: Any, operands: Sequence[Any], _results: Any) -> Any:
        spec = tuple(operands[0].sharding.spec)[:n_axes]
        split_axes = tuple(jax.tree.leaves(spec))

        def sharding(role: str) -> Any:
            return NamedSharding(mesh, PartitionSpec(*spec if has_points(role) else ()))

        def run_shard(*shards: Array) -> list[Array]:
            # Under the caller's mesh, JAX 0.11 puts a sharding inside the sum, which XLA refuses.
            with jax.sharding.use_abstract_mesh(AbstractMesh((), ())):
                results = zip(gives, run(*shards), strict=True)
                return [
                    each if has_points(r) else lax.psum(each, split_axes) for r, each in results
                ]

        return mesh, run_shard, list(map(sharding, gives)), tuple(map(sharding, takes))

    # The arrays share the axes of the points. Each one's last axis is its own, and is never split.
    points = "".join(f"points{axis} " for axis in range(n_axes))
    last_axes = tuple(f"last{index}" for index in range(len(takes) + len(gives)))
    axes = [
        points * has_points(r) + last for r, last in zip([*takes, *gives], last_axes, strict=True)
    ]
    function: Any = custom_partitioning(lambda *operands: run(*operands))
    function.def_partition(
        partition,
        sharding_rule=f"{', '.join(axes[: len(takes)])} -> {', '.join(axes[len(takes) :])}",
        need_replication_factors=last_axes,
    )
    return function(*arrays)


def of_points(x: Any) -> Any:
    """The sharding of an array with the points of this type of array, and a whole last axis."""
    return x.sharding.update(spec=PartitionSpec(*tuple(x.sharding.spec)[:-1], None))


def left_to_xla(function: Callable[[Array, Array], Array], x: Array, params: Array) -> Array:
    """`function(x, params)`. On a mesh with explicit axes, only its result is given a sharding."""
    sharding = of_points(jax.typeof(x))
    if axes := sharding.mesh.explicit_axes:
        with jax.sharding.use_abstract_mesh(sharding.mesh):
            y: Array = jax.sharding.auto_axes(function, axes=axes, out_sharding=sharding)(x, params)
            return y
    return function(x, params)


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
