"""Reads a model or a field from a file of ours, and hands any other file to its reader."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from tinyenc import _core
from tinyenc._model import create, wrap
from tinyenc.checkpoint import _levels
from tinyenc.checkpoint._container import json_object
from tinyenc.checkpoint._contents import Contents, Field, Training
from tinyenc.checkpoint._errors import naming
from tinyenc.checkpoint._formats import Format, format_of, opened
from tinyenc.checkpoint._request import Request, require_equal
from tinyenc.checkpoint._tensor import Tensor
from tinyenc.config import _factory
from tinyenc.config._diagnostics import warn


def load_contents(
    path: str | os.PathLike[str],
    *,
    config: Any = None,
    n_input_dims: int | None = None,
    n_output_dims: int | None = None,
    key: str | None = None,
    with_training: bool = False,
    wants_network: bool = True,
) -> Contents:
    """Reads any checkpoint, with its network where the file or `config` describes one."""
    request = Request.of(config, n_input_dims, n_output_dims, key)
    request = request._replace(wants_network=wants_network)
    with naming(path), opened(path) as file:
        file_format = format_of(file)
        is_safetensors = file_format is Format.SAFETENSORS
        if not is_safetensors or _core.Safetensors(file.name).description is None:
            from tinyenc.checkpoint.foreign._loading import load_foreign

            return load_foreign(file, file_format, request)
        contents = _load_own(_core.Container(file.name), key, with_training)
        _check_against(contents, request)
        return contents


def load_whole_field(path: str | os.PathLike[str]) -> Field:
    with naming(path):
        container = _core.Container(os.fspath(path))
        stored = container.contents(False)
        stored.require_field()
        tensors = _read(container, stored, stored.tensors)
        modules = {each.name: _module(each, tensors.pop(each.tensor)) for each in stored.models}
        return Field(modules, tensors, json_object(container.metadata))


def _load_own(container: _core.Container, key: str | None, with_training: bool) -> Contents:
    stored = container.contents(with_training)
    chosen = stored.choose(None if key is None else key.encode(errors="surrogatepass"))
    state = stored.training if with_training else None
    tensors = _read(container, stored, stored.tensors if state else [chosen.tensor])
    contents = _module(chosen, tensors.pop(chosen.tensor))
    if stored.is_field:
        if key is None and len(stored.tensors) > 1:
            problem = f"the field has arrays too; to take its module alone, pass key= {chosen.name}"
            contents = replace(contents, left_out=problem)
        return replace(contents, metadata={**json_object(container.metadata), **contents.metadata})
    if state is None:
        return contents
    loss, optimizer = json_object(state.loss), json_object(state.optimizer)
    arrays = {name.partition(".")[2]: tensor.storage for name, tensor in tensors.items()}
    training = Training(loss, optimizer, state.dtype, state.counters, arrays)
    return replace(contents, training=training)


def _read(
    container: _core.Container, stored: _core.StoredContents, names: Iterable[str]
) -> dict[str, Tensor]:
    """Checks the whole file, and gives these of its tensors."""
    loaded = stored.tensors
    tensors = {name: Tensor.empty(loaded[name].dtype, loaded[name].shape) for name in names}
    stored.read(container, {name: each.storage.ctypes.data for name, each in tensors.items()})
    return tensors


def _module(stored: _core.StoredModel, params: Tensor) -> Contents:
    if stored.warning:
        warn(stored.warning)
    return Contents(
        wrap(stored.model),
        params.to_numpy(),
        json_object(stored.metadata),
        params.dtype,
        has_rounded_tables=stored.has_rounded_tables,
    )


def _check_against(contents: Contents, request: Request) -> None:
    """A file of ours needs no arguments, but one that contradicts it shows a mix-up."""
    request.check("n_input_dims", contents.encoding.n_input_dims)
    request.check("n_output_dims", contents.n_output_dims)
    if request.encoding is None:
        return
    found = contents.encoding
    expected = create(found.n_input_dims, request.encoding)
    if len(expected.levels) == len(found.levels):
        expected = _levels.with_choices_of(found, expected, request.encoding)
    require_equal("encoding", expected.hyperparams(), found.hyperparams())
    if request.network is not None and contents.network is not None:
        network = _factory.canonical_form("network", request.network)
        require_equal("network", network, contents.network)
