"""The config, the units, the steps and the batch size that suit some data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tinyenc._model import create_model
from tinyenc.config._factory import canonical_form
from tinyenc.fitting._data import Data
from tinyenc.fitting._units import Config, Scaling

BASE_RESOLUTION = 8
# A grid's cost doubles with each input.
MAX_GRID_INPUTS = 4
WITHOUT_TABLES = {"otype": "Frequency", "n_frequencies": 2}
# The default model may have this many parameters, however little data there is.
PARAMS_FLOOR = 1 << 15
MIN_STEPS, MAX_STEPS = 256, 30_000
# A model that is small for its data gains several dB from more steps, even of smaller batches.
MIN_STEPS_OF_SMALL_MODELS = 2000
# How often each point is seen, on average. Scattered points have no grid that matches them.
PASSES = {"image": 32, "volume": 32, "points": 64, "mesh": 16}
MESH_BATCH_SIZE, MESH_RESOLUTION = 1 << 14, 512
# Past this ratio of the largest value to the median, an L2 loss sees only the highlights.
MAX_LINEAR_RANGE = 256
# Adding a constant to the targets changes what any other loss means.
_LOSSES_OF_DIFFERENCES = ("L2", "L1", "Huber", "LogL1")
_KEYS_OF_GROWTH = ("per_level_scale", "finest_resolution", "level_scales")


def default_batch_size(data: Data, has_max_size: bool) -> int:
    if data.kind == "mesh":
        return min(data.n_points, MESH_BATCH_SIZE)
    share = data.n_points // (64 if has_max_size else 16)
    return min(data.n_points, max(1 << 13, min(1 << 18, share)))


def default_steps(data: Data, batch_size: int, has_max_size: bool) -> int:
    fewest = MIN_STEPS_OF_SMALL_MODELS if has_max_size else MIN_STEPS
    return min(MAX_STEPS, max(fewest, PASSES[data.kind] * data.n_points // batch_size))


def default_sections(data: Data) -> Config:
    """The encoding and the network, where a file may have any size."""
    if data.n_inputs > MAX_GRID_INPUTS:
        return {"encoding": WITHOUT_TABLES, "network": network(64, 3)}
    finest = finest_resolution(data)
    grid = {
        "otype": "HashGrid",
        "n_levels": 4 if finest <= 64 else 8,
        "n_features_per_level": 4,
        "base_resolution": BASE_RESOLUTION // 2 if finest <= 64 else 2 * BASE_RESOLUTION,
        "finest_resolution": finest,
    }
    sections = {"encoding": grid, "network": network(64, 1)}
    largest = min(20, max(12, math.ceil(math.log2(data.n_points)) - 1))
    for log2_rows in range(largest, 7, -1):
        grid["log2_hashmap_size"] = log2_rows
        model = create_model(data.n_inputs, data.n_outputs, sections)
        if model.n_params <= max(PARAMS_FLOOR, data.values.size):
            break
    return sections


def network(n_neurons: int, n_hidden_layers: int) -> Config:
    return {"otype": "FullyFusedMLP", "n_neurons": n_neurons, "n_hidden_layers": n_hidden_layers}


def config_for(data: Data, n_steps: int, sections: Config, given: Config) -> Config:
    """A whole config with these default sections, each replaced by the one that was given."""
    # A rate that suits the tables would switch off many of the network's few neurons.
    rates = {"learning_rate": 0.005, "non_matrix_learning_rate_factor": 10}
    adam = {"otype": "Adam", **rates, "beta1": 0.8, "beta2": 0.99, "epsilon": 1e-15}
    decay = {
        "otype": "ExponentialDecay",
        "decay_start": n_steps * 3 // 4,
        "decay_interval": max(1, n_steps // 20),
        "decay_base": 0.6,
        "decay_end": n_steps,
    }
    if data.kind == "mesh":
        # An L1 loss's gradient does not shrink, so its rate must end lower.
        decay |= {"decay_start": n_steps // 2, "decay_base": 0.65}
        # Few samples reach a fine cell off the surface, so large steps would leave specks there.
        adam["non_matrix_learning_rate_factor"] = 0.3
    # An L2 loss would spend the model on the large errors far from a surface.
    loss = "L1" if data.kind == "mesh" else "L2"
    config = {"loss": {"otype": loss}, "optimizer": decay | {"nested": adam}}
    config |= sections | given
    if isinstance(given.get("encoding"), dict):
        config["encoding"] = _completed(given["encoding"], sections["encoding"], data)
    return config


def input_scaling(data: Data) -> Scaling:
    if data.points is not None:
        return Scaling.between(*data.box)
    sides = np.array(data.shape[::-1] if data.kind == "image" else data.shape)
    return Scaling.between(np.full(len(sides), -0.5), sides - 0.5)


def output_scaling(data: Data, loss: str, may_be_logarithmic: bool) -> Scaling:
    """What takes the values to a range of about 1."""
    low, high = data.range
    if may_be_logarithmic and data.kind != "mesh" and (scaling := _logarithmic(data)):
        return scaling
    if loss in _LOSSES_OF_DIFFERENCES:
        return Scaling.between(low, high)
    return Scaling.between(np.zeros_like(low), np.maximum(-low, high))


def _logarithmic(data: Data) -> Scaling | None:
    """The scaling for a wide dynamic range, such as that of a sky with the sun in it."""
    low, high = data.range
    if data.values.dtype.kind != "f" or (high <= 0).any() or (high > 2**20 * (high - low)).all():
        return None
    indices = np.random.default_rng(0).integers(data.n_points, size=1 << 14)
    dark, median = np.percentile(data.take(indices)[1].astype(float), [1, 50], axis=0)
    # The shift keeps zeros, and the slightly negative values that filters leave, above 0.
    shift = np.max([dark, median / 64, -2 * low, high * 1e-12], axis=0)
    if not ((median > 0) & (high > MAX_LINEAR_RANGE * (median + shift))).any():
        return None
    return Scaling(-shift, np.maximum(median, 0) + shift, is_logarithmic=True)


def finest_resolution(data: Data, cells_per_pixel: float = 2) -> int:
    if data.kind == "mesh":
        return MESH_RESOLUTION
    if data.kind == "points":
        # Cells much smaller than the gaps between the points would only memorise them.
        finest: int = round(data.n_points ** (1 / data.n_inputs) / 2)
    else:
        # Pixels lie between the vertices, so a level as fine as the data would still blur it.
        finest = round(cells_per_pixel * max(data.shape))
    return min(max(finest, BASE_RESOLUTION), 1 << 20)


def _completed(given: Config, default: Config, data: Data) -> Config:
    """A section with no type changes the default. A grid with no growth ends at the data's size."""
    if "otype" not in given:
        given = {key: default[key] for key in default if key not in _KEYS_OF_GROWTH} | given
    if any(key in given for key in _KEYS_OF_GROWTH):
        return given
    grid: Any = canonical_form("encoding", given, silently=True)
    if grid["otype"] != "Grid" or grid["type"] != "Hash" or grid["n_levels"] < 2:
        return given
    finest = max(finest_resolution(data), int(np.max(grid["base_resolution"])))
    return given | {"finest_resolution": finest}
