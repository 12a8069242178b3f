"""A continuous convolution with its parameters, into a file and out of one."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from tinyenc import _core
from tinyenc.checkpoint import _container
from tinyenc.checkpoint._errors import CheckpointError, config_from_file, naming
from tinyenc.checkpoint._saving import checked_metadata
from tinyenc.checkpoint._tensor import Tensor
from tinyenc.config._convolution import Layout


def save_convolution(
    path: str | os.PathLike[str],
    layout: Layout,
    parameters: Mapping[str, Any],
    metadata: Mapping[str, Any],
) -> None:
    tensors = {name: Tensor.of(name, values) for name, values in parameters.items()}
    shapes = {name: tensor.storage.shape for name, tensor in tensors.items()}
    if shapes != layout.shapes():
        raise ValueError(f"parameters: expected the shapes {layout.shapes()}, got {shapes}")
    description = {
        "kind": "convolution",
        **layout._asdict(),
        "metadata": checked_metadata(metadata),
    }
    _container.write(path, description, tensors)


def load_convolution(
    path: str | os.PathLike[str], **request: Any
) -> tuple[Layout, dict[str, Tensor]]:
    """`request` has the arguments that only an encoding's file takes, which must be None."""
    with naming(path):
        if given := [name for name, value in request.items() if value is not None]:
            raise CheckpointError(f"the file holds a convolution, which takes no {given[0]}=")
        container = _core.Container(os.fspath(path))
        _container.read(container)
        container.check_members("convolution")
        header = _container.json_object(container.tensors.description or "")
        with config_from_file():
            layout = Layout.of(*(header[name] for name in Layout._fields), strict=True)
        container.require(layout.shapes())
        return layout, _container.read(container, layout.shapes())
