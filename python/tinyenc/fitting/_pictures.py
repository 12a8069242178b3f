"""Evaluates a fit on all its data, and draws it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tinyenc._atomic import replacing
from tinyenc.fitting._data import Data, chunks, grid_coordinates
from tinyenc.fitting._images import image_format, write_image
from tinyenc.fitting._record import Record

# From points to values, both in the data's units.
Predict: TypeAlias = Callable[[NDArray[Any]], NDArray[Any]]

MAX_PLOTTED_POINTS = 5000


def on_grid(predict: Predict, record: Record) -> Iterator[NDArray[Any]]:
    """The values at every pixel or voxel, in order and in chunks."""
    for indices in chunks(math.prod(record.shape)):
        yield predict(grid_coordinates(record.kind, record.shape, indices))


def compare(
    predict: Predict, data: Data, indices: NDArray[np.intp]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The targets at some points, and the fit there."""
    points, targets = data.take(indices)
    return targets, predict(points)


def relative_squared_error(predict: Predict, data: Data) -> float:
    """The mean over all values, in units of the peak. An image's fit is first clipped."""
    black, white = data.black_and_white
    low, high = data.range
    peak = (
        white - black if data.kind == "image" else np.where(high > low, high - low, white - black)
    )
    total = 0.0
    for indices in chunks(data.n_points):
        targets, fit = compare(predict, data, indices)
        fit = fit.clip(black, white) if data.kind == "image" else fit
        total += float(np.square((fit - targets) / peak).sum())
    return total / data.values.size


def to_bytes(values: NDArray[Any], record: Record) -> NDArray[np.uint8]:
    shown = (np.nan_to_num(values) - record.black) * (255 / (record.white - record.black))
    rounded: NDArray[np.uint8] = shown.clip(0, 255).round().astype(np.uint8)
    return rounded


def check_comparison(path: str, data: Data) -> None:
    """Fails if `write_comparison` could not write the format that `path` names."""
    (new_figure if data.kind == "points" else image_format)(path)


def write_comparison(path: str, predict: Predict, data: Data, record: Record) -> None:
    """The original beside its fit: an image, or a volume's middle slice. Points get a plot."""
    if data.kind == "points":
        indices = np.arange(0, data.n_points, -(-data.n_points // MAX_PLOTTED_POINTS))
        targets, fit = compare(predict, data, indices)
        figure = new_figure(path)
        figure.add_subplot(xlabel="target", ylabel="fit").plot(targets, fit, ".", markersize=2)
        return _write_figure(path, figure)
    height, width = data.shape[-2:]
    first = data.shape[0] // 2 * height * width if data.kind == "volume" else 0
    pairs = [
        to_bytes(np.stack(compare(predict, data, first + indices)), record)
        for indices in chunks(height * width)
    ]
    write_image(path, np.hstack(list(np.concatenate(pairs, 1).reshape(2, height, width, -1))))


def write_loss_plot(path: str, record: Record) -> None:
    figure = new_figure(path)
    steps, losses = np.reshape(record.losses, (-1, 2)).T
    scale = "log" if (losses > 0).all() else "linear"
    figure.add_subplot(xlabel="step", ylabel="loss", yscale=scale).plot(steps, losses)
    _write_figure(path, figure)


def new_figure(path: str) -> Any:
    """Fails if a figure could not be written in the format that `path` names."""
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ImportError("plots need Matplotlib: pip install matplotlib") from error
    figure = Figure(layout="constrained")
    if _suffix(path) not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"{path}: expected a name that ends in a plot's format, such as .png")
    return figure


def _suffix(path: str) -> str:
    return Path(path).suffix.lower().removeprefix(".")


def _write_figure(path: str, figure: Any) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, format=_suffix(path))
