"""Named tensors and a JSON description under one checksum. The core has the format's rules."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from tinyenc import _core
from tinyenc._atomic import replacing
from tinyenc.checkpoint._errors import CheckpointError
from tinyenc.checkpoint._tensor import Tensor


def write(
    path: str | os.PathLike[str], description: Mapping[str, Any], tensors: Mapping[str, Tensor]
) -> None:
    members = json.dumps(description, separators=(",", ":"), allow_nan=False)
    views = {name: tensor.view() for name, tensor in tensors.items()}
    with replacing(path, ".safetensors") as temporary:
        _core.write_container(temporary, members, views)


def read(container: _core.Container, names: Iterable[str] = ()) -> dict[str, Tensor]:
    """Checks the whole file, and gives these of its tensors."""
    file = container.tensors
    shapes = file.shapes
    tensors = {name: Tensor.empty(file.dtype_of(name, False), shapes[name]) for name in names}
    container.read({name: tensor.storage.ctypes.data for name, tensor in tensors.items()})
    return tensors


def json_object(text: str) -> dict[str, Any]:
    """An object of the description, whose grammar the core has checked."""
    try:
        value: dict[str, Any] = json.loads(text)
    except ValueError as error:  # Python limits the digits of an integer.
        raise CheckpointError(f"header: {error}") from None
    return value


def kind_of(path: str | os.PathLike[str]) -> str | None:
    """None for a file that is not ours or cannot be read: whoever reads it next will say why."""
    try:
        return _core.Container(os.fspath(path)).kind
    except (CheckpointError, OSError):
        return None
