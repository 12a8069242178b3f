"""Writes a model, a field or a trainer as a file of ours."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tinyenc import _core
from tinyenc._atomic import replacing
from tinyenc._core import MAX_METADATA_DEPTH
from tinyenc._model import AnyModel
from tinyenc.checkpoint._contents import Contents, Field
from tinyenc.checkpoint._tensor import Tensor


def save_contents(
    path: str | os.PathLike[str], contents: Contents, table_bits: int | None = None
) -> None:
    if not isinstance(contents.model, AnyModel):
        raise TypeError(
            "encoding: expected a tinyenc.Encoding, a tinyenc.Model or a mapping of a field's "
            f"parts, got {type(contents.model).__name__}"
        )
    params = _params_of("params", contents)
    module = _view_of(contents, params, table_bits)
    with replacing(path, ".safetensors") as temporary:
        _core.write_model(temporary, module)


def save_field(path: str | os.PathLike[str], field: Field, table_bits: int | None = None) -> None:
    params = {name: _params_of(f"{name}.params", each) for name, each in field.modules.items()}
    modules = {
        _encoded(name): _view_of(field.modules[name], params[name], table_bits) for name in params
    }
    arrays = {_encoded(name): tensor.view() for name, tensor in field.arrays.items()}
    metadata = metadata_text(field.metadata)
    with replacing(path, ".safetensors") as temporary:
        _core.write_field(temporary, modules, arrays, metadata)


def file_size(model: AnyModel, metadata: Mapping[str, Any], rounds_tables: bool) -> int:
    """The bytes that `save_contents` would write from float32 parameters."""
    params = _core.TensorView("float32", (model.n_params,), 0)
    return _core.file_size(
        _core.ModuleView(model._native, params, metadata_text(metadata), rounds_tables)
    )


def field_of(parts: Iterable[tuple[Any, Any]], metadata: Mapping[str, Any]) -> Field:
    """Sorts the named parts that a user gave into modules and arrays."""
    field = Field({}, {}, metadata)
    for name, part in parts:
        if not isinstance(name, str):
            raise TypeError(f"field: expected names that are strings, got {name!r}")
        match part:
            case Contents():
                field.modules[name] = part
            case AnyModel():
                field.modules[name] = Contents(part, None)
            case [AnyModel() as model, params]:
                field.modules[name] = Contents(model, params)
            case _:
                try:
                    field.arrays[name] = Tensor.of(name, part, must_be_real=False)
                except (TypeError, ValueError) as error:
                    raise TypeError(
                        f"{name}: expected a pair (model, params) or an array of numbers, got "
                        f"{getattr(part, 'dtype', type(part).__name__)}"
                    ) from error
    return field


def _params_of(name: str, contents: Contents) -> Tensor:
    return Tensor.of(name, np.empty(0, np.float32) if contents.params is None else contents.params)


def _view_of(contents: Contents, params: Tensor, table_bits: int | None) -> _core.ModuleView:
    if table_bits not in (None, 8):
        raise ValueError(f"table_bits: expected 8 or None, got {table_bits!r}")
    metadata = metadata_text(contents.metadata)
    rounds = contents.has_rounded_tables or table_bits is not None
    return _core.ModuleView(contents.model._native, params.view(), metadata, rounds)


def _encoded(name: str) -> bytes:
    """Half a surrogate pair gets through, for the core to refuse like any other bad name."""
    return name.encode(errors="surrogatepass")


def metadata_text(metadata: Any) -> str:
    return json.dumps(checked_metadata(metadata), separators=(",", ":"))


def checked_metadata(metadata: Any) -> Any:
    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata: expected a mapping, got {type(metadata).__name__}")
    return _as_json(metadata, "metadata")


def _as_json(value: Any, path: str, depth: int = 0) -> Any:
    """Refuses what JSON would lose or change, so that metadata comes back equal."""
    if depth > MAX_METADATA_DEPTH:
        raise ValueError(f"metadata: expected at most {MAX_METADATA_DEPTH} levels of nesting")
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's scalars and arrays
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{path}: expected a finite number, got {value}")
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise TypeError(f"{path}: expected keys that are strings, got {key!r}")
        return {key: _as_json(item, f"{path}.{key}", depth + 1) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
        return [_as_json(item, f"{path}[{i}]", depth + 1) for i, item in enumerate(value)]
    raise TypeError(f"{path}: expected a value that JSON can hold, got {type(value).__name__}")
