"""The two models of an instant-ngp NeRF, whose vector is both networks and then the table."""

from __future__ import annotations

import itertools
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tinyenc._model import Encoding, create_silently, with_network
from tinyenc.checkpoint._contents import Contents
from tinyenc.checkpoint._errors import CheckpointError
from tinyenc.checkpoint._request import Request
from tinyenc.checkpoint.foreign import _matching
from tinyenc.checkpoint.foreign._other_paddings import OLD_PADDING, PADDING, n_weights, padded
from tinyenc.checkpoint.foreign._vector import Vector
from tinyenc.config._diagnostics import ConfigError, warn

COLOUR_KEYS = ("colour", "color", "rgb_network")
KEYS = ("density", "network", *COLOUR_KEYS)


class Nerf(NamedTuple):
    """The snapshot's configs. Those of the networks are canonical."""

    density: dict[str, Any]
    n_density_outputs: int
    directions: dict[str, Any]
    n_extra_dims: int
    colour: dict[str, Any]

    @property
    def feature_padding(self) -> int:
        return PADDING if self.density["otype"] == "FullyFusedMLP" else OLD_PADDING


class _Layout(NamedTuple):
    """What a snapshot does not record, and its size has to tell."""

    directions: Encoding
    n_between: int
    """The density network's outputs with their padding, all of which the colour network reads."""
    colour_padding: int
    n_density_weights: int
    n_weights: int


def load_nerf(nerf: Nerf, encoding: Encoding, vector: Vector, request: Request) -> Contents:
    layouts = _layouts(nerf, encoding)
    starts = [layout.n_weights for layout in layouts]
    table = _matching.table_after(vector, encoding, starts, "the two networks")
    fitting = [each for each in layouts if each.n_weights + len(table.params) == len(vector.values)]
    if request.key in COLOUR_KEYS:
        return _colour(nerf, fitting, vector, request)
    if not request.wants_network:
        return table
    density = _density(nerf, fitting[0], table, vector, request)
    if request.key in KEYS:
        return density
    remedy = 'choose with key= "density" or "colour"'
    warn(
        "this is the NeRF's density model, without its colour model and its occupancy grid; "
        + remedy
    )
    return replace(density, left_out=f"a NeRF has two models; {remedy}")


def _layouts(nerf: Nerf, encoding: Encoding) -> list[_Layout]:
    """Lists the layouts that a snapshot may have, with the likeliest first."""
    n_features = padded(encoding.n_output_dims, nerf.feature_padding)
    directions = [create_silently(3 + nerf.n_extra_dims, nerf.directions)]
    # Nothing records whether the data set had light directions.
    with suppress(ConfigError):
        directions.append(create_silently(6 + nerf.n_extra_dims, nerf.directions))
    if directions[0].n_params:
        raise CheckpointError("dir_encoding: expected an encoding without parameters")

    paddings = (PADDING, OLD_PADDING)
    layouts = []
    for direction, first, second in itertools.product(directions, paddings, paddings):
        n_between = padded(nerf.n_density_outputs, first)
        n_colour_inputs = n_between + padded(direction.n_output_dims, second)
        density = n_weights(nerf.density, n_features, n_between, padding=1)
        colour = n_weights(nerf.colour, n_colour_inputs, 3, second)
        layouts.append(_Layout(direction, n_between, second, density, density + colour))
    return layouts


def _density(
    nerf: Nerf, layout: _Layout, table: Contents, vector: Vector, request: Request
) -> Contents:
    n_outputs = request.n_output_dims or layout.n_between
    if padded(n_outputs, PADDING) != padded(layout.n_between, PADDING):
        request.check("n_output_dims", layout.n_between)
    if layout.n_between % PADDING and not vector.known_old:
        _matching.warn_of_old_padding()
    model = with_network(table.encoding, nerf.density, n_outputs)
    weights = _matching.float32(vector.values[: layout.n_density_weights])
    stored = np.concatenate([weights, table.params])
    params, _ = _matching.repadded(stored, model, nerf.feature_padding, layout.n_between)
    return Contents(model, params, stored_dtype=vector.dtype)


def _colour(nerf: Nerf, fitting: list[_Layout], vector: Vector, request: Request) -> Contents:
    """A model of the density model's outputs, then the direction and any extra inputs."""

    def n_inputs(layout: _Layout) -> int:
        return layout.n_between + layout.directions.n_input_dims

    layout = next((each for each in fitting if n_inputs(each) == request.n_input_dims), fitting[0])
    request.check("n_input_dims", n_inputs(layout))
    request.check("n_output_dims", 3)
    if layout.n_between % layout.colour_padding:
        raise CheckpointError("the colour network has inputs that instant-ngp leaves undefined")
    if layout.colour_padding != PADDING and not vector.known_old:
        _matching.warn_of_old_padding()
    alike = (each for each in fitting if each.colour_padding == layout.colour_padding)
    counts = list(dict.fromkeys(map(n_inputs, alike)))
    if request.n_input_dims is None and len(counts) > 1:
        raise CheckpointError(
            "the snapshot does not record light directions, which are 3 more inputs, and its size "
            f"fits a colour model with {' or '.join(map(str, counts))} inputs; choose with "
            "n_input_dims="
        )
    parts = [
        {"otype": "Identity", "n_dims_to_encode": layout.n_between},
        layout.directions.hyperparams() | {"n_dims_to_encode": layout.directions.n_input_dims},
    ]
    encoding = create_silently(n_inputs(layout), {"otype": "Composite", "nested": parts})
    model = with_network(encoding, nerf.colour, 3)
    stored = _matching.float32(vector.values[layout.n_density_weights : layout.n_weights])
    params, _ = _matching.repadded(stored, model, layout.colour_padding, layout.colour_padding)
    return Contents(model, params, stored_dtype=vector.dtype)
