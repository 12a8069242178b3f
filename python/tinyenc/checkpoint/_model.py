"""An encoding with its parameters and perhaps a network, into a file and out of one."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyenc import _config
from tinyenc._encoding import Encoding, canonicalize
from tinyenc._network import n_weights
from tinyenc.checkpoint import _container, _levels
from tinyenc.checkpoint._container import Container, Safetensors, Tensor
from tinyenc.checkpoint._errors import CheckpointError, config_from_file, naming, parse
from tinyenc.checkpoint._formats import Format, format_of, opened
from tinyenc.checkpoint._header import EncodingHeader, Header
from tinyenc.checkpoint._request import Request, require_equal

if TYPE_CHECKING:
    from tinyenc._arrays import Array

MAX_METADATA_DEPTH = 64


@dataclass(frozen=True, eq=False)
class Model:
    encoding: Encoding
    params: Any
    """Flat: the network's matrices, then the table. NumPy or PyTorch to save; NumPy when loaded."""
    network: dict[str, Any] | None = None
    """A canonical network config."""
    n_output_dims: int | None = None
    """The network's outputs; with their padding, if a foreign file was read without being told."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    stored_dtype: str | None = None
    """The type in the file that this came from, such as "bfloat16". Saving goes by `params`."""

    def without_network(self) -> tuple[Encoding, Array]:
        """The encoding and its table, without the padding that a network asks for."""
        if self.network is None:
            return self.encoding, self.params
        table = self.params[len(self.params) - self.encoding.n_params :]
        return _levels.realigned(self.encoding, 1), table


def save_model(path: str | os.PathLike[str], model: Model) -> None:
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


def load_model(
    path: str | os.PathLike[str],
    *,
    config: Any = None,
    n_input_dims: int | None = None,
    n_output_dims: int | None = None,
    key: str | None = None,
) -> Model:
    """Reads any checkpoint, with its network where the file or `config` describes one."""
    request = Request.of(config, n_input_dims, n_output_dims, key)
    with naming(path), opened(path) as file:
        file_format = format_of(file)
        if file_format is not Format.SAFETENSORS or Safetensors(file).own_text is None:
            from tinyenc.checkpoint._foreign import load_foreign

            return load_foreign(file, file_format, request)
        container = Container(file)
        try:
            model = _load_own(container)
        except CheckpointError:
            # Damage shows first as nonsense in the header. The checksum names the true cause.
            container.verify()
            raise
        _check_against(model, request)
        return model


def _load_own(container: Container) -> Model:
    kind = parse(Header, container.description, "header").kind
    if kind != "encoding":
        raise CheckpointError(f"expected a file that holds an encoding, got the kind {kind[:50]!r}")
    header = parse(EncodingHeader, container.description, "header")
    with config_from_file():
        computed = _levels.create_silently(header.n_input_dims, header.encoding, header.alignment)
        encoding = _levels.with_stored_levels(computed, header.levels)
        network, n_output_dims, n_params = None, None, encoding.n_params
        if header.network is not None:
            network = _config.canonicalize_network(header.network.config, strict=True)
            n_output_dims = header.network.n_output_dims
            n_params += n_weights(network, encoding.n_output_dims, n_output_dims)
    params = container.read({"params": (n_params,)})["params"]
    # Only now, since a damaged file must not be taken for one from another machine.
    _levels.warn_of_other_scales(computed, header.levels)
    return Model(encoding, params.to_numpy(), network, n_output_dims, header.metadata, params.dtype)


def _check_against(model: Model, request: Request) -> None:
    """A file of ours needs no arguments, but one that contradicts it shows a mix-up."""
    request.check("n_input_dims", model.encoding.n_input_dims)
    request.check("n_output_dims", model.n_output_dims)
    request.check("key", "params")
    if request.encoding is None:
        return
    expected = canonicalize(model.encoding.n_input_dims, request.encoding)
    found = model.encoding.hyperparams()
    # Loading a foreign file may have added these to the very config that is given again here.
    for added in ("level_scales", "legacy_indexing"):
        if not request.mentions(added):
            for grid, _ in _levels.grids(found):
                grid.pop(added, None)
    require_equal("encoding", expected, found)
    if request.network is not None and model.network is not None:
        require_equal("network", _config.canonicalize_network(request.network), model.network)
