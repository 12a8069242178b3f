"""A field of several modules, into one checkpoint and out of it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.types import Device

from tinyenc.checkpoint._contents import Contents
from tinyenc.checkpoint._errors import CheckpointError, naming
from tinyenc.checkpoint._loading import load_whole_field
from tinyenc.checkpoint._request import require_equal
from tinyenc.checkpoint._saving import checked_metadata, field_of, save_field
from tinyenc.torch._convolution.layer import Convolution
from tinyenc.torch._modules.base import Module
from tinyenc.torch._other_state import refuse_other_state
from tinyenc.torch._sharding import whole
from tinyenc.torch._tensors import device_or_default, from_stored

CONVOLUTIONS_KEY = "tinyenc.convolutions"


def save(
    path: str | os.PathLike[str],
    field: torch.nn.Module | Mapping[str, Any],
    metadata: Mapping[str, Any] | None = None,
    *,
    table_bits: int | None = None,
) -> None:
    """Writes a field into one checkpoint. A *field* is a model with tinyenc's modules inside.

    Each of tinyenc's modules is saved under its name, with its config, so that `load` can read it
    alone. Every other tensor of the state, such as a bounding box, is saved as an array.

    Args:
        path: The file to write. If writing fails, the file that was there stays as it was.
        field: A `torch.nn.Module`, or a mapping from names to modules and tensors.
        metadata: A dict of anything that JSON can hold. `tinyenc.read_metadata` gives it back.
        table_bits: With 8, each value of a table is rounded to one byte, as in `tinyenc.save`.

    Raises:
        TypeError: A part of `field` or of `metadata` has a type that cannot be saved.
        ValueError: Two parts have the same name, or `path` ends as another format's name does. Or
            `field` is itself one of tinyenc's modules and has other state, such as a subclass's
            buffers. Give it a name then, as in `{"model": module}`.
        OSError: The file cannot be written.

    Examples:
        >>> grid = tcnn.Encoding(3, {"otype": "HashGrid", "n_levels": 2})
        >>> nerf = torch.nn.ModuleDict({"grid": grid, "head": torch.nn.Linear(4, 1)})
        >>> tcnn.save("nerf.safetensors", nerf)
        >>> tcnn.load("nerf.safetensors", key="grid").n_output_dims
        4
    """
    if not isinstance(field, torch.nn.Module | Mapping):
        raise TypeError(f"field: expected a module or a mapping, got {type(field).__name__}")
    if isinstance(field, torch.nn.Module) and "" in (ours := _our_modules(field)):
        refuse_other_state(ours[""], ["params"], values_suffice=False)
        return Module.save(ours[""], path, metadata, table_bits=table_bits)
    parts: dict[Any, Any] = {}
    for name, part in _parts_of(field):
        if name in parts:
            raise ValueError(f"field: two parts have the name {name!r}")
        parts[name] = whole(part) if isinstance(part, torch.Tensor) else part
    metadata = checked_metadata({} if metadata is None else metadata)
    if configs := dict(_convolution_configs(field)):
        metadata[CONVOLUTIONS_KEY] = configs
    save_field(path, field_of(parts.items(), metadata), table_bits)


def load_field(
    path: str | os.PathLike[str], *, into: torch.nn.Module | None = None, device: Device = None
) -> dict[str, Any]:
    """Reads all the parts of a field.

    Args:
        path: A file that `tinyenc.torch.save` or `tinyenc.save` wrote from a field.
        into: A module like the one that was saved. The values are then copied into it too.
        device: Where the result goes. By default this is the CPU if `into` is given, and else the
            current GPU, if there is one.

    Returns:
        A dict by name, with a new module for each of tinyenc's, and a tensor for each other part.

    Raises:
        CheckpointError: The file is damaged or holds no field, or the names, configs or shapes of
            `into` differ from the file's. `into` then stays as it was.
        OSError: The file cannot be read.

    Examples:
        >>> grid = tcnn.Encoding(3, {"otype": "HashGrid", "n_levels": 2})
        >>> nerf = torch.nn.ModuleDict({"grid": grid, "head": torch.nn.Linear(4, 1)})
        >>> tcnn.save("nerf.safetensors", nerf)
        >>> sorted(tcnn.load_field("nerf.safetensors", into=nerf))
        ['grid', 'head.bias', 'head.weight']
    """
    from tinyenc.torch._modules.loading import module_of  # It brings pydantic, which is slow.

    if not isinstance(into, torch.nn.Module | None):
        raise TypeError(f"into: expected a torch.nn.Module, got {type(into).__name__}")
    device = device_or_default("cpu" if device is None and into is not None else device)
    field = load_whole_field(path)
    tensors = {name: from_stored(stored, device) for name, stored in field.arrays.items()}
    with naming(path):
        modules = {name: module_of(each, device) for name, each in field.modules.items()}
        if into is not None:
            _check_convolutions(into, field.metadata.get(CONVOLUTIONS_KEY))
            _copy_into(into, modules, tensors)
    return modules | tensors


def _parts_of(part: Any, name: Any = None) -> Iterator[tuple[Any, Contents | Any]]:
    """Our modules and the other arrays, under the names that a state dict would give them."""
    prefix = "" if name is None else f"{name}."
    if isinstance(part, Mapping):
        for key, inner in part.items():
            yield from _parts_of(inner, prefix + key if isinstance(key, str) else key)
    elif isinstance(part, torch.nn.Module):
        ours = _our_modules(part, name or "")
        yield from ((each, module._contents({})) for each, module in ours.items())
        covered = {f"{each}.params" for each in ours}
        for key, value in part.state_dict(prefix=prefix).items():
            if not isinstance(value, torch.Tensor):
                raise TypeError(f"{key}: expected a tensor, got {type(value).__name__}")
            if _uncompiled(key) not in covered:
                yield _uncompiled(key), value
    else:
        yield name, part


def _our_modules(field: torch.nn.Module, prefix: str = "") -> dict[str, Module]:
    named = field.named_modules(prefix=prefix, remove_duplicate=False)
    return {_uncompiled(name): module for name, module in named if isinstance(module, Module)}


def _convolution_configs(part: Any, name: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """A convolution's tensors are saved as arrays, whose meaning depends on its config."""
    if isinstance(part, Mapping):
        for key, inner in part.items():
            yield from _convolution_configs(inner, f"{name}.{key}" if name else key)
    elif isinstance(part, torch.nn.Module):
        for each, module in part.named_modules(prefix=name, remove_duplicate=False):
            if isinstance(module, Convolution):
                yield _uncompiled(each), module.hyperparams()


def _check_convolutions(field: torch.nn.Module, stored: Any) -> None:
    for name, config in _convolution_configs(field):
        if isinstance(stored, dict) and name in stored:  # Older files have no configs.
            require_equal(name or "convolution", config, stored[name])


def _uncompiled(name: str) -> str:
    """`torch.compile` puts a step into each name, which would tie a file to compiled modules."""
    return ".".join(step for step in name.split(".") if step != "_orig_mod")


def _copy_into(
    field: torch.nn.Module, modules: dict[str, Module], tensors: dict[str, torch.Tensor]
) -> None:
    """Checks everything first, since `load_state_dict` copies what fits before it fails."""

    def facts_of(module: Module) -> dict[str, Any]:
        sizes = {"n_input_dims": module.n_input_dims, "n_output_dims": module.n_output_dims}
        return sizes | module.hyperparams()

    ours, wrapped_state = _our_modules(field), field.state_dict()
    own_state = {_uncompiled(name): value for name, value in wrapped_state.items()}
    state = dict(tensors)
    for name, module in modules.items():
        if name not in ours:
            raise CheckpointError(f"the file has the module {name!r}, which into= lacks")
        require_equal(name, facts_of(ours[name]), facts_of(module))
        if f"{name}.params" in own_state:  # Under a parametrization it is computed from arrays.
            state[f"{name}.params"] = module.params.detach()
    for name in own_state | state:
        if name not in own_state:
            raise CheckpointError(f"the file has {name!r}, which into= lacks")
        if name not in state:
            raise CheckpointError(f"into= has {name!r}, which the file lacks")
        if not torch.nn.parameter.is_lazy(own_state[name]):
            require_equal(f"{name}.shape", tuple(own_state[name].shape), tuple(state[name].shape))
    # The dict is reused for its record of each module's version.
    wrapped_state.update({name: state[_uncompiled(name)] for name in wrapped_state})
    field.load_state_dict(wrapped_state)
    for name, module in modules.items():
        ours[name].max_level = module.max_level
