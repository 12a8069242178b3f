"""What every export does with a name, the parameters and its files."""

from __future__ import annotations

import errno
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tinyenc._atomic import replacing_together
from tinyenc._model import AnyModel, with_network

if TYPE_CHECKING:
    from tinyenc._arrays import Array

_IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]{0,63}"
SOURCE_MARK = b"// Exported by tinyenc"


class File(NamedTuple):
    """A file that is ready to be written."""

    path: Path
    pieces: Sequence[bytes | memoryview]
    """Its bytes, in order. A piece may be a view of the parameters, which are then not copied."""
    mark: bytes = b""
    """What such a file says near its start, which tells an older export from the user's own."""


class Export(NamedTuple):
    """An export that has passed every check that needs no parameters."""

    paths: list[Path]
    files_of: Callable[[Any], list[File]]
    """Takes the parameters."""


def check_name(name: str, language: str, reserved: str) -> None:
    """`reserved` is a regular expression for the words that `language` keeps for itself."""
    if not re.fullmatch(_IDENTIFIER, name):
        raise ValueError(
            "name: expected an identifier (up to 64 ASCII letters, digits and underscores, "
            f"no digit first), got {name!r}"
        )
    if re.fullmatch(reserved, name):
        raise ValueError(f"name: expected an identifier, got {name!r}, which {language} reserves")


def as_exported(model: AnyModel, params: Any) -> tuple[AnyModel, Array]:
    """The model and its float32 parameters as a file holds them, from an array or a tensor."""
    # NumPy and pydantic are slow to import.
    from tinyenc.checkpoint._tensor import Tensor

    values = Tensor.of("params", [] if params is None else params).to_numpy()
    if values.shape != (model.n_params,):
        found = None if params is None else values.shape
        raise ValueError(f"params: expected the shape ({model.n_params},), got {found}")
    if any(layer.gain_offset is not None for layer in model._native.layers):
        model, values = _without_gains(model, values)
    return model, values.astype("<f4", copy=False)


def _without_gains(model: AnyModel, params: Array) -> tuple[AnyModel, Array]:
    """The same function as a network with no `weight_norm`, which has the finished matrices."""
    import numpy as np

    network = model.hyperparams()["network"] | {"weight_norm": False}
    plain = with_network(model.encoding, network, model.n_output_dims)
    n_weights = plain.n_params - model.encoding.n_params
    values = np.delete(
        params.astype("<f4"), np.s_[n_weights : model.n_params - model.encoding.n_params]
    )
    for given, finished in zip(model.layers(params), plain.layers(values), strict=True):
        lengths = np.linalg.norm(given.matrix.astype(np.float64), axis=1)
        finished.matrix[:] = (
            given.matrix * (given.gain / np.where(lengths == 0, 1, lengths))[:, None]
        )
    return plain, values


def write_together(files: Sequence[File]) -> list[Path]:
    """Writes all the files or none, so that a failure leaves an older export as it was."""
    paths = [file.path for file in files]
    for file in files:
        _refuse_to_replace_another_kind(file)
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    with replacing_together(paths) as temporaries:
        for temporary, file in zip(temporaries, files, strict=True):
            try:
                with temporary.open("wb") as stream:
                    stream.writelines(file.pieces)
            except OSError as error:  # A failed write does not say which file it was for.
                raise OSError(error.errno, error.strerror, str(file.path)) from error
    return paths


def _refuse_to_replace_another_kind(file: File) -> None:
    """A config or a shader is easily named like the export, whose files the user does not name."""
    if not (file.mark and file.path.is_file()):
        return
    with file.path.open("rb") as stream:
        start = stream.read(4096)
    if start and file.mark not in start:
        problem = "Not an earlier export, so choose another name or folder"
        raise FileExistsError(errno.EEXIST, problem, str(file.path))
