"""instant-ngp's snapshots, whose config lacks the values that the program derives."""

from __future__ import annotations

import itertools
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from tinyenc._encoding import Encoding, create
from tinyenc.checkpoint._contents import Contents
from tinyenc.checkpoint._errors import CheckpointError, config_from_file, parse
from tinyenc.checkpoint._levels import create_silently
from tinyenc.checkpoint._request import Request
from tinyenc.checkpoint.foreign import _matching
from tinyenc.checkpoint.foreign._other_paddings import OLD_PADDING, PADDING, n_weights, padded
from tinyenc.checkpoint.foreign._vector import Vector
from tinyenc.config import _factory
from tinyenc.config._diagnostics import ConfigError

_INPUTS_AND_OUTPUTS = {"nerf": (3, None), "sdf": (3, 1), "image": (2, 3), "volume": (3, 4)}
# The other modes take it from their data, which a snapshot does not hold.
_FINEST_RESOLUTION = {"nerf": 2048, "sdf": 2048}
_NETWORK_KEYS = ("otype", "n_neurons", "n_hidden_layers", "activation", "output_activation")


class _Dataset(BaseModel):
    aabb_scale: float = Field(default=1, ge=1, le=2**20)
    n_extra_learnable_dims: int = Field(default=0, ge=0, le=1024)


class _Nerf(BaseModel):
    aabb_scale: float | None = Field(default=None, ge=1, le=2**20)
    dataset: _Dataset = _Dataset()


class _State(BaseModel):
    version: Literal[1] = 1
    mode: Literal["nerf", "sdf", "image", "volume"] | None = None
    nerf: _Nerf | None = None


class _Snapshot(BaseModel):
    encoding: dict[str, Any]
    network: dict[str, Any] = {}
    dir_encoding: dict[str, Any] | None = None
    rgb_network: dict[str, Any] | None = None
    snapshot: _State


class _DensityOutputs(BaseModel):
    n_output_dims: int = Field(default=16, ge=1, le=2**20)


class _Derivable(BaseModel):
    """The keys that instant-ngp reads itself, with its defaults, which are not tiny-cuda-nn's."""

    otype: str = "OneBlob"
    log2_hashmap_size: float = Field(default=15, ge=0, le=31)
    base_resolution: float = Field(default=0, ge=0, le=2**31)
    per_level_scale: float = 0


def is_snapshot(document: Any) -> bool:
    return isinstance(document, dict) and {"snapshot", "encoding"} <= document.keys()


def load_snapshot(document: dict[str, Any], vector: Vector, request: Request) -> Contents:
    snapshot = parse(_Snapshot, document, "")
    state = snapshot.snapshot
    mode = state.mode or ("nerf" if state.nerf else None)
    n_inputs, n_outputs = _INPUTS_AND_OUTPUTS.get(mode or "", (request.n_input_dims, None))
    if n_inputs is None:
        raise CheckpointError("the snapshot is too old to give its mode; pass n_input_dims=")
    request.check("n_input_dims", n_inputs)
    request.check("n_output_dims", n_outputs)
    nerf = state.nerf or _Nerf()
    aabb_scale = nerf.aabb_scale or nerf.dataset.aabb_scale
    finest = _FINEST_RESOLUTION.get(mode or "", 0) * aabb_scale

    if request.encoding is None:
        with config_from_file():
            encoding = create_silently(n_inputs, _derived(snapshot.encoding, n_inputs, finest))
    else:
        config = request.encoding
        if isinstance(config, dict) and "otype" not in config:
            config = snapshot.encoding | config
        encoding = create(n_inputs, _derived(config, n_inputs, finest))
    with config_from_file():
        if mode == "nerf":
            starts = _nerf_weights(snapshot, encoding, nerf.dataset.n_extra_learnable_dims)
            return _matching.table_after(vector, encoding, starts, "the two networks")
        network = _network(snapshot.network, "network")
        contents = _matching.whole_module(
            vector, encoding, network, n_outputs or request.n_output_dims
        )
    sections: dict[str, Any] = {
        name: document[name] for name in ("loss", "optimizer") if name in document
    }
    return replace(contents, foreign_training=contents.foreign_training._replace(sections=sections))


def predates_modes(document: dict[str, Any]) -> bool:
    """Whether a snapshot is from before 2023."""
    return parse(_State, document["snapshot"], "snapshot").mode is None


def _network(config: dict[str, Any], path: str) -> dict[str, Any]:
    read = {key: config[key] for key in _NETWORK_KEYS if key in config}
    return _factory.canonicalize_network(read, path=path)


def _derived(config: Any, n_inputs: int, finest: float) -> dict[str, Any]:
    """The config that instant-ngp hands to tiny-cuda-nn."""
    given = parse(_Derivable, config, "encoding")
    derived = dict(config)
    if not any(kind in given.otype.lower() for kind in ("grid", "permuto")):
        return derived
    base = given.base_resolution or 2 ** (int(given.log2_hashmap_size) // n_inputs)
    if "grid" in given.otype.lower():
        derived["base_resolution"] = base
    if given.per_level_scale > 0:
        return derived
    derived.pop("per_level_scale", None)
    if not derived.keys().isdisjoint(("finest_resolution", "level_scales")):
        return derived
    n_levels = len(create_silently(n_inputs, derived | {"per_level_scale": 1}).levels)
    if n_levels == 1:
        return derived
    if not finest:
        raise CheckpointError(
            "the snapshot does not hold the finest resolution, which is half an image's longer "
            "side, a volume's longest side in voxels, or 2048 for an SDF; pass it in config= as "
            '{"finest_resolution": 512}, say'
        )
    log_ratio = np.float32(math.log(np.float32(finest) / np.float32(base)))
    growth = np.float32(math.exp(log_ratio / np.float32(n_levels - 1)))
    return derived | {"per_level_scale": float(growth)}


def _nerf_weights(snapshot: _Snapshot, encoding: Encoding, n_extra_dims: int) -> list[int]:
    """The sizes that the density and colour networks can have together, the likeliest first."""
    density = _network(snapshot.network, "network")
    colour = _network(snapshot.rgb_network or {}, "rgb_network")
    n_density_outputs = parse(_DensityOutputs, snapshot.network, "network").n_output_dims
    is_fused = density["otype"] == "FullyFusedMLP"
    n_features = padded(encoding.n_output_dims, PADDING if is_fused else OLD_PADDING)

    directions = [create_silently(3 + n_extra_dims, snapshot.dir_encoding or {})]
    # Nothing records whether the data set had light directions.
    with suppress(ConfigError):
        directions.append(create_silently(6 + n_extra_dims, snapshot.dir_encoding or {}))
    if directions[0].n_params:
        raise CheckpointError("dir_encoding: expected an encoding without parameters")

    paddings = (PADDING, OLD_PADDING)
    sizes = []
    for direction, first, second in itertools.product(directions, paddings, paddings):
        n_between = padded(n_density_outputs, first)
        n_colour_inputs = n_between + padded(direction.n_output_dims, second)
        sizes.append(
            n_weights(density, n_features, n_between, padding=1)
            + n_weights(colour, n_colour_inputs, 3, second)
        )
    return sizes
