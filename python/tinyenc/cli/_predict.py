"""`tinyenc predict`."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from tinyenc._outputs import make_room_for, refuse_another_kind
from tinyenc.checkpoint._contents import Contents
from tinyenc.cli import _points
from tinyenc.cli._common import report
from tinyenc.fitting import _images, _pictures, _units
from tinyenc.fitting._record import Record

GRID = "grid"
_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".exr")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about_grid = f"or the word {GRID} for all of a fitted image or volume; OUT may then be a .png"
    _points.add_arguments(parser, f"{_points.POINTS_HELP}, {about_grid}")


def run(arguments: argparse.Namespace) -> int:
    loaded = _points.load_checkpoint(arguments)
    if loaded is None:
        return 1
    contents, record = loaded
    if contents.network is None:
        report(
            f"{arguments.checkpoint}: note: no network was read, so the output is the encoding's"
        )
    if arguments.points == GRID and not Path(GRID).is_file():
        _write_grid(contents, record, arguments)
    elif Path(arguments.output).suffix.lower() in _PICTURE_SUFFIXES:
        raise ValueError(
            f"{arguments.output}: points give a .npy file; for a picture, put the word {GRID} in "
            f"place of {arguments.points}"
        )
    else:
        _points.evaluate(contents.model, contents.params, arguments, is_fit=record is not None)
    return 0


def _write_grid(contents: Contents, record: Record | None, arguments: argparse.Namespace) -> None:
    if record is None or record.kind == "points":
        raise ValueError(
            f"{arguments.checkpoint}: only an image or a volume from `tinyenc fit` has a grid; "
            "give a .npy file of points"
        )
    model, params = contents.model, contents.params
    shape = (*record.shape, model.n_output_dims)
    is_wide = _units.needs_float64(model) or max(record.shape) > 2**24
    point_type = np.float64 if is_wide else np.float32
    chunks = _pictures.on_grid(lambda x: model.forward(x.astype(point_type), params), record)
    if Path(arguments.output).suffix.lower() == ".npy":
        dtype = np.dtype(_points.output_type(model, arguments) or np.float32)
        _points.write_chunks(arguments, shape, dtype, chunks)
    elif record.kind == "image":
        _images.image_format(arguments.output)
        if not arguments.force:
            refuse_another_kind(arguments.output, None)
        make_room_for(arguments.output)
        pixels = np.concatenate([_pictures.to_bytes(chunk, record) for chunk in chunks])
        _images.write_image(arguments.output, pixels.reshape(shape))
    else:
        raise ValueError(f"{arguments.output}: expected a name that ends in .npy, for a volume")
