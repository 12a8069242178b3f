"""Matching a bare vector to a config: what comes before the table, and how large the table is.

Only a size can confirm a config. So where a file needs another padding or rounding to fit, and a
mistake in the config would give the same size, it is refused.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tinyenc._arrays import Array
from tinyenc._model import AnyModel, Encoding, Model, with_network
from tinyenc.checkpoint import _levels
from tinyenc.checkpoint._contents import Contents, ForeignTraining
from tinyenc.checkpoint._errors import CheckpointError
from tinyenc.checkpoint._request import Request
from tinyenc.checkpoint.foreign._other_paddings import OLD_PADDING, PADDING, old_table_start, padded
from tinyenc.checkpoint.foreign._other_sizes import likely_cause, near_configs
from tinyenc.checkpoint.foreign._vector import Vector
from tinyenc.config import _factory
from tinyenc.config._diagnostics import warn


def as_told(vector: Vector, encoding: Encoding, request: Request) -> Contents:
    """The whole module if the caller describes a network, and else the table alone."""
    if request.network is None:
        return _tail(vector, _fit(vector, encoding, [0]))
    network = _factory.canonical_form("network", request.network)
    return whole_module(vector, encoding, network, request.n_output_dims, request.padding)


def table_after(vector: Vector, encoding: Encoding, starts: Collection[int], what: str) -> Contents:
    """The table alone, which begins at one of `starts` after `what` ("the networks")."""
    return _tail(vector, _fit(vector, encoding, starts, what))


def whole_module(
    vector: Vector,
    encoding: Encoding,
    network: dict[str, Any],
    n_output_dims: int | None,
    padding: int | None,
) -> Contents:
    """The network's matrices, padded as they are today, and then the table."""
    layouts: dict[int, tuple[int, int]] = {}
    model = with_network(encoding, network, n_output_dims or PADDING)
    if padding != OLD_PADDING:
        layouts[model.n_params - encoding.n_params] = model.n_output_dims, PADDING
    for outputs in [n_output_dims] if n_output_dims else [OLD_PADDING, PADDING]:
        start = old_table_start(with_network(encoding, network, outputs))
        if start is not None and padding != PADDING:
            layouts.setdefault(start, (outputs, OLD_PADDING))
    if not layouts:
        raise CheckpointError(f"padding: tiny-cuda-nn had no such network to pad to {OLD_PADDING}")
    what = f"a network with {n_output_dims or f'1 to {PADDING}'} outputs"
    fitted = _fit(vector, model, layouts, what)
    outputs, found_padding = layouts[len(vector.values) - fitted.n_params]
    if found_padding == OLD_PADDING and padding is None and not vector.known_old:
        cause = f"the network is padded to {OLD_PADDING}, as before September 2022"
        remedy = f'add "padding": {OLD_PADDING} to the config'
        refuse_if_in_doubt(model, [len(vector.values)], cause, remedy)
        warn_of_old_padding()
    model = with_network(fitted, network, outputs)
    params, is_stored = float32(vector.values), None
    if found_padding == OLD_PADDING:
        params, is_stored = repadded(params, model, OLD_PADDING, padded(outputs, OLD_PADDING))
    training = ForeignTraining(vector.optimizer, None, is_stored)
    return Contents(model, params, stored_dtype=vector.dtype, foreign_training=training)


def table_start(encoding: Encoding, network: dict[str, Any], n_output_dims: int) -> int:
    """How many of a model's parameters come before its encoding's."""
    return with_network(encoding, network, n_output_dims).n_params - encoding.n_params


def refuse_if_in_doubt(model: AnyModel, sizes: Collection[int], cause: str, remedy: str) -> None:
    if others := near_configs(model, sizes):
        raise CheckpointError(
            f"the size fits if {cause}, but also if {' or if '.join(others)}; correct the config, "
            f"or if it is right, {remedy}"
        )


def _fit(vector: Vector, model: AnyModel, starts: Collection[int], what: str = "") -> Encoding:
    """The model's encoding, or its one other rounding, whose table begins at one of `starts`."""
    encoding, n_values, start = model.encoding, len(vector.values), next(iter(starts))
    sizes = {n_values - each for each in starts}
    if encoding.n_params in sizes:
        return encoding
    expected = f"expected {start + encoding.n_params:,} values"
    # What the file has for `model`, which leaves out the networks where it is an encoding alone.
    size = n_values - start * (model._network is None)
    choices = _levels.roundings_that_fit(encoding, sizes)
    if not choices:
        parts = f" ({start:,} of {what}, then {encoding.n_params:,} of the table)" if start else ""
        raise CheckpointError(
            f"the size disagrees with the config: {expected}{parts}, got {n_values:,}; "
            + likely_cause(model, size)
        )
    if len(choices) > 1:
        raise CheckpointError(
            f"{expected}, got {n_values:,}, which several roundings of the levels would give; set "
            "level_scales in the config, or n_output_dims= if there is a network"
        )
    cause = _levels.describe_rounding(encoding, choices[0])
    refuse_if_in_doubt(model, [size], cause, _levels.remedy_for_rounding(encoding, choices[0]))
    rounded = _levels.revised(encoding, choices[0])
    warn(
        f"the file's table has {rounded.n_params:,} values, not the config's "
        f"{encoding.n_params:,}: {cause}; that is used, through level_scales"
    )
    return rounded


def float32(values: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.require(values, np.float32, ["C_CONTIGUOUS", "WRITEABLE", "ALIGNED"])


def _tail(vector: Vector, encoding: Encoding) -> Contents:
    table = vector.values[len(vector.values) - encoding.n_params :]
    return Contents(encoding, float32(table), stored_dtype=vector.dtype)


def warn_of_old_padding() -> None:
    warn(f"the network is padded to {OLD_PADDING}, as before September 2022, so zeros are added")


def repadded(
    stored: Array, model: Model, input_padding: int, n_rows: int
) -> tuple[Array, NDArray[np.bool_]]:
    """The parameters of `model`, and whether the file has each of them.

    The file pads the network's inputs to `input_padding`, and its last matrix has `n_rows`. Zero
    weights for the padding that it lacks give the same function.
    """
    narrow = _levels.realigned(model.encoding, input_padding)
    padding, n_stored = model._native.padding_features, len(narrow._native.padding_features)
    # In a Sum or a Product, one part's padding can move another's values.
    if len(padding) - n_stored != model.encoding.n_output_dims - narrow.n_output_dims:
        raise CheckpointError(
            f"the network is padded to {OLD_PADDING}, and this encoding gives other values when "
            f"padded to {PADDING}"
        )
    is_stored = np.ones(model.n_params, bool)
    layers = model.layers(cast("Array", is_stored))
    layers[0].matrix[:, padding[n_stored:]] = False
    layers[-1].matrix[n_rows:] = False
    params = np.zeros(model.n_params, np.float32)
    params[is_stored] = stored
    return params, is_stored
