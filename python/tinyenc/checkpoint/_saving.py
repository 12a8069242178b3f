"""Writes a model as a file of ours."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tinyenc._encoding import Encoding
from tinyenc._model import Model
from tinyenc.checkpoint import _container
from tinyenc.checkpoint._contents import Contents
from tinyenc.checkpoint._header import TRAINING_PREFIX
from tinyenc.checkpoint._tensor import Tensor

MAX_METADATA_DEPTH = 64


def save_contents(path: str | os.PathLike[str], contents: Contents) -> None:
    model = contents.model
    if not isinstance(model, Encoding | Model):
        found = type(model).__name__
        raise TypeError(f"encoding: expected a tinyenc.Encoding or a tinyenc.Model, got {found}")
    values = np.empty(0, np.float32) if contents.params is None else contents.params
    params = Tensor.of("params", values)
    if params.storage.shape != (model.n_params,):
        raise ValueError(
            f"params: expected the shape ({model.n_params},), got {params.storage.shape}"
        )
    encoding, network = contents.encoding, None
    if isinstance(model, Model):
        network = {"config": contents.network, "n_output_dims": model.n_output_dims}
    description = {
        "kind": "encoding",
        "n_input_dims": encoding.n_input_dims,
        "alignment": encoding.alignment,
        "encoding": encoding.hyperparams(),
        "levels": [{"scale": level.scale, "rows": level.rows} for level in encoding.levels],
        "network": network,
        "metadata": checked_metadata(contents.metadata),
    }
    tensors = {"params": params}
    if (training := contents.training) is not None:
        sizes = {name: array.size for name, array in training.arrays.items()}
        description["training"] = training._asdict() | {"arrays": sizes}
        for name, array in training.arrays.items():
            tensors[TRAINING_PREFIX + name] = Tensor.of(name, array)
    _container.write(path, description, tensors)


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
