"""A whole model in plain array operations, from the core's description of it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tinyenc import _core
from tinyenc._model import AnyModel
from tinyenc.portable import _fixed, _grid, _network, _permuto
from tinyenc.portable._inputs import inputs_of
from tinyenc.portable._namespace import Array, Leaf, Namespace
from tinyenc.portable._numbers import clamp

MAX_PARAMS = 2**31 - 1
"""Rows are numbered in int32."""

TABLES: dict[str, Callable[[Namespace, Leaf, Array], tuple[Array, Array]]] = {
    "Grid": _grid.corners,
    "Permuto": _permuto.corners,
}


def check(model: AnyModel) -> None:
    if model.n_params > MAX_PARAMS:
        raise ValueError(
            f"model: expected at most {MAX_PARAMS:,} parameters on the portable route, "
            f"got {model.n_params:,}"
        )


def evaluate(
    xp: Namespace, model: AnyModel, x: Array, params: Array, max_level: Array | None = None
) -> Array:
    """Maps [points, inputs] to [points, outputs].

    `max_level` is an array with no axes, which takes the place of the model's own.
    """
    check(model)
    if max_level is None and model.max_level is not None:
        max_level = xp.reals(model.max_level)
    plan = _plan(model)
    first_table = model.n_params - model._native.encoding.n_params
    starts = [first_table + leaf["offsets"][0] for leaf in _tables_in(plan)]
    starts = sorted(starts + _network.starts_of(model._native))
    # One split has one gradient, where each slice would fill an array of all the parameters.
    sizes = np.diff([*starts, model.n_params]).tolist()
    pieces = dict(zip(starts, xp.split(params, sizes) if starts else (), strict=True))

    features = _encode(xp, plan, x, lambda offset: pieces[first_table + offset], max_level)
    return _network.apply(xp, model._native, features, pieces)


def levels_reached(xp: Namespace, ratio: Array, n_levels: int) -> Array:
    """How far a level ratio reaches past each level, as [levels, 1 or points]."""
    # Float32 in every call, so that the boundaries do not move with the precision.
    reach = xp.to_real(xp.to_single(xp.stop_gradient(ratio)) * float(n_levels) + 0.001)
    return reach - xp.reals(np.arange(n_levels)[:, None])


def tables_of(model: AnyModel) -> list[Leaf]:
    """In the order of their parameters."""
    return sorted(_tables_in(_plan(model)), key=lambda leaf: leaf["offsets"][0])


@functools.lru_cache(maxsize=256)
def _plan(model: AnyModel) -> dict[str, Any]:
    return _core.plan(model._native)


def _tables_in(plan: dict[str, Any]) -> Iterator[Leaf]:
    yield from plan["tables"]
    for reduction in plan["reductions"]:
        for part in reduction["parts"]:
            yield from _tables_in(part)


def _encode(
    xp: Namespace,
    plan: dict[str, Any],
    x: Array,
    table_at: Callable[[int], Array],
    max_level: Array | None,
) -> Array:
    outputs = {}
    for leaf in plan["tables"]:
        table = table_at(leaf["offsets"][0])
        outputs[leaf["first_output"]] = _look_up(xp, leaf, x, table, max_level)
    for leaf in plan["fixed"]:
        count = leaf["n_groups"] * leaf["group_inputs"]
        inputs = inputs_of(xp, leaf, x, count) if count else x[:, :1]
        outputs[leaf["first_output"]] = _fixed.FORMS[leaf["math"]](xp, leaf, inputs)
    for reduction in plan["reductions"]:
        parts = (_encode(xp, part, x, table_at, max_level) for part in reduction["parts"])
        join = operator.mul if reduction["is_product"] else operator.add
        outputs[reduction["first_output"]] = functools.reduce(join, parts)
    return xp.concatenate([outputs[first] for first in sorted(outputs)] or [x[:, :0]], 1)


def _look_up(xp: Namespace, leaf: Leaf, x: Array, table: Array, max_level: Array | None) -> Array:
    """Points are the last axis until the end, so that every operation runs along a long one."""
    n_levels, n_features = len(leaf["levels"]), leaf["n_features"]
    n_inputs = leaf["n_inputs"]
    x = inputs_of(xp, leaf, x, n_inputs + (leaf["detail"] != "full"))
    inputs = xp.permute(x[:, :n_inputs], (1, 0))[:, None]
    rows, weights = TABLES[leaf["math"]](xp, leaf, inputs)
    first_rows = (np.array(leaf["offsets"])[:, None] - leaf["offsets"][0]) // n_features
    values = xp.take(xp.reshape(table, (-1, n_features)), rows + xp.integers(first_rows))

    ratios = [] if max_level is None else [(max_level, "hard")]
    ratios += [] if leaf["detail"] == "full" else [(x[:, n_inputs], leaf["detail"])]
    for ratio, detail in ratios:
        reach = levels_reached(xp, ratio, n_levels)
        if detail == "soft":
            weights = weights * xp.where(reach > 0.0, clamp(xp, reach, 0.0, 1.0), 0.0)
        # A level that is off gives zeros even if it holds NaN, which a product would let through.
        weights = xp.where(reach > 0.0, weights, 0.0)
        values = xp.where(reach[:, :, None] > 0.0, values, 0.0)

    features = xp.sum(values * weights[:, :, :, None], 0)
    return xp.reshape(xp.permute(features, (1, 0, 2)), (-1, n_levels * n_features))
