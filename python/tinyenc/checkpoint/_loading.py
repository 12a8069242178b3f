"""Reads a model from a file of ours, and hands any other to its reader."""

from __future__ import annotations

import os
from typing import Any

from tinyenc._encoding import Encoding, canonicalize
from tinyenc._model import Model, with_network
from tinyenc.checkpoint import _levels
from tinyenc.checkpoint._container import Container
from tinyenc.checkpoint._contents import Contents, Training
from tinyenc.checkpoint._errors import CheckpointError, config_from_file, naming, parse
from tinyenc.checkpoint._formats import Format, format_of, opened
from tinyenc.checkpoint._header import TRAINING_PREFIX, EncodingHeader, Header
from tinyenc.checkpoint._request import Request, require_equal
from tinyenc.checkpoint._safetensors import Safetensors
from tinyenc.config import _factory


def load_contents(
    path: str | os.PathLike[str],
    *,
    config: Any = None,
    n_input_dims: int | None = None,
    n_output_dims: int | None = None,
    key: str | None = None,
    with_training: bool = False,
) -> Contents:
    """Reads any checkpoint, with its network where the file or `config` describes one."""
    request = Request.of(config, n_input_dims, n_output_dims, key)
    with naming(path), opened(path) as file:
        file_format = format_of(file)
        if file_format is not Format.SAFETENSORS or Safetensors(file).own_text is None:
            from tinyenc.checkpoint.foreign._loading import load_foreign

            return load_foreign(file, file_format, request)
        container = Container(file)
        try:
            contents = _load_own(container, with_training)
        except CheckpointError:
            # Damage shows first as nonsense in the header. The checksum names the true cause.
            container.verify()
            raise
        _check_against(contents, request)
        return contents


def _load_own(container: Container, with_training: bool) -> Contents:
    kind = parse(Header, container.description, "header").kind
    if kind != "encoding":
        raise CheckpointError(f"expected a file that holds an encoding, got the kind {kind[:50]!r}")
    header = parse(EncodingHeader, container.description, "header")
    with config_from_file():
        computed = _levels.create_silently(header.n_input_dims, header.encoding, header.alignment)
        encoding = _levels.with_stored_levels(computed, header.levels)
        model: Encoding | Model = encoding
        if header.network is not None:
            network = _factory.canonicalize_network(header.network.config, strict=True)
            model = with_network(encoding, network, header.network.n_output_dims)
    sizes = {} if header.training is None else header.training.arrays
    shapes = {TRAINING_PREFIX + name: (size,) for name, size in sizes.items()}
    tensors = container.read(
        {"params": (model.n_params,), **shapes}, None if with_training else "params"
    )
    params, training = tensors["params"], None
    if with_training and header.training is not None:
        arrays = {name: tensors[TRAINING_PREFIX + name].to_numpy() for name in sizes}
        training = Training(**header.training.model_dump())._replace(arrays=arrays)
    # Only now, since a damaged file must not be taken for one from another machine.
    _levels.warn_of_other_scales(computed, header.levels)
    return Contents(model, params.to_numpy(), header.metadata, params.dtype, training)


def _check_against(contents: Contents, request: Request) -> None:
    """A file of ours needs no arguments, but one that contradicts it shows a mix-up."""
    request.check("n_input_dims", contents.encoding.n_input_dims)
    request.check("n_output_dims", contents.n_output_dims)
    request.check("key", "params")
    if request.encoding is None:
        return
    expected = canonicalize(contents.encoding.n_input_dims, request.encoding)
    found = contents.encoding.hyperparams()
    # Loading a foreign file may have added these to the very config that is given again here.
    for added in ("level_scales", "legacy_indexing"):
        if not request.mentions(added):
            for grid, _ in _levels.grids(found):
                grid.pop(added, None)
    require_equal("encoding", expected, found)
    if request.network is not None and contents.network is not None:
        require_equal("network", _factory.canonicalize_network(request.network), contents.network)
