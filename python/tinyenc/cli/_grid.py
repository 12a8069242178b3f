"""`tinyenc predict CHECKPOINT grid OUT`: all of a fit, in the format that the name asks for."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tinyenc._outputs import prepare_output
from tinyenc.checkpoint._contents import Contents
from tinyenc.cli import _points
from tinyenc.fitting import _images, _meshes, _pictures, _units, _volumes
from tinyenc.fitting._data import Kind, check_size, chunks, grid_coordinates
from tinyenc.fitting._record import Record


def write_grid(contents: Contents, record: Record | None, arguments: argparse.Namespace) -> None:
    if record is None or record.kind == "points":
        raise ValueError(
            f"{arguments.checkpoint}: only the fit of an image, a volume or a mesh has a grid; "
            "give a .npy file of points"
        )
    path, name = arguments.output, arguments.output.lower()
    axes = _meshes.grid_in(record.box) if record.kind == "mesh" and record.box else None
    shape = (*(map(len, axes) if axes else record.shape), contents.model.n_output_dims)
    dtype = np.dtype(_points.output_type(contents.model, arguments) or np.float32)
    rows = _values(contents, record.kind, shape[:-1], axes)
    if name.endswith(".npy"):
        return _points.write_chunks(arguments, shape, dtype, rows)

    is_nifti = name.endswith(_volumes.SUFFIXES)
    if axes:
        if not name.endswith(_meshes.SUFFIXES):
            suffixes = ", ".join(_meshes.SUFFIXES)
            raise ValueError(f"{path}: expected a name that ends in {suffixes} or .npy, for a mesh")
        if _units.needs_float64(contents.model) and not name.endswith(_meshes.TEXT_SUFFIXES):
            raise ValueError(
                f"{path}: its float32 is too coarse for a mesh so far from 0; use .obj"
            )
        _meshes.check_mesh()
    elif is_nifti:
        if len(record.shape) != 3:
            raise ValueError(f"{path}: NIfTI is for a volume, and this is the fit of an image")
        _volumes.check_nifti()
    else:
        _images.check_image(path, shape[-1])
    check_size(arguments.checkpoint, shape)
    prepare_output(path, None, arguments.force)
    if axes:
        _meshes.write_mesh(path, _gathered(rows, shape, np.float32)[..., 0], axes)
    elif is_nifti:
        volume = _gathered(rows, shape, np.promote_types(dtype, np.float32))
        _volumes.write_nifti(path, volume, record.nifti_header)
    else:
        pages = _gathered(rows, shape, record.sample_type).reshape(-1, *shape[-3:])
        to_shades = partial(_pictures.to_shades, record=record)
        _images.write_image(path, pages, to_shades, record.channel_names or ())


def _values(
    contents: Contents, kind: Kind, sides: tuple[int, ...], axes: list[NDArray[Any]] | None
) -> Iterator[NDArray[Any]]:
    """The values at every pixel or voxel, in order and in chunks. `axes` places the voxels."""
    is_wide = _units.needs_float64(contents.model) or max(sides) > 2**24
    for indices in chunks(math.prod(sides)):
        points = grid_coordinates(kind, sides, indices)
        if axes:
            points = np.stack([axis[points[:, k]] for k, axis in enumerate(axes)], -1)
        yield contents.model.forward(points.astype("f8" if is_wide else "f4"), contents.params)


def _gathered(
    rows: Iterator[NDArray[Any]], shape: tuple[int, ...], dtype: DTypeLike
) -> NDArray[Any]:
    """Rounds the values to the nearest that the type has."""
    whole = np.empty((math.prod(shape[:-1]), shape[-1]), dtype)
    is_float = whole.dtype.kind == "f"
    limits: Any = np.finfo(whole.dtype) if is_float else np.iinfo(whole.dtype)
    for indices, chunk in zip(chunks(len(whole)), rows, strict=True):
        values = chunk if is_float else np.nan_to_num(chunk).round()
        whole[indices] = values.astype(float).clip(float(limits.min), float(limits.max))
    return whole.reshape(shape)
