"""Makes data of a file, of an array, or of points with targets."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tinyenc.fitting import _images, _meshes, _volumes
from tinyenc.fitting._data import Data, checked

# Windows calls this error a lack of memory.
_MAPPING_PAST_THE_END = 8
MAX_IMAGE_CHANNELS = 4


def read_data(source: Any) -> Data:
    """Raises a `ValueError` that names the file and the cause, or an `OSError`."""
    if not isinstance(source, str | os.PathLike):
        is_pair = isinstance(source, tuple) and len(source) == 2
        return _of_points(*source) if is_pair else _of_array(source)
    path = os.fspath(source)
    readers = {
        (".npy",): _read_array,
        (".npz",): _read_points,
        _volumes.SUFFIXES: _volumes.read_nifti,
        _meshes.SUFFIXES: _meshes.read_mesh,
    }
    named = (reader for suffixes, reader in readers.items() if path.lower().endswith(suffixes))
    read = next(named, _images.read_image)
    try:
        return replace(read(path), name=path)
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # The libraries raise a dozen types for a damaged file.
        if isinstance(error, OSError) and error.filename:
            raise
        raise ValueError(f"{path}: {error}") from error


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


def _read_array(path: str) -> Data:
    return _of_array(map_npy(path))


def _of_array(source: ArrayLike) -> Data:
    if np.ndim(source) not in (2, 3, 4):
        raise ValueError(
            "expected an image of [height, width] or a volume of [i, j, k], with or without a last "
            f"axis of channels, got {list(np.shape(source))}"
        )
    array = checked("the array", source)
    has_channels = array.ndim == 3 and array.shape[2] <= MAX_IMAGE_CHANNELS < min(array.shape[:2])
    if array.ndim == 2 or has_channels:
        return Data("image", np.atleast_3d(array))
    return Data("volume", array if array.ndim == 4 else array[..., np.newaxis])


def _read_points(path: str) -> Data:
    with Path(path).open("rb") as stream:
        if stream.read(2) != b"PK":
            raise ValueError("not a .npz file, which `numpy.savez` writes")
    with np.load(path, allow_pickle=False) as file:
        if not {"points", "targets"} <= set(file.files):
            found = ", ".join(map(repr, file.files))[:200] or "none"
            raise ValueError(f"expected the arrays 'points' and 'targets', got {found}")
        return _of_points(file["points"], file["targets"])


def _of_points(given_points: ArrayLike, given_targets: ArrayLike) -> Data:
    points, targets = checked("points", given_points), checked("targets", given_targets)
    if not (points.ndim in (1, 2) and targets.ndim in (1, 2) and len(points) == len(targets)):
        raise ValueError(
            "expected points of [n, inputs] and targets of [n, outputs] or [n], got "
            f"{list(points.shape)} and {list(targets.shape)}"
        )
    return Data("points", targets.reshape(len(targets), -1), points.reshape(len(points), -1))
