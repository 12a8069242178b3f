"""Checkpoints that describe themselves, and readers for those of other programs."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tinyenc._arrays import Array
    from tinyenc._encoding import Encoding
    from tinyenc._model import Model

__all__: list[str] = []  # `tinyenc` has the public names.

# Each function imports what does its work, since NumPy and pydantic are slow to import.


def save(
    path: str | os.PathLike[str],
    encoding: Encoding | Model,
    params: Any = None,
    *,
    metadata: Mapping[str, Any] | None = None,
) -> None:
    """Writes an encoding or a model, with its flat array or tensor, as a safetensors file.

    The parameters keep their type. `metadata` is whatever JSON can hold. If writing fails, the file
    that was at `path` stays as it was.
    """
    from tinyenc.checkpoint._contents import Contents
    from tinyenc.checkpoint._saving import save_contents

    save_contents(path, Contents(encoding, params, {} if metadata is None else metadata))


def load(
    path: str | os.PathLike[str],
    *,
    config: Any = None,
    n_input_dims: int | None = None,
    n_output_dims: int | None = None,
    key: str | None = None,
) -> tuple[Encoding, Array]:
    """Reads an encoding and its flat parameters, leaving out any network.

    A file of ours needs only `path`, and gives the type that was saved (bfloat16 as float32). One
    of tiny-cuda-nn, instant-ngp, PyTorch or nerfstudio gives float32, and may need:

    - `config`: a whole config or a bare encoding, or the path of a file that holds one;
    - `n_input_dims`: the encoding's inputs;
    - `n_output_dims`: the network's outputs, to check the size exactly;
    - `key`: the name of the parameters, where the file has several sets.

    A file that is damaged or does not fit raises `CheckpointError`. Whatever had to be assumed
    gives a `ConfigWarning`.
    """
    from tinyenc.checkpoint._loading import load_contents

    return load_contents(
        path, config=config, n_input_dims=n_input_dims, n_output_dims=n_output_dims, key=key
    ).without_network()


def load_model(
    path: str | os.PathLike[str],
    *,
    config: Any = None,
    n_input_dims: int | None = None,
    n_output_dims: int | None = None,
    key: str | None = None,
) -> tuple[Model | Encoding, Array]:
    """Reads a model and its flat parameters. A file with no network gives its `Encoding`.

    The files, the arguments and the errors are those of `load`. Another program's file does not
    record the network's outputs, so without `n_output_dims` the model has their padding too.
    """
    from tinyenc.checkpoint._loading import load_contents

    contents = load_contents(
        path, config=config, n_input_dims=n_input_dims, n_output_dims=n_output_dims, key=key
    )
    return contents.model, contents.params


def read_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The `metadata` that a file was saved with, once the whole file has passed its checksum."""
    from tinyenc.checkpoint._container import Container
    from tinyenc.checkpoint._errors import naming, parse
    from tinyenc.checkpoint._formats import opened
    from tinyenc.checkpoint._header import Header

    with naming(path), opened(path) as file:
        container = Container(file)
        container.verify()
        return parse(Header, container.description, "header").metadata
