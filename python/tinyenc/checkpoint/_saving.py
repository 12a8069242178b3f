"""Writes a model as a file of ours."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tinyenc._encoding import Encoding
from tinyenc._network import n_weights
from tinyenc.checkpoint import _container
from tinyenc.checkpoint._contents import Contents
from tinyenc.checkpoint._tensor import Tensor

MAX_METADATA_DEPTH = 64


def save_contents(path: str | os.PathLike[str], model: Contents) -> None:
    encoding = model.encoding
    if not isinstance(encoding, Encoding):
        raise TypeError(f"encoding: expected a tinyenc.Encoding, got {type(encoding).__name__}")
    if not isinstance(model.metadata, Mapping):
        raise TypeError(f"metadata: expected a mapping, got {type(model.metadata).__name__}")
    network = None
    n_params = encoding.n_params
    if model.network is not None:
        assert model.n_output_dims is not None
        network = {"config": model.network, "n_output_dims": operator.index(model.n_output_dims)}
        n_params += n_weights(model.network, encoding.n_output_dims, model.n_output_dims)
    params = Tensor.of("params", np.empty(0, np.float32) if model.params is None else model.params)
    if params.storage.shape != (n_params,):
        raise ValueError(f"params: expected the shape ({n_params},), got {params.storage.shape}")
    description = {
        "kind": "encoding",
        "n_input_dims": encoding.n_input_dims,
        "alignment": encoding.alignment,
        "encoding": encoding.hyperparams(),
        "levels": [{"scale": level.scale, "rows": level.rows} for level in encoding.levels],
        "network": network,
        "metadata": _as_json(model.metadata, "metadata"),
    }
    _container.write(path, description, {"params": params})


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
