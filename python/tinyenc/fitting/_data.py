"""Reads an image, a volume, or points with targets."""

from __future__ import annotations

import math
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Kind = Literal["image", "volume", "points"]

# Windows calls this error a lack of memory.
_MAPPING_PAST_THE_END = 8


class Data(NamedTuple):
    kind: Kind
    values: NDArray[Any]
    """[height, width, channels], [i, j, k, channels] or [points, outputs], in the file's type."""
    points: NDArray[Any] | None = None
    """[points, inputs]. An image and a volume have their indices as coordinates instead."""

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

    def take(self, indices: NDArray[np.intp]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The coordinates and the values of some points, which are counted in row-major order."""
        if self.values.flags.c_contiguous:
            values = self.values.reshape(-1, self.n_outputs).take(indices, 0)
        else:
            values = self.values[np.unravel_index(indices, self.shape)]
        if self.points is not None:
            return self.points.take(indices, 0), values
        return grid_coordinates(self.kind, self.shape, indices), values


def grid_coordinates(kind: Kind, shape: tuple[int, ...], indices: NDArray[np.intp]) -> NDArray[Any]:
    """A pixel is at (column, row), and a voxel at its three indices."""
    axes = np.unravel_index(indices, shape)
    return np.stack(axes[::-1] if kind == "image" else axes, -1)


def read_data(path: str) -> Data:
    """Raises a `ValueError` that names the file and the cause, or an `OSError`."""
    read = {".npy": _read_volume, ".npz": _read_points}.get(Path(path).suffix.lower(), _read_image)
    try:
        data = read(path)
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # NumPy and Pillow raise a dozen types for a damaged file.
        if isinstance(error, OSError) and error.filename:
            raise
        raise ValueError(f"{path}: {error}") from error
    return data


def pillow() -> ModuleType:
    try:
        from PIL import Image
    except ImportError as error:
        raise ImportError("images need Pillow: pip install pillow") from error
    return Image


def _read_image(path: str) -> Data:
    """The picture as a viewer shows it: upright, and on white where it is transparent."""
    images = pillow()
    from PIL import ImageOps

    try:
        with images.open(path) as file:
            image = ImageOps.exif_transpose(file)
            # A camera's JPEG often has a preview as its second picture.
            if getattr(file, "is_animated", False) and file.format != "MPO":
                warnings.warn(
                    f"{path}: only the first of its pages or frames is fitted; to fit them all, "
                    "save them as a .npy volume",
                    stacklevel=1,
                )
    except images.UnidentifiedImageError:
        raise ValueError("expected an image, a .npy volume or a .npz file of points") from None
    if not image.mode.startswith(("I", "F")):  # Converting would clip the deep greys.
        paper = images.new("RGBA", image.size, "white")
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        image = images.alpha_composite(paper, image.convert("RGBA")).convert(mode)
    return Data("image", _checked("the image", np.atleast_3d(np.asarray(image))))


def map_npy(path: str) -> NDArray[Any]:
    """The array of a .npy file, which is read as it is used. The error does not name the file."""
    try:
        with np.errstate(over="raise"):
            return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except OSError as error:
        if getattr(error, "winerror", None) != _MAPPING_PAST_THE_END:
            raise
        raise ValueError("not a whole .npy file of numbers: it is cut short") from error
    except Exception as error:  # NumPy raises half a dozen types for a bad header.
        raise ValueError(f"not a whole .npy file of numbers: {error}") from error


def _read_volume(path: str) -> Data:
    volume = map_npy(path)
    if volume.ndim not in (3, 4):
        raise ValueError(
            f"expected a volume of [i, j, k] or [i, j, k, channels], got {list(volume.shape)}"
        )
    volume = _checked("the volume", volume)
    return Data("volume", volume if volume.ndim == 4 else volume[..., np.newaxis])


def _read_points(path: str) -> Data:
    with Path(path).open("rb") as stream:
        if stream.read(2) != b"PK":
            raise ValueError("not a .npz file, which `numpy.savez` writes")
    with np.load(path, allow_pickle=False) as file:
        if not {"points", "targets"} <= set(file.files):
            found = ", ".join(map(repr, file.files))[:200] or "none"
            raise ValueError(f"expected the arrays 'points' and 'targets', got {found}")
        points, targets = (_checked(name, file[name]) for name in ("points", "targets"))
    if not (points.ndim in (1, 2) and targets.ndim in (1, 2) and len(points) == len(targets)):
        raise ValueError(
            "expected points of [n, inputs] and targets of [n, outputs] or [n], got "
            f"{list(points.shape)} and {list(targets.shape)}"
        )
    return Data("points", targets.reshape(len(targets), -1), points.reshape(len(points), -1))


def _checked(name: str, array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name}: expected real numbers, got {array.dtype}")
    if array.size == 0:
        raise ValueError(f"{name}: expected at least one value, got the shape {list(array.shape)}")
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
