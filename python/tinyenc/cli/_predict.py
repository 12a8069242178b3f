"""`tinyenc predict`."""

from __future__ import annotations

import argparse
from pathlib import Path

from tinyenc.cli import _points
from tinyenc.cli._common import report
from tinyenc.cli._grid import write_grid
from tinyenc.fitting import _images, _meshes, _volumes

GRID = "grid"
_GRID_SUFFIXES = (*_images.SUFFIXES, *_volumes.SUFFIXES, *_meshes.SUFFIXES)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about_grid = f"or the word {GRID} for all of a fit; OUT may then have the format of its data"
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
        write_grid(contents, record, arguments)
    elif arguments.output.lower().endswith(_GRID_SUFFIXES):
        raise ValueError(
            f"{arguments.output}: points give a .npy file; for this format, put the word {GRID} in "
            f"place of {arguments.points}"
        )
    else:
        _points.evaluate(contents.model, contents.params, arguments, is_fit=record is not None)
    return 0
