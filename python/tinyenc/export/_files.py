"""What every export does with a name, the parameters and its files."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tinyenc._atomic import replacing_together
from tinyenc._encoding import Encoding
from tinyenc._model import Model

if TYPE_CHECKING:
    from tinyenc._arrays import Array

_IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]{0,63}"


def check_name(name: str, language: str, reserved: str) -> None:
    """`reserved` is a regular expression for the words that `language` keeps for itself."""
    if not re.fullmatch(_IDENTIFIER, name):
        raise ValueError(
            "name: expected an identifier (up to 64 ASCII letters, digits and underscores, "
            f"no digit first), got {name!r}"
        )
    if re.fullmatch(reserved, name):
        raise ValueError(f"name: expected an identifier, got {name!r}, which {language} reserves")


def as_float32(model: Encoding | Model, params: Any) -> Array:
    """The parameters as a file holds them, from an array or a tensor."""
    # NumPy and pydantic are slow to import.
    from tinyenc.checkpoint._tensor import Tensor

    values = Tensor.of("params", [] if params is None else params).to_numpy()
    if values.shape != (model.n_params,):
        found = None if params is None else values.shape
        raise ValueError(f"params: expected the shape ({model.n_params},), got {found}")
    return values.astype("<f4", copy=False)


def write_together(contents: Mapping[Path, bytes | memoryview]) -> list[Path]:
    """No file takes the place of an older export's until all of them are written."""
    for path in contents:
        path.parent.mkdir(parents=True, exist_ok=True)
    with replacing_together(list(contents)) as temporaries:
        for temporary, content in zip(temporaries, contents.values(), strict=True):
            temporary.write_bytes(content)
    return list(contents)
