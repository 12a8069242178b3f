"""The base class of the modules, with all that concerns their parameters and their state."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, cast

import torch
from torch import Tensor
from torch.types import Device

from tinyenc import _stored
from tinyenc._model import AnyModel
from tinyenc._results import Layer, Level
from tinyenc.checkpoint._contents import Contents
from tinyenc.checkpoint._saving import checked_metadata, save_contents
from tinyenc.torch._modules import attributes
from tinyenc.torch._modules.linears import packed
from tinyenc.torch._modules.origin import origin_of
from tinyenc.torch._modules.routing import RoutedModule
from tinyenc.torch._native.model_text import text_of
from tinyenc.torch._other_state import refuse_other_state
from tinyenc.torch._sharding import first_local_index, is_sharded, local, whole
from tinyenc.torch._tensors import device_or_default, level_tensor

METADATA_KEY = "tinyenc.torch"


class Module(RoutedModule):
    """The base class of `Encoding`, `Network` and `NetworkWithInputEncoding`.

    It is a `torch.nn.Module` that maps [..., n_input_dims] to [..., n_output_dims]. Use it in
    annotations and with `isinstance`, and make one of the three subclasses. Setting an attribute
    to a value that makes no sense raises an error at once.

    Attributes:
        params: The flat `torch.nn.Parameter` that is the module's whole state: a network's
            matrices, biases and gains, then the encoding's tables. It starts as float32, and may be
            empty.
        n_input_dims: The number of coordinates of a point.
        n_output_dims: The number of outputs for a point.
        seed: The seed of the initial parameters, which is 1337 by default.
        encoding_config: A copy of the encoding's config as given, or None in a `Network`.
        network_config: A copy of the network's config as given, or None in an `Encoding`.
        jit_fusion: A flag that programs written for tiny-cuda-nn set. It changes nothing.

    Examples:
        >>> module = tcnn.Encoding(3, {"otype": "Frequency", "n_frequencies": 4})
        >>> isinstance(module, tcnn.Module), module.n_output_dims
        (True, 24)
    """

    __module__ = "tinyenc.torch"

    encoding_config = attributes.given_config("encoding_config")
    network_config = attributes.given_config("network_config")
    jit_fusion: bool = False

    def __init__(
        self,
        model: AnyModel,
        seed: int,
        dtype: torch.dtype | None,
        device: Device,
        params: Tensor | None = None,
        **given_configs: Any,
    ) -> None:
        super().__init__(model, dtype)
        vars(self).update({name: attributes.snapshot(each) for name, each in given_configs.items()})
        # A checkpoint brings its parameters, and must load even if its seed is out of range.
        self.seed = seed if params is not None else attributes.seed(seed)
        device = device_or_default(device)
        params = self._initial_params(seed, device) if params is None else params.to(device)
        self.params = torch.nn.Parameter(params)

    @property
    def levels(self) -> tuple[Level, ...]:
        """A `Level` for each level of every Grid and Permuto inside, with offsets into `params`."""
        return self._model.levels

    def level(self, index: int) -> Tensor:
        """Gives the table of one level, as a view of `params`.

        Args:
            index: The place of the level in `levels`. A negative one counts from the end.

        Returns:
            A [rows, n_features] tensor, through which gradients reach `params`. Write to it under
            `torch.no_grad()`.

        Raises:
            IndexError: The module has no such level.

        Examples:
            >>> module = tcnn.Encoding(3, {"otype": "HashGrid", "n_levels": 2}, device="cpu")
            >>> module.level(0).shape
            torch.Size([4096, 2])
            >>> weight_decay = module.level(-1).square().mean()
        """
        levels = self.levels
        if not -len(levels) <= operator.index(index) < len(levels):
            raise IndexError(f"level: expected an index below {len(levels)}, got {index}")
        level = levels[index]
        values = self.params.narrow(0, level.offset, level.rows * level.n_features)
        return values.view(level.rows, level.n_features)

    @property
    def layers(self) -> list[Layer]:
        """A `Layer` for each layer of the network, with views of its parameters in `params`.

        Gradients reach `params` through the views. Write to them under `torch.no_grad()`. An
        `Encoding` has no layers.

        Examples:
            >>> module = tcnn.Network(3, 1, {"n_neurons": [32], "use_bias": True}, device="cpu")
            >>> [tuple(layer.matrix.shape) for layer in module.layers]
            [(32, 16), (16, 32)]
        """
        return self._model.layers(cast(Any, self.params))

    def load_layers(self, linears: Iterable[torch.nn.Linear]) -> None:
        """Copies PyTorch's layers into the network, which then computes what they computed.

        The layers read the encoding's outputs without any padding, or else as an `Encoding` module
        gives them. A layer in `skips` reads the previous layer's outputs first. The weights of all
        other padding become 0, and the encoding's own parameters stay as they are.

        Args:
            linears: A `torch.nn.Linear` for each layer, from the first to the last. It may have
                either of PyTorch's weight norms, whether or not this network has `weight_norm`.

        Raises:
            TypeError: Something in `linears` is not a `torch.nn.Linear`.
            ValueError: The number of layers or a shape is wrong, or a layer has a bias and the
                network has none. The module is then unchanged.

        Examples:
            >>> module = tcnn.Network(3, 1, {"n_neurons": [32], "use_bias": True}, device="cpu")
            >>> module.load_layers([torch.nn.Linear(3, 32), torch.nn.Linear(32, 1)])
        """
        values = packed(self._model, linears)
        with torch.no_grad():
            shard, first = local(self.params), first_local_index(self.params)
            own = values[first : first + len(shard)]
            shard[: len(own)].copy_(own)

    def hyperparams(self) -> dict[str, Any]:
        """Gives the canonical config, which has every default filled in and no aliases.

        Returns:
            A new dict. That of an `Encoding` is the encoding's config, and that of the other
            modules has the sections "encoding" and "network".

        Examples:
            >>> tcnn.Encoding(3, {"otype": "OneBlob"}).hyperparams()
            {'otype': 'OneBlob', 'n_bins': 16}
        """
        return self._model.hyperparams()

    def reset_parameters(self) -> None:
        """Gives `params` the initial values of `seed` again, as is needed after `to_empty`.

        Examples:
            >>> module = tcnn.Encoding(3, {"otype": "HashGrid", "n_levels": 2}, device="meta")
            >>> module.to_empty(device="cpu").reset_parameters()
        """
        device = self.params.device if self.params.is_meta else torch.device("cpu")
        with torch.no_grad():
            shard, first = local(self.params), first_local_index(self.params)
            shard.copy_(self._initial_params(self.seed, device)[first : first + len(shard)])

    def save(
        self,
        path: str | os.PathLike[str],
        metadata: Mapping[str, Any] | None = None,
        *,
        table_bits: int | None = None,
    ) -> None:
        """Writes a checkpoint, from which `tinyenc.torch.load` makes this module again.

        The file holds the config, the parameters in their own type, `seed`, `dtype`, `loss_scale`
        and `max_level`. Under FSDP2 every process must call this, since it gathers the shards.
        Parametrized `params` are saved as the values that they have now.

        Args:
            path: The file to write. If writing fails, the file that was there stays as it was.
            metadata: A dict of anything that JSON can hold. `tinyenc.read_metadata` gives it back.
            table_bits: With 8, each value of a table is rounded to one byte, as in `tinyenc.save`.

        Raises:
            TypeError: `metadata` holds something that JSON cannot.
            ValueError: The module has other state than `params`, such as a subclass's buffers, or
                `path` ends as another format's name does, such as in `.pt`.
            OSError: The file cannot be written.

        Examples:
            >>> module = tcnn.Encoding(3, {"otype": "HashGrid", "n_levels": 2}, device="cpu")
            >>> module.save("grid.safetensors", metadata={"step": 100})
            >>> tinyenc.read_metadata("grid.safetensors")["step"]
            100
        """
        metadata = checked_metadata({} if metadata is None else metadata)
        refuse_other_state(self, ["params"])
        save_contents(path, self._contents(metadata), table_bits)

    def _contents(self, metadata: Mapping[str, Any]) -> Contents:
        settings = {
            "seed": self.seed,
            "dtype": self._dtype and str(self._dtype).removeprefix("torch."),
            "loss_scale": self._loss_scale,
            "max_level": self.max_level,
        }
        metadata = {**metadata, METADATA_KEY: settings}
        model = self._model.with_max_level(self._max_level)
        return Contents(model, whole(self.params.detach()), metadata)

    @property
    def native_tcnn_module(self) -> NativeFacts:
        """A stand-in for the C++ object of tiny-cuda-nn's modules, for programs that ask it things.

        It has the methods `n_input_dims()`, `n_output_dims()`, `n_params()`, `hyperparams()` and
        `initial_params(seed)`. As there, the outputs of a network include its padding.
        """
        return NativeFacts(self)

    def extra_repr(self) -> str:
        """Gives the sizes, the seed, the type and the config, which `print(module)` shows."""
        return (
            f"n_input_dims={self.n_input_dims}, n_output_dims={self.n_output_dims}, "
            f"seed={self.seed}, dtype={self.dtype}, hyperparams={self.hyperparams()}"
        )

    def _initial_params(self, seed: int, device: torch.device) -> Tensor:
        seed = attributes.seed(seed)
        if device.type == "meta":
            return torch.empty(self._model.n_params, dtype=torch.float32, device=device)
        params = torch.empty(self._model.n_params, dtype=torch.float32, device="cpu")
        self._model._native.init_params(params.data_ptr(), seed)
        return params.to(device)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Module:
        before = self.params.dtype
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        if self.params.dtype != before:  # After `.half()` or `.double()`, the output follows.
            self._dtype, self._kernels = attributes.dtype(self.params.dtype), None
        return self

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        """Adds the likely cause to PyTorch's error about parameters of the wrong size."""
        super()._load_from_state_dict(state, prefix, *rest)
        params, model, errors = state.get(f"{prefix}params"), self._model, rest[-1]
        if isinstance(params, Tensor) and params.dim() == 1 and len(params) != model.n_params:
            from tinyenc.checkpoint.foreign._other_sizes import likely_cause

            errors.append(f"{prefix}params: {likely_cause(model, len(params))}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "params":
            attributes.check_replacement(name, value, (self._model.n_params,))
            # FSDP2 cannot reduce an empty gradient, though DistributedDataParallel insists on one.
            if is_sharded(value) and value.numel() == 0:
                value.requires_grad_(False)
        elif name == "jit_fusion" and value not in (True, False):
            raise TypeError(f"jit_fusion: expected True or False, got {value!r}")
        elif name == "seed" and name in vars(self):
            value = attributes.seed(value)
        elif name in ("n_input_dims", "n_output_dims") and name in vars(self):
            return attributes.check_size(name, vars(self)[name], value)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        # These follow from the rest, or cannot be pickled.
        derived = ("_model_text", "_origin", "_kernels", "_level_tensor", "_compiled_call_impl")
        return {name: value for name, value in vars(self).items() if name not in derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_stored.module_state(state))  # type: ignore[no-untyped-call]
        self._model_text, self._origin = text_of(self._model), origin_of(self._model)
        self._level_tensor, self._kernels = level_tensor(self._max_level), None


class NativeFacts:
    """Answers the questions that programs put to the C++ object of tiny-cuda-nn's modules."""

    def __init__(self, module: Module) -> None:
        self._module = module

    def n_input_dims(self) -> int:
        return self._module.n_input_dims

    def n_output_dims(self) -> int:
        """As in tiny-cuda-nn, this includes the padding of a network's last layer."""
        layers = self._module._model._native.layers
        return layers[-1].n_outputs if layers else self._module.n_output_dims

    def n_params(self) -> int:
        return self._module._model.n_params

    def hyperparams(self) -> dict[str, Any]:
        return self._module.hyperparams()

    def initial_params(self, seed: int) -> Tensor:
        return self._module._initial_params(seed, self._module.params.device)
