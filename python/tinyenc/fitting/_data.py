"""The data of a fit: an image, a volume, points with targets, or distances to a mesh."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Kind = Literal["image", "volume", "points", "mesh"]

MAX_VALUES = 1 << 32
POINTS_PER_CHUNK = 1 << 18


class Surface(NamedTuple):
    """What is kept of a mesh, besides the samples of its distance."""

    corners: NDArray[Any]
    held_out: NDArray[Any]
    """Points on the surface that are not trained on."""


@dataclass(frozen=True, eq=False)
class Data:
    """Its arrays have been through `checked`."""

    kind: Kind
    values: NDArray[Any]
    """[height, width, channels], [i, j, k, channels] or [points, outputs], in the file's type."""
    points: NDArray[Any] | None = None
    """[points, inputs]. An image and a volume have their indices as coordinates instead."""
    surface: Surface | None = None
    name: str = "data"
    channel_names: list[str] | None = None
    nifti_header: str | None = None
    """In hexadecimal. With the names, it lets a prediction be written as the data was."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[:-1]

    @property
    def n_points(self) -> int:
        return math.prod(self.shape)

    @property
    def n_inputs(self) -> int:
        return len(self.shape) if self.points is None else self.points.shape[1]

    @property
    def n_outputs(self) -> int:
        return int(self.values.shape[-1])

    @property
    def sample_type(self) -> Any:
        return self.values.dtype.name

    @property
    def description(self) -> str:
        """Says how the axes were taken."""
        channels = f"{self.n_outputs} channel{'s' * (self.n_outputs > 1)} of {self.sample_type}"
        if self.kind == "image":
            return f"an image of {self.shape[0]} rows and {self.shape[1]} columns, with {channels}"
        if self.kind == "volume":
            return f"a volume of {' x '.join(map(str, self.shape))} voxels, with {channels}"
        if self.surface:
            return f"the signed distance to a mesh of {len(self.surface.corners) // 3:,} triangles"
        return f"{self.n_points:,} points in {self.n_inputs}-D, with {channels}"

    @cached_property
    def range(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The least and the greatest value of each channel."""
        return _extremes(self.values)

    @cached_property
    def box(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The same for each coordinate of the points."""
        assert self.points is not None
        return _extremes(self.points)

    @property
    def black_and_white(self) -> tuple[float, float]:
        """The ends of the range that a picture shows."""
        low, high = float(self.range[0].min()), float(self.range[1].max())
        if self.kind == "image" and self.sample_type in ("uint8", "uint16"):
            return 0.0, float(np.iinfo(self.values.dtype).max)
        if self.kind == "image" and low >= 0 and high <= 1 and not 0 < high < 1 / 255:
            return 0.0, 1.0
        if low == high:
            return min(low, 0.0), max(high, 0.0) if high else 1.0
        return low, high

    @cached_property
    def digest(self) -> str:
        hashed = hashlib.sha256()
        # The last bits of a mesh's samples may differ from one machine to the next.
        for array in (self.surface.corners,) if self.surface else (self.values, self.points):
            if array is not None:
                hashed.update(array.dtype.name.encode())
                hashed.update(array.data)
        return hashed.hexdigest()

    def take(self, indices: NDArray[np.intp]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The coordinates and the values of some points, which are counted in row-major order."""
        values = self.values.reshape(-1, self.n_outputs).take(indices, 0)
        if self.points is not None:
            return self.points.take(indices, 0), values
        return grid_coordinates(self.kind, self.shape, indices), values


def grid_coordinates(kind: Kind, shape: Sequence[int], indices: NDArray[np.intp]) -> NDArray[Any]:
    """A pixel is at (column, row), and a voxel at its three indices."""
    axes = np.unravel_index(indices, shape)
    return np.stack(axes[::-1] if kind == "image" else axes, -1)


def chunks(n_points: int) -> Iterator[NDArray[np.intp]]:
    for first in range(0, n_points, POINTS_PER_CHUNK):
        yield np.arange(first, min(n_points, first + POINTS_PER_CHUNK))


def check_size(name: str, shape: Sequence[int]) -> None:
    """A reader calls this with what a file's header says, before it decodes the rest."""
    if math.prod(map(int, shape)) > MAX_VALUES:
        raise ValueError(
            f"{name}: expected at most {MAX_VALUES:,} values, got the shape {list(shape)}; fit a "
            "part of it at a time"
        )


def checked(name: str, source: ArrayLike) -> NDArray[Any]:
    """Finite real numbers, in row-major order, so that a step costs the same for any source."""
    if np.ma.is_masked(source):
        raise ValueError(f"{name}: some values are masked, so leave their points out or fill them")
    array = np.asarray(source)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name}: expected real numbers, got {array.dtype}")
    if array.size == 0:
        raise ValueError(f"{name}: expected at least one value, got the shape {list(array.shape)}")
    check_size(name, array.shape)
    dtype = np.uint8 if array.dtype.kind == "b" else array.dtype.newbyteorder("=")
    array = np.asarray(array, np.float64 if array.itemsize > 8 else dtype, order="C")
    # The extremes show any NaN or infinity with no second array of the volume's size.
    if not math.isfinite(float(array.max()) - float(array.min())):
        places = np.argwhere(~np.isfinite(array))
        if len(places) == 0:
            raise ValueError(f"{name}: its values span more than float64 can hold")
        raise ValueError(
            f"{name}: expected finite values, got {array[tuple(places[0])]} at "
            f"{places[0].tolist()}, and {len(places):,} such values in all"
        )
    return array


def _extremes(array: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    channels = np.moveaxis(array, -1, 0)
    low, high = (np.array([float(f(each)) for each in channels]) for f in (np.min, np.max))
    return low, high
