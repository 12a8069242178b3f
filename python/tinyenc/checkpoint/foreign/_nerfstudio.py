"""A nerfstudio field's grid and density network, from the three integers that the field saves."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from tinyenc._model import Encoding, create, create_silently, with_network
from tinyenc.checkpoint import _levels
from tinyenc.checkpoint._contents import Contents
from tinyenc.checkpoint._errors import CheckpointError, config_from_file
from tinyenc.checkpoint._request import Request
from tinyenc.checkpoint.foreign import _matching
from tinyenc.checkpoint.foreign._other_sizes import likely_cause
from tinyenc.checkpoint.foreign._state_dict import StateDict
from tinyenc.checkpoint.foreign._vector import Vector
from tinyenc.config import _factory
from tinyenc.config._diagnostics import ConfigError, warn

# The names of a field's grid over the releases, and whether its network comes first.
_GRIDS = {
    "mlp_base.model.params": True,
    "mlp_base.params": True,
    "mlp_base_grid.tcnn_encoding.params": False,
    "mlp_base.0.tcnn_encoding.params": False,
    "encoding.tcnn_encoding.params": False,
}
_SEPARATE_NETWORKS = ("mlp_base.1.tcnn_encoding.params", "mlp_base_mlp.tcnn_encoding.params")
_SAVED = {
    "max_res": "finest_resolution",
    "num_levels": "n_levels",
    "log2_hashmap_size": "log2_hashmap_size",
}
_NETWORK_WIDTHS = (64, 16, 32, 128, 256)
_MAX_HIDDEN_LAYERS = 3
_BASE_RESOLUTIONS = (32, 64, 8, 128, *range(1, 64))
_HOW_TO_GIVE_A_NETWORK = 'pass config= with "encoding": {} and the "network"'


class Field(NamedTuple):
    prefix: str
    grid: dict[str, Any]
    """What the file says of the grid's config."""
    starts_with_network: bool


def grid_named_by(state: StateDict, key: str | None) -> str | None:
    """The name of the grid, if `key` names one whole field, as "proposal_networks.0" does."""
    ends = (f".{key}.{ending}" for ending in _GRIDS)
    for end in ends if key else ():
        names = [name for name in state.shapes if f".{name}".endswith(end) and state.is_flat(name)]
        if len(names) == 1 and field_of(state, names[0]):
            return names[0]
    return None


def field_of(state: StateDict, name: str) -> Field | None:
    for ending, starts_with_network in _GRIDS.items():
        prefix = name.removesuffix(ending)
        if prefix == name:
            continue
        saved = {key: state.integer(prefix + own) for own, key in _SAVED.items()}
        if None not in saved.values():
            if saved["n_levels"] == 1:
                del saved["finest_resolution"]
            return Field(prefix, {"otype": "HashGrid", **saved}, starts_with_network)
    return None


def load_field(state: StateDict, field: Field, vector: Vector, request: Request) -> Contents:
    given = {} if request.encoding is None else request.encoding
    is_told = not isinstance(given, dict) or "otype" in given
    config = given if is_told else _with_changes(field.grid, given)
    if is_told:
        encoding = create(request.n_input_dims or 3, config)
    else:
        request.check("n_input_dims", 3)
        with config_from_file():
            encoding = create(3, field.grid)
        if given:
            encoding = create(3, config)
    encoding = _levels.with_indexing_of_its_age(encoding, config, vector.known_old)
    networks = _candidates(request)
    n_outputs = request.n_output_dims or (1 if "proposal_networks." in field.prefix else 16)
    with config_from_file():
        starts = {_matching.table_start(encoding, each, n_outputs): each for each in networks}

    table_starts = list(starts) if field.starts_with_network else [0]
    try:
        table = _matching.table_after(vector, encoding, table_starts, "the network")
    except CheckpointError as error:
        if is_told:
            return _matching.as_told(vector, encoding, request)
        raise CheckpointError(
            f"{error}; nerfstudio's defaults were assumed for what it does not save, so pass "
            'config= with what differs, as in {"base_resolution": 32, "n_features_per_level": 4}'
        ) from None
    sizes = {len(vector.values) - start for start in table_starts}
    if not is_told and "base_resolution" not in given:
        _refuse_other_bases(config, encoding, sizes)
    if given and len(sizes) > 1:
        cause = f"the network has {len(vector.values) - table.encoding.n_params:,} values"
        _matching.refuse_if_in_doubt(table.encoding, sizes, cause, 'add its "network"')
    if not request.wants_network:
        return table

    weights = _weights(state, field, vector, table.encoding)
    if weights is None:
        warn("the field has no network of tiny-cuda-nn's, so its grid is loaded alone")
        return table
    network = starts.get(len(weights.values))
    if network is None and request.network is not None:
        model = with_network(table.encoding, networks[0], n_outputs)
        raise CheckpointError(
            f"the size disagrees with the config: the network has {len(weights.values):,} values; "
            + likely_cause(model, len(weights.values) + table.encoding.n_params)
        )
    if request.network is None:
        _check_assumed_network(network, len(weights.values), table.encoding, n_outputs)
    assert network is not None
    return _joined(table, weights, network, n_outputs, pads_with_ones=not field.starts_with_network)


def _with_changes(grid: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    replaced = ["finest_resolution"] if "per_level_scale" in changes else []
    return {key: grid[key] for key in grid if key not in replaced} | changes


def _candidates(request: Request) -> list[dict[str, Any]]:
    if request.network is not None:
        return [_factory.canonical_form("network", request.network)]
    otypes = {width: "FullyFusedMLP" if width <= 128 else "CutlassMLP" for width in _NETWORK_WIDTHS}
    return [
        _factory.canonical_form(
            "network", {"otype": otype, "n_neurons": width, "n_hidden_layers": 1}
        )
        for width, otype in otypes.items()
    ]


def _refuse_other_bases(config: dict[str, Any], default: Encoding, sizes: set[int]) -> None:
    for base in _BASE_RESOLUTIONS:
        with suppress(ConfigError):
            other = create_silently(3, config | {"base_resolution": base})
            if other != default and other.n_params in sizes:
                raise CheckpointError(
                    "nerfstudio does not save the base resolution, and both its default 16 and "
                    f'{base} fit the size; pass config= as {{"base_resolution": 16}}, with the '
                    "value that was trained"
                )


def _check_assumed_network(
    network: dict[str, Any] | None, size: int, encoding: Encoding, n_outputs: int
) -> None:
    """Requires that of the usual shapes only `network`, which has one hidden layer, fits."""
    deeper = (
        {"n_neurons": width, "n_hidden_layers": depth}
        for width in _NETWORK_WIDTHS
        for depth in range(2, _MAX_HIDDEN_LAYERS + 1)
    )
    if network is None or any(
        _matching.table_start(encoding, x, n_outputs) == size for x in deeper
    ):
        raise CheckpointError(
            f"nerfstudio does not save a network's config, and its {size:,} values do not tell its "
            f"shape; {_HOW_TO_GIVE_A_NETWORK}, or read the grid alone with tinyenc.load"
        )
    warn(
        "nerfstudio does not save a network's config, so one hidden layer of "
        f"{network['n_neurons']} ReLU units and {n_outputs} output{'s' * (n_outputs > 1)} are "
        f"taken, the only usual shape of its size; to confirm it, {_HOW_TO_GIVE_A_NETWORK}"
    )


def _weights(state: StateDict, field: Field, vector: Vector, encoding: Encoding) -> Vector | None:
    if field.starts_with_network:
        return vector._replace(values=vector.values[: len(vector.values) - encoding.n_params])
    names = filter(state.is_flat, (field.prefix + ending for ending in _SEPARATE_NETWORKS))
    return next(map(state.vector, names), None)


def _joined(
    table: Contents, weights: Vector, network: dict[str, Any], n_outputs: int, pads_with_ones: bool
) -> Contents:
    """A network that is a module of its own pads its input with ones, and a grid pads with zeros.

    The weights of that padding are in effect the first layer's bias, so they become one.
    """
    model = with_network(table.encoding, network, n_outputs)
    width = table.encoding.n_output_dims
    needs_bias = pads_with_ones and width != model.encoding.n_output_dims
    if needs_bias:
        model = with_network(table.encoding, network | {"use_bias": True}, n_outputs)
    params = np.zeros(model.n_params, np.float32)
    params[: len(weights.values)] = _matching.float32(weights.values)
    params[len(params) - len(table.params) :] = table.params
    if needs_bias:
        matrix, bias = model.layers(params)[0]
        assert bias is not None
        with np.errstate(over="ignore", invalid="ignore"):
            bias += matrix[:, width:].sum(1)
        matrix[:, width:] = 0
    is_as_stored = not needs_bias and weights.dtype == table.stored_dtype
    return Contents(model, params, stored_dtype=table.stored_dtype if is_as_stored else "float32")
