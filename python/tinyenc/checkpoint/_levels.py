"""Where one config can mean two tables: the rounding of level scales, and the old indexing."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from tinyenc._model import Encoding
from tinyenc._results import Level
from tinyenc.config._diagnostics import ConfigError, warn
from tinyenc.config._factory import build_silently

MAX_BORDERLINE_LEVELS = 16
"""Every subset of them is tried. Real configs have a handful."""


def create_silently(n_input_dims: int, config: Mapping[str, Any], alignment: int = 1) -> Encoding:
    """For a config that has had its warnings, or that a file holds and its user cannot change."""
    return Encoding(build_silently(n_input_dims, config, alignment=alignment))


def _rebuilt(encoding: Encoding, config: Mapping[str, Any], alignment: int = 0) -> Encoding:
    rebuilt = create_silently(encoding.n_input_dims, config, alignment or encoding.alignment)
    return rebuilt.with_max_level(encoding.max_level)


def realigned(encoding: Encoding, alignment: int) -> Encoding:
    return _rebuilt(encoding, encoding.hyperparams(), alignment)


def grids(config: dict[str, Any]) -> Iterator[tuple[dict[str, Any], range]]:
    """Each Grid inside a canonical config, with its place in `Encoding.levels`."""
    first = 0
    for table in _tables(config):
        if table["otype"] == "Grid":
            yield table, range(first, first + table["n_levels"])
        first += table["n_levels"]


def _tables(config: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if config["otype"] in ("Grid", "Permuto"):
        yield config
    for part in [config["base"]] if "base" in config else config.get("nested", []):
        yield from _tables(part)


def _with_scales(encoding: Encoding, scales: Mapping[int, float]) -> Encoding:
    """Gives `level_scales` to each Grid that has a level in `scales`."""
    config, levels = encoding.hyperparams(), encoding.levels
    for grid, indices in grids(config):
        if not scales.keys().isdisjoint(indices):
            grid["level_scales"] = [scales.get(i, levels[i].scale) for i in indices]
    return _rebuilt(encoding, config)


def _numbered(indices: Collection[int]) -> str:
    return f"level{'s' * (len(indices) > 1)} {', '.join(map(str, indices))}"


def _other_rounding(scale: float, level: int) -> float | None:
    """The nearest scale that has the other resolution, if another machine could compute that."""
    whole = round(scale)
    # An error of one step in per_level_scale is `level` steps here. Level 0 is always exact.
    if level == 0 or abs(scale - whole) > (scale + 1) * 4 * (level + 1) * 2**-23:
        return None
    above = np.nextafter(np.float32(whole), np.float32(np.inf))
    return float(whole if scale > whole else above)


def _borderline_levels(encoding: Encoding) -> Iterator[tuple[int, float, int]]:
    """Each level whose other rounding changes its size: its index, that scale, and the change."""
    levels = encoding.levels
    for grid, indices in grids(encoding.hyperparams()):
        if "level_scales" in grid:
            continue
        for i in indices:
            if (scale := _other_rounding(levels[i].scale, i - indices.start)) is None:
                continue
            alone = {**grid, "n_levels": 1, "level_scales": [scale]}
            try:
                n_params = create_silently(levels[i].n_input_dims, alone).n_params
            except ConfigError:
                continue
            if change := n_params - levels[i].rows * levels[i].n_features:
                yield i, scale, change


def roundings_that_fit(encoding: Encoding, sizes: Collection[int]) -> list[dict[int, float]]:
    """The choices of other scales that give one of `sizes`; two are enough to know of several."""
    borderline = list(itertools.islice(_borderline_levels(encoding), MAX_BORDERLINE_LEVELS + 1))
    if len(borderline) > MAX_BORDERLINE_LEVELS:
        return []
    changes = {size - encoding.n_params for size in sizes}
    choices = (
        {i: scale for i, scale, _ in subset}
        for count in range(1, len(borderline) + 1)
        for subset in itertools.combinations(borderline, count)
        if sum(change for _, _, change in subset) in changes
    )
    return list(itertools.islice(choices, 2))


def with_rounding(encoding: Encoding, scales: Mapping[int, float]) -> Encoding:
    rounded = _with_scales(encoding, scales)
    levels = rounded.levels
    warn(
        f"the file's table has {rounded.n_params:,} values, not the config's "
        f"{encoding.n_params:,}: the machine that wrote it rounded {_numbered(scales)} the other "
        f"way, to the resolution {', '.join(str(levels[i].resolution) for i in scales)}; that is "
        "used, through level_scales"
    )
    return rounded


def explain_other_size(encoding: Encoding, size: int) -> str | None:
    """The cause and the remedy, if another rounding of the levels gives the table this size."""
    choices = roundings_that_fit(encoding, [size])
    if not choices:
        return None
    rounded = _with_scales(encoding, choices[0])
    resolutions = ", ".join(str(rounded.levels[i].resolution) for i in choices[0])
    settings = [
        f'"level_scales": {grid["level_scales"]}'
        + f" to the Grid that has {_numbered(indices)}" * (len(indices) < len(encoding.levels))
        for grid, indices in grids(rounded.hyperparams())
        if not choices[0].keys().isdisjoint(indices)
    ]
    doubt = " Another choice of levels fits too, so check the outputs." * (len(choices) > 1)
    return (
        "Where a level's scale is almost an integer, machines round it differently. The size fits "
        f"if the one that saved this rounded {_numbered(choices[0])} the other way, to the "
        f"resolution {resolutions}.{doubt} To load it, add to the encoding's config "
        f"{' and '.join(settings)}"
    )


def _old_indexing_differs(grid_type: str, level: Level) -> bool:
    assert level.resolution is not None
    old_strides, span = [], 1
    for _ in range(level.n_input_dims):
        old_strides.append(span if span <= level.rows else 0)
        if span <= level.rows:
            span = span * level.resolution % 2**32
    if grid_type == "Hash":
        return level.hashed and span <= level.rows
    overflows = level.resolution**level.n_input_dims >= 2**32
    strides = [0 if overflows else level.resolution**k for k in range(level.n_input_dims)]
    return any((new - old) % level.rows for new, old in zip(strides, old_strides, strict=True))


def with_indexing_of_its_age(encoding: Encoding, known_old: bool) -> Encoding:
    """Indexes as tiny-cuda-nn did before 2.0 if the file is that old, and warns if it may be."""
    config, levels = encoding.hyperparams(), encoding.levels
    affected = []
    for grid, indices in grids(config):
        if differing := [i for i in indices if _old_indexing_differs(grid["type"], levels[i])]:
            affected += differing
            grid["legacy_indexing"] = True
    if not affected:
        return encoding
    difference = f"tiny-cuda-nn before 2.0 (June 2025) indexed {_numbered(affected)} differently"
    if known_old:
        warn(f"{difference}, and the file is that old, so legacy_indexing is set")
        return _rebuilt(encoding, config)
    warn(
        f"{difference}, and the file cannot tell its age: set legacy_indexing in the config, to "
        "true if it is that old and to false if not"
    )
    return encoding
