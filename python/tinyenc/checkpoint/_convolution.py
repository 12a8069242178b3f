"""A continuous convolution with its parameters, into a file and out of one."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from tinyenc.checkpoint import _container
from tinyenc.checkpoint._container import Container
from tinyenc.checkpoint._errors import CheckpointError, config_from_file, naming, parse
from tinyenc.checkpoint._formats import opened
from tinyenc.checkpoint._header import ConvolutionHeader
from tinyenc.checkpoint._saving import checked_metadata
from tinyenc.checkpoint._tensor import Tensor
from tinyenc.config._convolution import Layout


class StoredConvolution(NamedTuple):
    layout: Layout
    tensors: dict[str, Tensor]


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


def holds_convolution(path: str | os.PathLike[str]) -> bool:
    """False for a file that cannot be read, too: whoever reads it next will say why."""
    try:
        with opened(path) as file:
            return Container(file).description.get("kind") == "convolution"
    except (CheckpointError, OSError):
        return False


def load_convolution(path: str | os.PathLike[str], **request: Any) -> StoredConvolution:
    """`request` has the arguments that only an encoding's file takes, which must be None."""
    with naming(path), opened(path) as file:
        if given := [name for name, value in request.items() if value is not None]:
            raise CheckpointError(f"the file holds a convolution, which takes no {given[0]}=")
        container = Container(file)
        container.verify()
        header = parse(ConvolutionHeader, container.description, "header")
        with config_from_file():
            layout = Layout.of(header.in_channels, header.out_channels, header.config, strict=True)
        return StoredConvolution(layout, container.read(layout.shapes()))
