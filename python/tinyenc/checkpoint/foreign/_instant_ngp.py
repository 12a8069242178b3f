"""instant-ngp's snapshots, whose config lacks the values that the program derives."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from tinyenc._model import create, create_silently
from tinyenc.checkpoint._contents import Contents
from tinyenc.checkpoint._errors import CheckpointError, config_from_file, parse
from tinyenc.checkpoint._levels import with_indexing_of_its_age
from tinyenc.checkpoint._request import Request
from tinyenc.checkpoint.foreign import _matching, _ngp_nerf, _trainer_file
from tinyenc.checkpoint.foreign._vector import Vector
from tinyenc.config import _factory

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

    @property
    def inferred_mode(self) -> str | None:
        return self.mode or ("nerf" if self.nerf else None)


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
    finest_resolution: float | None = Field(default=None, ge=1, le=2**31)
    """Ours, for the value that instant-ngp takes from its data. It need not be an integer."""


def is_snapshot(document: Any) -> bool:
    return isinstance(document, dict) and {"snapshot", "encoding"} <= document.keys()


def find_vector(document: dict[str, Any], key: str | None) -> Vector:
    state = parse(_State, document["snapshot"], "snapshot")
    if state.inferred_mode == "nerf" and key not in (None, "snapshot", *_ngp_nerf.KEYS):
        raise CheckpointError(
            f'a NeRF has no model named {key!r}; choose with key= "density" or "colour"'
        )
    vector = _trainer_file.find_vector(document, None if state.inferred_mode == "nerf" else key)
    # Snapshots have had a mode since the end of 2022.
    return vector._replace(known_old=vector.known_old or state.mode is None)


def load_snapshot(document: dict[str, Any], vector: Vector, request: Request) -> Contents:
    snapshot = parse(_Snapshot, document, "")
    state = snapshot.snapshot
    mode = state.inferred_mode
    n_inputs, n_outputs = _INPUTS_AND_OUTPUTS.get(mode or "", (request.n_input_dims, None))
    if n_inputs is None:
        raise CheckpointError("the snapshot is too old to give its mode; pass n_input_dims=")
    if request.key not in _ngp_nerf.COLOUR_KEYS:
        request.check("n_input_dims", n_inputs)
    request.check("n_output_dims", n_outputs)
    nerf = state.nerf or _Nerf()
    aabb_scale = nerf.aabb_scale or nerf.dataset.aabb_scale
    finest = _FINEST_RESOLUTION.get(mode or "", 0) * aabb_scale

    if request.encoding is None:
        with config_from_file():
            config = _derived(snapshot.encoding, n_inputs, finest)
            encoding = create_silently(n_inputs, config)
    else:
        config = request.encoding
        if isinstance(config, dict) and "otype" not in config:
            config = snapshot.encoding | config
        config = _derived(config, n_inputs, finest)
        encoding = create(n_inputs, config)
    if request.key not in _ngp_nerf.COLOUR_KEYS:
        encoding = with_indexing_of_its_age(encoding, config, vector.known_old)
    with config_from_file():
        network = _network(snapshot.network, "network")
        if mode == "nerf":
            configs = _ngp_nerf.Nerf(
                density=network,
                n_density_outputs=parse(_DensityOutputs, snapshot.network, "network").n_output_dims,
                directions=snapshot.dir_encoding or {},
                n_extra_dims=nerf.dataset.n_extra_learnable_dims,
                colour=_network(snapshot.rgb_network or {}, "rgb_network"),
            )
            return _ngp_nerf.load_nerf(configs, encoding, vector, request)
        contents = _matching.whole_module(
            vector, encoding, network, n_outputs or request.n_output_dims, request.padding
        )
    sections: dict[str, Any] = {
        name: document[name] for name in ("loss", "optimizer") if name in document
    }
    return replace(contents, foreign_training=contents.foreign_training._replace(sections=sections))


def _network(config: dict[str, Any], path: str) -> dict[str, Any]:
    read = {key: config[key] for key in _NETWORK_KEYS if key in config}
    return _factory.canonical_form("network", read, path=path)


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
    if "level_scales" in derived:
        return derived
    derived.pop("finest_resolution", None)
    finest = given.finest_resolution or finest
    n_levels = len(create_silently(n_inputs, derived | {"per_level_scale": 1}).levels)
    if n_levels == 1:
        return derived
    if not finest:
        raise CheckpointError(
            "the snapshot does not hold the finest resolution, which is half an image's longer "
            "side without rounding, a volume's longest side in voxels, or 2048 for an SDF; pass it "
            'in config=, as {"finest_resolution": 512.5} for 1,025 pixels'
        )
    log_ratio = np.float32(math.log(np.float32(finest) / np.float32(base)))
    growth = np.float32(math.exp(log_ratio / np.float32(n_levels - 1)))
    return derived | {"per_level_scale": float(growth)}
