"""Evaluates a fit on all its data, and draws it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tinyenc._atomic import replacing
from tinyenc.fitting._data import Data, chunks
from tinyenc.fitting._images import check_image, write_image
from tinyenc.fitting._record import Record

# From points to values, both in the data's units.
Predict: TypeAlias = Callable[[NDArray[Any]], NDArray[Any]]

MAX_PLOTTED_POINTS = 5000
# A picture of a wide dynamic range shows this ratio between its brightest and darkest shades.
SHOWN_CONTRAST = 2**16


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
        targets, fit = compare(predict, data, indices)
        figure = new_figure(path)
        figure.add_subplot(xlabel="target", ylabel="fit").plot(targets, fit, ".", markersize=2)
        return _write_figure(path, figure)
    height, width = data.shape[-2:]
    first = data.shape[0] // 2 * height * width if data.kind == "volume" else 0
    pairs = []
    for indices in chunks(height * width):
        pair = np.stack(compare(predict, data, first + indices))[..., : _n_shown_channels(data)]
        pairs.append((255 * to_shades(pair, record)).round().astype(np.uint8))
    halves = np.concatenate(pairs, 1).reshape(2, height, width, -1)
    write_image(path, np.hstack(list(halves))[np.newaxis])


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
