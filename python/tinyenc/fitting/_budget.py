"""Picks the model that fits some data best in a file of a given size.

The rule comes from fits of photographs, scans and meshes. For the same bytes, many levels of one
feature beat fewer levels of more features, and a network of two hidden layers repays its share.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tinyenc import _core
from tinyenc._model import AnyModel
from tinyenc.fitting import _defaults
from tinyenc.fitting._data import Data
from tinyenc.fitting._units import Config

MIN_LOG2_ROWS, MAX_LOG2_ROWS = 3, 22
# The network and the header may take this share of a file, and the tables get the rest.
NETWORK_SHARE = 0.25
# A grid for an image or a volume gains nothing from being much finer than the data.
FINEST_OF_SIDE = 1.2


class _Tier(NamedTuple):
    n_neurons: int
    n_hidden_layers: int
    fewest_levels: int


_TIERS = [_Tier(16, 1, 4), _Tier(16, 2, 8), _Tier(32, 2, 12), _Tier(64, 2, 12)]
# The width and the depth of each network for data that has too many inputs for a grid.
_NETWORKS_ALONE = [(16, 1), (16, 2), (16, 3), (32, 2), (32, 3), (48, 3), (64, 3), (96, 3), (128, 3)]


def best_sections(data: Data, max_size: int, size_of: Callable[[Config], int]) -> Config:
    """The default encoding and network for a size. If nothing fits, they are the smallest."""

    def largest(choices: Any, sections_of: Callable[[Any], Config], limit: float = max_size) -> Any:
        n_fitting = bisect_right(choices, limit, key=lambda each: size_of(sections_of(each)))
        return choices[max(0, n_fitting - 1)]

    if data.n_inputs > _defaults.MAX_GRID_INPUTS:
        return _without_tables(largest(_NETWORKS_ALONE, _without_tables))

    finest = _defaults.finest_resolution(data, FINEST_OF_SIDE)
    coarsest = min(finest // 2, 16 if data.n_inputs < 3 else 8)

    def sections(tier: _Tier, log2_rows: int, n_levels: int = 0, base: int = coarsest) -> Config:
        grid = {
            "otype": "HashGrid",
            "n_levels": n_levels or tier.fewest_levels,
            "n_features_per_level": 1 if data.n_outputs <= 4 else 2 if data.n_outputs <= 8 else 4,
            "base_resolution": base,
            "finest_resolution": finest,
            "log2_hashmap_size": log2_rows,
        }
        network = _defaults.network(tier.n_neurons, tier.n_hidden_layers)
        return {"encoding": grid, "network": network}

    # Each choice spends what the one before it has left, in smaller steps.
    tier = largest(_TIERS, lambda each: sections(each, MIN_LOG2_ROWS), NETWORK_SHARE * max_size)
    most_rows = min(MAX_LOG2_ROWS, max(12, math.ceil(math.log2(data.n_points))))
    rows = largest(range(MIN_LOG2_ROWS, most_rows + 1), lambda each: sections(tier, each))
    counts = range(tier.fewest_levels, 2 * tier.fewest_levels + 1)
    n_levels = largest(counts, lambda each: sections(tier, rows, each))
    bases = range(coarsest, 3 * coarsest // 2 + 1)
    base = largest(bases, lambda each: sections(tier, rows, n_levels, each))
    # A config may have an encoding of its own, which leaves the network any share.
    tier = largest(_TIERS[_TIERS.index(tier) :], lambda each: sections(each, rows, n_levels, base))
    return sections(tier, rows, n_levels, base)


def _without_tables(shape: tuple[int, int]) -> Config:
    return {"encoding": _defaults.WITHOUT_TABLES, "network": _defaults.network(*shape)}


def with_rounded_tables(model: AnyModel, params: NDArray[Any]) -> NDArray[Any]:
    """The parameters that a file with tables in 8 bits gives back."""
    rounded = np.array(params, np.float32)
    for level in model.levels:
        _core.round_in_place(rounded[level.offset :].ctypes.data, level.rows * level.n_features)
    return rounded
