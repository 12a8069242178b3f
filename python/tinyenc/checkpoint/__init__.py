"""Checkpoints that describe themselves, and readers for those of other programs."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tinyenc import _core

if TYPE_CHECKING:
    from tinyenc._arrays import Array
    from tinyenc._model import AnyModel, Encoding

__all__: list[str] = []  # `tinyenc` has the public names.

# Each function imports what does its work, since NumPy and pydantic are slow to import.


def save(
    path: str | os.PathLike[str],
    encoding: AnyModel | Mapping[str, Any],
    params: Any = None,
    *,
    metadata: Mapping[str, Any] | None = None,
    table_bits: int | None = None,
) -> None:
    """Writes an encoding, a model or a whole field as a checkpoint, which is a safetensors file.

    The file holds the config too, so loading it needs nothing else. A *field* is several models and
    other arrays that belong together, such as the two networks of a NeRF and its bounding box.

    Args:
        path: The file to write. If writing fails, the file that was there stays as it was.
        encoding: An `Encoding` or a `Model`, or for a field a mapping from names to its parts. A
            part is a pair `(model, params)`, an encoding that has no parameters, or any array.
        params: The [n_params] parameters, as an array or a tensor, which keep their type. It is
            None for a field, and for an encoding that has no parameters.
        metadata: A dict of anything that JSON can hold. `read_metadata` gives it back.
        table_bits: With 8, each value of a table is rounded to one byte. The network's parameters
            are then stored as float32, and every reader gets float32 for both.

    Raises:
        ValueError: The parameters do not have the model's size, a table to be rounded is not
            finite, or `path` ends as another format's name does, such as in `.pt`.
        TypeError: An argument or a part has a type that cannot be saved.
        OSError: The file cannot be written.

    Examples:
        >>> grid = tinyenc.create(3, {"otype": "HashGrid", "n_levels": 2})
        >>> params, box = grid.init_params(), np.array([-1.0, 1.0])
        >>> tinyenc.save("grid.safetensors", grid, params)
        >>> tinyenc.save("scene.safetensors", {"density": (grid, params), "box": box})
    """
    from tinyenc.checkpoint._contents import Contents
    from tinyenc.checkpoint._saving import field_of, save_contents, save_field

    metadata = {} if metadata is None else metadata
    if not isinstance(encoding, Mapping):
        return save_contents(path, Contents(encoding, params, metadata), table_bits)
    if params is not None:
        raise TypeError("params: expected none with a field, which pairs each model with its own")
    save_field(path, field_of(encoding.items(), metadata), table_bits)


def load(
    path: str | os.PathLike[str],
    *,
    config: Any = None,
    n_input_dims: int | None = None,
    n_output_dims: int | None = None,
    key: str | None = None,
) -> tuple[Encoding, Array]:
    """Reads an encoding and its parameters from a checkpoint, and leaves out any network.

    A file of tinyenc's needs only `path`, and a field also the `key` of one module. A file of
    tiny-cuda-nn, instant-ngp, PyTorch or nerfstudio may need the other arguments, and its error
    says which. A file that the arguments leave in doubt is refused.

    Args:
        path: The file to read.
        config: A whole config or that of an encoding alone, or the path of a file that holds one.
        n_input_dims: The number of the encoding's inputs.
        n_output_dims: The number of the network's outputs, which is needed if it is more than 16.
        key: The name of the parameters to read, where the file has several sets.

    Returns:
        The `Encoding` and its [n_params] parameters. From a file of tinyenc's they have the type
        that was saved, with bfloat16 and 8 bits as float32. From any other they are float32.

    Raises:
        CheckpointError: The file is damaged, or does not fit the arguments.
        ConfigError: `config` is not valid.
        OSError: The file cannot be read.

    Examples:
        >>> grid = tinyenc.create(3, {"otype": "HashGrid", "n_levels": 2})
        >>> tinyenc.save("grid.safetensors", grid, grid.init_params())
        >>> encoding, params = tinyenc.load("grid.safetensors")
        >>> encoding == grid, params.shape
        (True, (73728,))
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
) -> tuple[AnyModel, Array]:
    """Reads a whole model and its parameters from a checkpoint.

    The files, the arguments and the errors are those of `load`. Another program's file does not
    record the number of outputs, so without `n_output_dims` the model has their padding too. A NeRF
    of instant-ngp has two models, which `key` names: "density", the default, and "colour".

    Returns:
        The `Model` and its [n_params] parameters. A file with no network gives its `Encoding`.

    Examples:
        >>> config = {"encoding": {"otype": "OneBlob"}, "network": {"n_neurons": 16}}
        >>> model = tinyenc.create_model(3, 1, config)
        >>> tinyenc.save("sdf.safetensors", model, model.init_params())
        >>> loaded, params = tinyenc.load_model("sdf.safetensors")
        >>> loaded == model
        True
    """
    from tinyenc.checkpoint._loading import load_contents

    contents = load_contents(
        path, config=config, n_input_dims=n_input_dims, n_output_dims=n_output_dims, key=key
    )
    return contents.model, contents.params


def load_field(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Reads all the parts of a field. To read one module alone, use `load_model` with its `key`.

    Args:
        path: A file that `tinyenc.save` or `tinyenc.torch.save` wrote from a field.

    Returns:
        A dict by name, with a pair `(model, params)` for each module and a NumPy array for each
        other part.

    Raises:
        CheckpointError: The file is damaged, or does not hold a field.
        OSError: The file cannot be read.

    Examples:
        >>> harmonics = tinyenc.create(3, {"otype": "SphericalHarmonics"})
        >>> tinyenc.save("scene.safetensors", {"view": harmonics, "box": np.array([-1.0, 1.0])})
        >>> tinyenc.load_field("scene.safetensors")["box"].tolist()
        [-1.0, 1.0]
    """
    from tinyenc.checkpoint._loading import load_whole_field

    field = load_whole_field(path)
    modules = {name: (each.model, each.params) for name, each in field.modules.items()}
    return modules | {name: tensor.to_numpy() for name, tensor in field.arrays.items()}


def read_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Reads the `metadata` that a checkpoint was saved with, after checking the whole file.

    Args:
        path: Any checkpoint of tinyenc's.

    Returns:
        The metadata, as a dict. A PyTorch module adds its own entry, "tinyenc.torch".

    Raises:
        CheckpointError: The file is damaged, or is not tinyenc's.
        OSError: The file cannot be read.

    Examples:
        >>> blob = tinyenc.create(3, {"otype": "OneBlob"})
        >>> tinyenc.save("blob.safetensors", blob, metadata={"scene": "fox"})
        >>> tinyenc.read_metadata("blob.safetensors")
        {'scene': 'fox'}
    """
    from tinyenc.checkpoint._container import json_object
    from tinyenc.checkpoint._errors import naming

    with naming(path):
        return json_object(_core.read_metadata(os.fspath(path)))
