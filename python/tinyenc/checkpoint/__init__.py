"""Checkpoints that describe themselves, and readers for those of other programs."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tinyenc import _core

if TYPE_CHECKING:
    from tinyenc._arrays import Array
    from tinyenc._encoding import Encoding
    from tinyenc._model import Model

__all__: list[str] = []  # `tinyenc` has the public names.

# Each function imports what does its work, since NumPy and pydantic are slow to import.


def save(
    path: str | os.PathLike[str],
    encoding: Encoding | Model | Mapping[str, Any],
    params: Any = None,
    *,
    metadata: Mapping[str, Any] | None = None,
) -> None:
    """Writes an encoding or a model, with its flat array or tensor, as a safetensors file.

    The parameters keep their type. `metadata` is whatever JSON can hold. If writing fails, the file
    that was at `path` stays as it was.

    A mapping is saved as a field. Each value is a pair (model, params), an encoding that has no
    parameters, or any other array:

        tinyenc.save(path, {"density": (model, params), "directions": harmonics, "box": box})
    """
    from tinyenc.checkpoint._contents import Contents
    from tinyenc.checkpoint._saving import field_of, save_contents, save_field

    metadata = {} if metadata is None else metadata
    if not isinstance(encoding, Mapping):
        return save_contents(path, Contents(encoding, params, metadata))
    if params is not None:
        raise TypeError("params: expected none with a field, which pairs each model with its own")
    save_field(path, field_of(encoding.items(), metadata))


def load(
    path: str | os.PathLike[str],
    *,
    config: Any = None,
    n_input_dims: int | None = None,
    n_output_dims: int | None = None,
    key: str | None = None,
) -> tuple[Encoding, Array]:
    """Reads an encoding and its flat parameters, leaving out any network.

    A file of ours needs only `path`, or for a field the `key` of a module, and gives the type that
    was saved (bfloat16 as float32). One of tiny-cuda-nn, instant-ngp, PyTorch or nerfstudio gives
    float32, and may need:

    - `config`: a whole config or a bare encoding, or the path of a file that holds one;
    - `n_input_dims`: the encoding's inputs;
    - `n_output_dims`: the network's outputs, to check the size exactly;
    - `key`: the name of the parameters, where the file has several sets.

    A file that is damaged or does not fit raises `CheckpointError`. Whatever had to be assumed
    gives a `ConfigWarning`.
    """
    from tinyenc.checkpoint._loading import load_contents

    return load_contents(
        path,
        config=config,
        n_input_dims=n_input_dims,
        n_output_dims=n_output_dims,
        key=key,
        wants_network=False,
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
    An instant-ngp NeRF has two models, which `key` names: "density", the default, and "colour".
    """
    from tinyenc.checkpoint._loading import load_contents

    contents = load_contents(
        path, config=config, n_input_dims=n_input_dims, n_output_dims=n_output_dims, key=key
    )
    return contents.model, contents.params


def load_field(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Reads all of a field, by name: a pair (model, params) for each module, and each array.

    To read one module alone, give its name to `load_model` as `key`.
    """
    from tinyenc.checkpoint._loading import load_whole_field

    field = load_whole_field(path)
    modules = {name: (each.model, each.params) for name, each in field.modules.items()}
    return modules | {name: tensor.to_numpy() for name, tensor in field.arrays.items()}


def read_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The `metadata` that a file was saved with, once the whole file has passed its checksum."""
    from tinyenc.checkpoint._container import json_object
    from tinyenc.checkpoint._errors import naming

    with naming(path):
        return json_object(_core.read_metadata(os.fspath(path)))
