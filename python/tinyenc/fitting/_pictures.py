"""Draws a fit beside its data, and its loss."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tinyenc.fitting._data import Data, chunks
from tinyenc.fitting._figures import new_figure, write_figure
from tinyenc.fitting._images import check_image, write_image
from tinyenc.fitting._record import Record

# From points to values, both in the data's units.
Predict: TypeAlias = Callable[[NDArray[Any]], NDArray[Any]]

MAX_PLOTTED_POINTS = 5000
# A picture of a wide dynamic range shows this ratio between its brightest and darkest shades.
SHOWN_CONTRAST = 2**16


def to_shades(values: NDArray[Any], record: Record) -> NDArray[Any]:
    """Takes the data's values to the range from 0 to 1 that a picture shows."""
    linear = np.interp(np.nan_to_num(values), [record.black, record.white], [0, 1])
    shades: NDArray[Any] = (
        np.log1p(SHOWN_CONTRAST * linear) / np.log1p(SHOWN_CONTRAST)
        if record.is_logarithmic
        else linear
    )
    return shades


def check_comparison(path: str, data: Data) -> None:
    """Fails if `write_comparison` could not write the format that `path` names."""
    if data.points is not None:
        new_figure(path)
    else:
        check_image(path, _n_shown_channels(data))


def _n_shown_channels(data: Data) -> int:
    """The first three are shown as colours. Of fewer, the first is shown in grey."""
    return 3 if data.n_outputs >= 3 else 1


def write_comparison(path: str, predict: Predict, data: Data, record: Record) -> None:
    """The original beside its fit: an image, or a volume's middle slice. Points get a plot."""
    if data.points is not None:
        indices = np.arange(0, data.n_points, -(-data.n_points // MAX_PLOTTED_POINTS))
        points, targets = data.take(indices)
        figure = new_figure(path)
        axes = figure.add_subplot(xlabel="target", ylabel="fit")
        axes.plot(targets, predict(points), ".", markersize=2)
        return write_figure(path, figure)
    height, width = data.shape[-2:]
    first = data.shape[0] // 2 * height * width if data.kind == "volume" else 0
    pairs = []
    for indices in chunks(height * width):
        points, targets = data.take(first + indices)
        pair = np.stack([targets, predict(points)])[..., : _n_shown_channels(data)]
        pairs.append((255 * to_shades(pair, record)).round().astype(np.uint8))
    halves = np.concatenate(pairs, 1).reshape(2, height, width, -1)
    write_image(path, np.hstack(list(halves))[np.newaxis])


def write_loss_plot(path: str, record: Record) -> None:
    figure = new_figure(path)
    steps, losses = np.reshape(record.losses, (-1, 2)).T
    scale = "log" if (losses > 0).all() else "linear"
    figure.add_subplot(xlabel="step", ylabel="loss", yscale=scale).plot(steps, losses)
    write_figure(path, figure)
