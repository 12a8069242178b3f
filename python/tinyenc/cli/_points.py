"""What `encode` and `predict` share: running a checkpoint on a .npy file, chunk by chunk."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from tqdm import tqdm

from tinyenc import _core
from tinyenc._arrays import Array
from tinyenc._atomic import replacing
from tinyenc._model import AnyModel
from tinyenc._outputs import prepare_output, refuse_to_overwrite
from tinyenc.checkpoint._contents import Contents
from tinyenc.cli._any_file import add_config_options
from tinyenc.cli._checkpoint_file import check_checkpoint
from tinyenc.cli._common import add_force_option
from tinyenc.fitting import _units
from tinyenc.fitting._reading import map_npy
from tinyenc.fitting._record import Record, read_fit

CHUNK_VALUES = 1 << 22
"""The inputs and outputs of one chunk of points, together."""
POINTS_HELP = "an array of [..., inputs]"
# A point farther from the box of a fit than this share of its side shows a mix-up.
MAX_OVERHANG = 0.5
_TYPES = ("float16", "float32", "float64")


def add_arguments(parser: argparse.ArgumentParser, points_help: str = POINTS_HELP) -> None:
    parser.add_argument("checkpoint", metavar="CHECKPOINT")
    parser.add_argument("points", metavar="POINTS.npy", help=points_help)
    parser.add_argument("output", metavar="OUT.npy", help="becomes an array of [..., outputs]")
    parser.add_argument(
        "--dtype",
        choices=_TYPES,
        help="the output's type (default: float64 if either file has it or needs it, else float32)",
    )
    add_force_option(parser)
    add_config_options(parser)


def load_checkpoint(arguments: argparse.Namespace) -> tuple[Contents, Record | None] | None:
    """Reports what is wrong with the checkpoint, and gives None if it cannot be used."""
    checked = check_checkpoint(arguments.checkpoint, arguments)
    refuse_to_overwrite(arguments.output, arguments.points, *checked.sources)
    if not checked.report() or checked.contents is None:
        return None
    return read_fit(arguments.checkpoint, checked.contents)


def output_type(function: AnyModel, arguments: argparse.Namespace) -> str | None:
    """None leaves the choice to the types of the points and the parameters."""
    needs_float64 = _units.output_scaling_of(function).needs_float64
    return arguments.dtype or ("float64" if needs_float64 else None)


def evaluate(
    function: AnyModel, params: Array, arguments: argparse.Namespace, is_fit: bool
) -> None:
    """Writes the outputs at the points."""
    box = _units.box_of(function)
    stored = _mapped(arguments.points, function.n_input_dims)
    # Integers, such as a pixel's column and row, make sense only in a model's own units.
    if stored.dtype.name not in _TYPES and (box is None or stored.dtype.kind not in "iu"):
        raise ValueError(
            f"{arguments.points}: expected one of {', '.join(_TYPES)}, got {stored.dtype}"
        )
    point_type = stored.dtype.name if stored.dtype.kind == "f" else "float32"
    shape = stored.shape
    if shape[-1:] != (function.n_input_dims,):
        raise ValueError(
            f"{arguments.points}: expected the shape [..., {function.n_input_dims}], "
            f"got {list(shape)}"
        )
    n_points = math.prod(shape[:-1])
    chunk = max(1, CHUNK_VALUES // (function.n_input_dims + function.n_output_dims))
    no_points = np.empty((0, function.n_input_dims), point_type)
    dtype = function.forward(no_points, params, dtype=output_type(function, arguments)).dtype
    if _units.needs_float64(function):
        point_type = "float64"

    def at(start: int) -> Array:
        points = _read(arguments.points, function.n_input_dims, start, min(start + chunk, n_points))
        if is_fit and box:
            _refuse_far_points(arguments.points, points, start, box)
        return function.forward(points.astype(point_type, copy=False), params, dtype=dtype)

    output_shape = (*shape[:-1], function.n_output_dims)
    write_chunks(arguments, output_shape, dtype, map(at, range(0, n_points, chunk)))


def _refuse_far_points(path: str, points: Array, first: int, box: _units.Scaling) -> None:
    """A grid gives plausible values anywhere, so nothing else would show swapped columns."""
    is_far = np.abs(box.to_unit(points) - 0.5) > 0.5 + MAX_OVERHANG
    if is_far.any():
        row = int(is_far.any(1).argmax())
        low, high = box.origin.tolist(), (box.origin + box.extent).tolist()
        raise ValueError(
            f"{path}: expected points near the fitted data, which lies between {low} and {high}, "
            f"got {points[row].tolist()} as point {first + row}; check the order and the units of "
            "the coordinates"
        )


def write_chunks(
    arguments: argparse.Namespace,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    chunks: Iterable[Array],
) -> None:
    """Writes a .npy file of [..., outputs] from its rows."""
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    path = arguments.output
    _core.check_suffix(path, ".npy")
    prepare_output(path, "an array", arguments.force)
    with (
        replacing(path) as temporary,
        temporary.open("wb") as file,
        tqdm(
            total=math.prod(shape[:-1]), unit=" points", unit_scale=True, disable=None
        ) as progress,
    ):
        np.lib.format.write_array_header_1_0(file, header)
        for rows in chunks:
            file.write(rows.astype(dtype, copy=False).data)
            progress.update(len(rows))


def _mapped(path: str, n_input_dims: int) -> Array:
    try:
        points = map_npy(path)
    except ValueError as error:
        is_text = path.lower().endswith((".csv", ".tsv", ".txt"))
        remedy = "; convert a table with numpy.loadtxt and numpy.save" if is_text else ""
        raise ValueError(f"{path}: {error}{remedy}") from error
    # As `fit` does, a model of one input takes a plain list of coordinates.
    is_list = n_input_dims == 1 and points.ndim == 1 and len(points) != 1
    return points[:, np.newaxis] if is_list else points


def _read(path: str, n_input_dims: int, start: int, stop: int) -> Array:
    """Maps the file anew, since every page that a mapping has touched counts as memory in use."""
    points = _mapped(path, n_input_dims)
    if points.ndim <= 2 or points.flags.c_contiguous:
        return points.reshape(-1, points.shape[-1])[start:stop]
    return points[np.unravel_index(np.arange(start, stop), points.shape[:-1])]
