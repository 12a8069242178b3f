"""Evaluates a fit on all its data, and draws it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tinyenc._atomic import replacing
from tinyenc.fitting._data import Data, grid_coordinates, pillow
from tinyenc.fitting._record import Record

# From points in the unit cube to scaled values.
Predict: TypeAlias = Callable[[NDArray[np.float32]], NDArray[Any]]

POINTS_PER_CHUNK = 1 << 18
MAX_PLOTTED_POINTS = 5000


def chunks(n_points: int) -> Iterator[NDArray[np.intp]]:
    for first in range(0, n_points, POINTS_PER_CHUNK):
        yield np.arange(first, min(n_points, first + POINTS_PER_CHUNK))


def on_grid(predict: Predict, record: Record) -> Iterator[NDArray[Any]]:
    """The scaled values at every pixel or voxel, in order and in chunks."""
    for indices in chunks(math.prod(record.shape)):
        coordinates = grid_coordinates(record.kind, tuple(record.shape), indices)
        yield predict(record.inputs.to_unit(coordinates))


def compare(
    predict: Predict, data: Data, record: Record, indices: NDArray[np.intp]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The scaled targets at some points, and the fit there."""
    points, targets = data.take(indices)
    return record.outputs.to_unit(targets), predict(record.inputs.to_unit(points))


def mean_squared_error(predict: Predict, data: Data, record: Record) -> float:
    """Over all the scaled values. An image's fit is first clipped, as its picture is."""
    total = 0.0
    for indices in chunks(data.n_points):
        targets, fit = compare(predict, data, record, indices)
        fit = fit.clip(0, 1) if data.kind == "image" else fit
        total += float(np.square(fit - targets, dtype=float).sum())
    return total / data.values.size


def to_bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    rounded: NDArray[np.uint8] = (255 * np.nan_to_num(values).clip(0, 1)).round().astype(np.uint8)
    return rounded


def image_format(path: str) -> str:
    images = pillow()
    name: str | None = images.registered_extensions().get(Path(path).suffix.lower())
    if name is None or name not in images.SAVE:
        raise ValueError(f"{path}: expected a name that ends in an image format, such as .png")
    return name


def write_image(path: str, pixels: NDArray[np.uint8]) -> None:
    """Three channels are shown as colours. Of any other number, the first is shown in grey."""
    name = image_format(path)
    with replacing(path) as temporary:
        pillow().fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).save(temporary, name)


def write_comparison(path: str, predict: Predict, data: Data, record: Record) -> None:
    """The original beside its fit: an image, or a volume's middle slice. Points get a plot."""
    if data.kind == "points":
        indices = np.arange(0, data.n_points, -(-data.n_points // MAX_PLOTTED_POINTS))
        targets, fit = map(record.outputs.from_unit, compare(predict, data, record, indices))
        figure = new_figure(path)
        figure.add_subplot(xlabel="target", ylabel="fit").plot(targets, fit, ".", markersize=2)
        return _write_figure(path, figure)
    height, width = data.shape[-2:]
    first = data.shape[0] // 2 * height * width if data.kind == "volume" else 0
    pairs = [
        to_bytes(np.stack(compare(predict, data, record, first + indices)))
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
