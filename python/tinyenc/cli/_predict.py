"""`tinyenc predict`."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from tinyenc.checkpoint._contents import Contents
from tinyenc.cli import _points
from tinyenc.cli._common import make_room_for, report
from tinyenc.fitting import _pictures
from tinyenc.fitting._record import Record, record_in

GRID = "grid"
_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".exr")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about_grid = f"or the word {GRID} for all of a fitted image or volume; OUT may then be a .png"
    _points.add_arguments(parser, f"{_points.POINTS_HELP}, {about_grid}")


def run(arguments: argparse.Namespace) -> int:
    contents = _points.load_checkpoint(arguments)
    if contents is None:
        return 1
    if contents.network is None:
        report(
            f"{arguments.checkpoint}: note: no network was read, so the output is the encoding's"
        )
    record = record_in(arguments.checkpoint, contents.metadata, contents.model)
    if arguments.points == GRID and not Path(GRID).is_file():
        _write_grid(contents, record, arguments)
    elif Path(arguments.output).suffix.lower() in _PICTURE_SUFFIXES:
        raise ValueError(
            f"{arguments.output}: points give a .npy file; for a picture, put the word {GRID} in "
            f"place of {arguments.points}"
        )
    else:
        scalings = (record.inputs, record.outputs) if record else (None, None)
        _points.evaluate(contents.model, contents.params, arguments, *scalings)
    return 0


def _write_grid(contents: Contents, record: Record | None, arguments: argparse.Namespace) -> None:
    if record is None or record.kind == "points":
        raise ValueError(
            f"{arguments.checkpoint}: only an image or a volume from `tinyenc fit` has a grid; "
            "give a .npy file of points"
        )
    shape = (*record.shape, contents.model.n_output_dims)
    chunks = _pictures.on_grid(lambda x: contents.model.forward(x, contents.params), record)
    if Path(arguments.output).suffix.lower() == ".npy":
        dtype = np.dtype(arguments.dtype or np.float32)
        _points.write_chunks(arguments.output, shape, dtype, map(record.outputs.from_unit, chunks))
    elif record.kind == "image":
        pixels = np.concatenate([_pictures.to_bytes(chunk) for chunk in chunks])
        make_room_for(arguments.output)
        _pictures.write_image(arguments.output, pixels.reshape(shape))
    else:
        raise ValueError(f"{arguments.output}: expected a name that ends in .npy, for a volume")
