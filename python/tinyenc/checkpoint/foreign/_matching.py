"""Matching a bare vector to a config: what comes before the table, and how large the table is."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyenc._model import Encoding, Model, with_network
from tinyenc.checkpoint import _levels
from tinyenc.checkpoint._contents import Contents, ForeignTraining
from tinyenc.checkpoint._errors import CheckpointError
from tinyenc.checkpoint._request import Request
from tinyenc.checkpoint.foreign._other_paddings import (
    OLD_PADDING,
    PADDING,
    matrix_shapes,
    n_weights,
    padded,
)
from tinyenc.checkpoint.foreign._vector import Vector
from tinyenc.config import _factory
from tinyenc.config._diagnostics import warn

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tinyenc._arrays import Array

MAX_GUESSED_OUTPUTS = 1024
"""With no limit, a wide enough last matrix would make up for almost any wrong table."""


def as_told(vector: Vector, encoding: Encoding, request: Request) -> Contents:
    """The whole module if the caller describes a network, and else the table alone."""
    if request.network is None:
        return _table_at_end(vector, encoding)
    network = _factory.canonicalize_network(request.network)
    return whole_module(vector, encoding, network, request.n_output_dims)


def table_after(vector: Vector, encoding: Encoding, starts: Collection[int], what: str) -> Contents:
    """The table alone, which begins at one of `starts` after `what` ("the networks")."""
    fitted = _fit(encoding, len(vector.values), starts)
    if fitted is None:
        raise _misfit(vector, encoding, next(iter(starts)), what)
    return _tail(vector, fitted)


def _table_at_end(vector: Vector, encoding: Encoding) -> Contents:
    """The table alone, where nothing is known of what may come before it."""
    fitted = _fit(encoding, len(vector.values), [0])
    if fitted is None:
        skipped = len(vector.values) - encoding.n_params
        if skipped < 0:
            raise _misfit(vector, encoding)
        warn(
            f"skipped the first {skipped} values, presumably a network's, and took the last "
            f"{encoding.n_params} as the table; pass the whole config to have that checked"
        )
    return _tail(vector, fitted or encoding)


def whole_module(
    vector: Vector, encoding: Encoding, network: dict[str, Any], n_output_dims: int | None
) -> Contents:
    """The network's matrices, padded as they are today, and then the table."""
    layouts: dict[int, tuple[int, int]] = {}
    for padding in (PADDING,) if network.get("use_bias") else (PADDING, OLD_PADDING):
        guesses = range(padding, MAX_GUESSED_OUTPUTS + 1, padding)
        for outputs in guesses if n_output_dims is None else [n_output_dims]:
            if padding == PADDING:
                start = table_start(encoding, network, outputs)
            else:
                start = n_weights(network, encoding.n_output_dims, outputs, padding)
            layouts.setdefault(start, (outputs, padding))
    fitted = _fit(encoding, len(vector.values), layouts)
    if fitted is None:
        width = f"1 to {PADDING}" if n_output_dims is None else n_output_dims
        raise _misfit(vector, encoding, next(iter(layouts)), f"a network with {width} outputs")
    outputs, padding = layouts[len(vector.values) - fitted.n_params]
    if n_output_dims is None and outputs > PADDING:
        warn(
            f"the count fits only if the network has {outputs - padding + 1} to {outputs} outputs; "
            "if so, confirm it with n_output_dims=, and if not, the config is not the file's"
        )
    model = with_network(fitted, network, outputs)
    params, is_stored = float32(vector.values), None
    if padding != PADDING:
        if not vector.known_old:
            warn_of_old_padding()
        params, is_stored = repadded(params, model, padding, padded(outputs, padding))
    training = ForeignTraining(vector.optimizer, None, is_stored)
    return Contents(model, params, stored_dtype=vector.dtype, foreign_training=training)


def table_start(encoding: Encoding, network: dict[str, Any], n_output_dims: int) -> int:
    """How many of a model's parameters come before its encoding's."""
    return with_network(encoding, network, n_output_dims).n_params - encoding.n_params


def _fit(encoding: Encoding, n_values: int, starts: Collection[int]) -> Encoding | None:
    """The encoding, or its one other rounding, whose table begins at one of `starts`."""
    sizes = {n_values - start for start in starts}
    if encoding.n_params in sizes:
        return encoding
    choices = _levels.roundings_that_fit(encoding, sizes)
    if len(choices) > 1:
        raise CheckpointError(
            f"expected {encoding.n_params + next(iter(starts)):,} values, got {n_values:,}, which "
            "several roundings of the levels would give; set level_scales in the config, or "
            "n_output_dims= if there is a network"
        )
    return _levels.with_rounding(encoding, choices[0]) if choices else None


def _misfit(vector: Vector, encoding: Encoding, start: int = 0, what: str = "") -> CheckpointError:
    parts = f" ({start:,} of {what}, then {encoding.n_params:,} of the table)" if start else ""
    advice = "; for a table alone, pass the bare encoding"
    is_table = len(vector.values) == encoding.n_params
    return CheckpointError(
        f"the size disagrees with the config: expected {start + encoding.n_params:,} values"
        f"{parts}, got {len(vector.values):,}{advice if is_table else ''}"
    )


def float32(values: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.require(values, np.float32, ["C_CONTIGUOUS", "WRITEABLE", "ALIGNED"])


def _tail(vector: Vector, encoding: Encoding) -> Contents:
    table = vector.values[len(vector.values) - encoding.n_params :]
    return Contents(encoding, float32(table), stored_dtype=vector.dtype)


def warn_of_old_padding() -> None:
    warn(
        f"the count fits only if the network is padded to {OLD_PADDING}, as before September "
        "2022; if the file is newer, the config is not the file's"
    )


def repadded(
    stored: Array, model: Model, input_padding: int, n_rows: int
) -> tuple[Array, NDArray[np.bool_]]:
    """The parameters of `model`, and whether the file has each of them.

    The file pads the network's inputs to `input_padding`, and its last matrix has `n_rows`. Zero
    weights for the padding that it lacks give the same function.
    """
    encoding, network = model.encoding, model.hyperparams()["network"]
    narrow = _levels.realigned(encoding, input_padding)
    shapes = matrix_shapes(network, narrow.n_output_dims, n_rows, padding=1)
    matrices = [np.ones(shape, bool) for shape in shapes]
    table = stored[sum(matrix.size for matrix in matrices) :]
    if extra := encoding.n_output_dims - narrow.n_output_dims:
        place = _place_of_padding(narrow, encoding, table)
        matrices[0] = np.insert(matrices[0], [place] * extra, False, axis=1)
    matrices[-1] = np.pad(matrices[-1], ((0, padded(n_rows, PADDING) - n_rows), (0, 0)))
    is_stored = np.concatenate([*(each.ravel() for each in matrices), np.ones(len(table), bool)])
    params = np.zeros(model.n_params, np.float32)
    params[is_stored] = stored
    return params, is_stored


def _place_of_padding(narrow: Encoding, wide: Encoding, table: Array) -> int:
    """Where the wider output has its extra values: not last, if a SphericalHarmonics pads."""
    x = np.random.default_rng(0).random((8, narrow.n_input_dims), np.float32)
    old, new = narrow.forward(x, table), wide.forward(x, table)
    extra = wide.n_output_dims - narrow.n_output_dims
    for place in range(narrow.n_output_dims, -1, -1):
        if np.array_equal(np.delete(new, slice(place, place + extra), 1), old, equal_nan=True):
            return place
    raise CheckpointError(
        f"the network is padded to {OLD_PADDING}, and this encoding gives other values when padded "
        f"to {PADDING}; pass the bare encoding to load its table"
    )
