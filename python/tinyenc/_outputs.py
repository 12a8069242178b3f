"""Checks of an output that are made before the work, so that neither it nor a file is lost."""

from __future__ import annotations

import errno
import os
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

from tinyenc import _core
from tinyenc.checkpoint._formats import is_checkpoint

FileKind = Literal["a checkpoint", "an array", "a state dict", "a trainer file", "an ONNX graph"]


class SameFileError(ValueError):
    """An output is an input too, or another output."""


def refuse_to_overwrite(output: str | Path, *inputs: str | Path | None) -> None:
    """Compares the files themselves, under whatever names and links. "-" is standard input."""
    # A folder on the way may not exist yet, and the command would create it.
    target = Path(os.path.realpath(output))
    for path in filter(None, inputs) if target.exists() else ():
        with suppress(OSError):  # What is not a file cannot be overwritten.
            source = os.fstat(0) if path == "-" and not Path(path).exists() else Path(path).stat()
            if os.path.samestat(source, target.stat()):
                raise SameFileError(f"the output {output} would overwrite the input {path}")


def prepare_output(output: str, kind: FileKind | None, force: bool) -> None:
    """Creates an output's folder, and fails now if it could not or should not be written later.

    A kind of None stands for a picture or the like, which only a name of its own format can take.
    """
    if not force and has_content(output) and (found := _kind_of(output)) != kind:
        what = f"is {found}" if found else f"is not {kind}"
        raise ValueError(f"{output}: the file that is there {what}; --force replaces it")
    path = Path(output)
    if path.is_dir() or output.endswith(("/", os.sep)):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), output)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not all(os.access(each, os.W_OK) for each in (path.parent, path) if each.exists()):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), output)
    # Permissions do not tell of every obstacle, so this starts a write and abandons it.
    with closing(_core.Replacement()) as replacement:
        replacement.open([output])


def has_content(output: str | Path) -> bool:
    path = Path(os.path.realpath(output))
    return path.is_file() and path.stat().st_size > 0


def _kind_of(output: str) -> FileKind | None:
    from tinyenc.checkpoint._container import kind_of  # It brings NumPy, which is slow to import.

    path = Path(os.path.realpath(output))
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"\x93NUMPY"):
        return "an array"
    if kind_of(path):
        return "a checkpoint"
    if start.startswith(b"PK") and b"data.pkl" in start:
        return "a state dict"
    if start.startswith(b"\x08") and start[2:3] == b"\x12":  # The version, and then the producer.
        return "an ONNX graph"
    is_map = start.lstrip().startswith(b"{") or 0x80 < start[0] <= 0x8F
    return "a trainer file" if is_map and b"params" in start and is_checkpoint(path) else None
