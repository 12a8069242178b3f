"""The config, the steps and the batch size that suit some data."""

from __future__ import annotations

import math
from typing import Any

from tinyenc.fitting._data import Data

BASE_RESOLUTION = 8
MIN_STEPS, MAX_STEPS = 300, 30_000
# How often each point is seen, on average. Scattered points have no grid that matches them.
PASSES = {"image": 16, "volume": 16, "points": 64}


def default_batch_size(data: Data) -> int:
    return min(data.n_points, max(1 << 13, min(1 << 18, data.n_points // 32)))


def default_steps(data: Data, batch_size: int) -> int:
    return min(MAX_STEPS, max(MIN_STEPS, PASSES[data.kind] * data.n_points // batch_size))


def default_config(data: Data, n_steps: int) -> dict[str, Any]:
    adam = {"otype": "Adam", "learning_rate": 0.02, "beta2": 0.99, "epsilon": 1e-15}
    decay = {
        "otype": "ExponentialDecay",
        "decay_start": n_steps // 2,
        "decay_interval": max(1, n_steps // 20),
        "decay_base": 0.7,
        "decay_end": n_steps,
    }
    return {
        "loss": {"otype": "L2"},
        "optimizer": decay | {"nested": adam},
        "encoding": _encoding(data),
        "network": {"otype": "FullyFusedMLP", "n_neurons": 32, "n_hidden_layers": 2},
    }


def _encoding(data: Data) -> dict[str, Any]:
    if data.n_inputs > 4:  # A grid's cost doubles with each input.
        return {"otype": "Frequency", "n_frequencies": 2}
    if data.kind == "points":
        # Cells much smaller than the gaps between the points would only memorise them.
        finest = round(data.n_points ** (1 / data.n_inputs) / 2)
    else:
        finest = max(data.shape)
    finest = min(max(finest, BASE_RESOLUTION), 1 << 20)
    n_levels = 4 if finest <= 64 else 8
    return {
        "otype": "HashGrid",
        "n_levels": n_levels,
        "n_features_per_level": 4,
        "log2_hashmap_size": min(22, max(12, math.ceil(math.log2(data.n_points)) - 1)),
        "base_resolution": BASE_RESOLUTION // 2 if finest <= 64 else 2 * BASE_RESOLUTION,
        "finest_resolution": finest,
    }
