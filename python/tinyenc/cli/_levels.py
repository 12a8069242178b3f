"""Shows an encoding and its levels, as text or as a picture."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tinyenc._model import Encoding
from tinyenc._results import Level
from tinyenc.cli._common import format_bytes, print_facts, print_table
from tinyenc.fitting._figures import new_figure, write_figure

_COLOURS = {"dense": "#0072b2", "hashed": "#e69f00", "tiled": "#009e73"}


def print_encoding(encoding: Encoding, **more_columns: Sequence[str]) -> None:
    n_params = encoding.n_params
    print_facts(
        {
            "inputs": encoding.n_input_dims,
            "outputs": encoding.n_output_dims,
            "parameters": f"{n_params:,}",
            "inference": f"{format_bytes(4 * n_params)} in float32, "
            f"{format_bytes(2 * n_params)} in float16",
            "training": f"{format_bytes(16 * n_params)} with Adam "
            "(float32 parameters, gradients and two moments)",
        }
    )
    if levels := encoding.levels:
        print()
        print_table(
            {
                "level": [str(i) for i in range(len(levels))],
                "scale": [f"{level.scale:,.2f}" for level in levels],
                "resolution": [_resolution(level) for level in levels],
                "rows": [f"{level.rows:,}" for level in levels],
                "offset": [f"{level.offset:,}" for level in levels],
                "storage": [_storage(level) for level in levels],
                "cells per row": [_cells_per_row(level) for level in levels],
            }
            | more_columns
        )


def plot_levels(levels: Sequence[Level], path: str) -> None:
    """Draws each level's rows as a bar, below the cells that share them."""
    if not levels:
        raise ValueError("--plot: expected an encoding with levels, such as Grid or Permuto")
    figure = new_figure(path, figsize=(8, 4.5), dpi=150)
    axes = figure.subplots()
    for storage, colour in _COLOURS.items():
        if rows := {i: x.rows for i, x in enumerate(levels) if _storage(x) == storage}:
            axes.bar(list(rows), list(rows.values()), color=colour, label=f"rows, {storage}")
    if cells := {i: count for i, level in enumerate(levels) if (count := _cells(level))}:
        axes.plot(list(cells), list(cells.values()), "o", color="black", label="cells")
    n_params = sum(level.rows * level.n_features for level in levels)
    axes.set(xlabel="level", ylabel="count", yscale="log", title=f"{n_params:,} parameters")
    axes.set(xlim=(-0.8, len(levels) - 0.2), ylim=(1, None))
    axes.locator_params("x", integer=True, min_n_ticks=1)
    figure.legend(loc="outside right upper", frameon=False)
    write_figure(path, figure)


def _resolution(level: Level) -> str:
    if isinstance(level.resolution, tuple):
        return " x ".join(f"{size:,}" for size in level.resolution)
    return "-" if level.resolution is None else f"{level.resolution:,}"


def _cells(level: Level) -> float | None:
    """The vertices of a level; None for a lattice, which has no bounds."""
    if isinstance(level.resolution, tuple):
        return math.prod(map(float, level.resolution))
    return None if level.resolution is None else float(level.resolution) ** level.n_input_dims


def _storage(level: Level) -> str:
    if level.hashed:
        return "hashed"
    return "tiled" if (_cells(level) or 0) > level.rows else "dense"


def _cells_per_row(level: Level) -> str:
    cells = _cells(level)
    if cells is None:
        return "-"
    ratio = cells / level.rows
    return f"{ratio:,.2f}" if ratio < 1e9 else f"{ratio:.2e}"
