"""The config, the steps and the batch size that suit some data."""

from __future__ import annotations

import math
from typing import Any

from tinyenc.fitting._data import Data

BASE_RESOLUTION = 8
# A grid's cost doubles with each input.
MAX_GRID_INPUTS = 4
MIN_STEPS, MAX_STEPS = 256, 30_000
# How often each point is seen, on average. Scattered points have no grid that matches them.
PASSES = {"image": 16, "volume": 16, "points": 64}


def default_batch_size(data: Data) -> int:
    return min(data.n_points, max(1 << 13, min(1 << 18, data.n_points // 16)))


def default_steps(data: Data, batch_size: int) -> int:
    return min(MAX_STEPS, max(MIN_STEPS, PASSES[data.kind] * data.n_points // batch_size))


def default_config(data: Data, n_steps: int) -> dict[str, Any]:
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
    n_layers = 1 if data.n_inputs <= MAX_GRID_INPUTS else 3
    return {
        "loss": {"otype": "L2"},
        "optimizer": decay | {"nested": adam},
        "encoding": _encoding(data),
        "network": {"otype": "FullyFusedMLP", "n_neurons": 64, "n_hidden_layers": n_layers},
    }


def _encoding(data: Data) -> dict[str, Any]:
    if data.n_inputs > MAX_GRID_INPUTS:
        return {"otype": "Frequency", "n_frequencies": 2}
    if data.kind == "points":
        # Cells much smaller than the gaps between the points would only memorise them.
        finest = round(data.n_points ** (1 / data.n_inputs) / 2)
    else:
        # Pixels lie between the vertices, so a level as fine as the data would still blur it.
        finest = 2 * max(data.shape)
    finest = min(max(finest, BASE_RESOLUTION), 1 << 20)
    n_levels = 4 if finest <= 64 else 8
    return {
        "otype": "HashGrid",
        "n_levels": n_levels,
        "n_features_per_level": 4,
        "log2_hashmap_size": min(20, max(12, math.ceil(math.log2(data.n_points)) - 1)),
        "base_resolution": BASE_RESOLUTION // 2 if finest <= 64 else 2 * BASE_RESOLUTION,
        "finest_resolution": finest,
    }
