"""The modules of tiny-cuda-nn's PyTorch binding."""

from __future__ import annotations

import operator
import os
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from tinyenc import _encoding
from tinyenc._function import Level
from tinyenc._model import Model, create_model
from tinyenc._settings import checked_loss_scale
from tinyenc.torch import _kernels, _old_pickles, _operators, _portable, _settings
from tinyenc.torch._description import describe
from tinyenc.torch._dispatch import is_plain
from tinyenc.torch._kernels import Settings
from tinyenc.torch._portable import Portable
from tinyenc.torch._sharding import first_local_index, is_sharded, local, whole
from tinyenc.torch._tensors import level_tensor, or_default, real_type

if TYPE_CHECKING:
    from torch.types import Device

    from tinyenc.checkpoint._contents import Contents

DEFAULT_SEED = 1337
METADATA_KEY = "tinyenc.torch"


class Module(torch.nn.Module):
    """What `Encoding`, `Network` and `NetworkWithInputEncoding` have in common.

    A module maps [..., n_input_dims] to [..., n_output_dims]. Its whole state is the flat `params`:
    a network's matrices and biases, then the encoding's tables.
    """

    __module__ = "tinyenc.torch"

    encoding_config: Any = None
    network_config: Any = None
    jit_fusion: bool = False
    """Accepted for tiny-cuda-nn's sake. It changes nothing."""
    _is_portable = False

    def __init__(
        self,
        model: _encoding.Encoding | Model,
        seed: int,
        dtype: torch.dtype | None,
        device: Device,
        params: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.n_input_dims = model.n_input_dims
        self.n_output_dims = model.n_output_dims
        self.seed = seed if params is not None else _settings.seed(seed)
        self.dtype = dtype
        self.max_level = None
        self._loss_scale: float | None = None
        self._model = model
        self._description = describe(model)
        self._kernels: _kernels.Kernels | None = None
        device = or_default(device)
        params = self._initial_params(seed, device) if params is None else params.to(device)
        self.params = torch.nn.Parameter(params)

    def forward(self, x: Tensor) -> Tensor:
        """Maps [..., n_input_dims] of any float type to [..., n_output_dims] of `self.dtype`."""
        route, points, params = self._prepare(x)
        y: Tensor = _operators.evaluate(route, points, params)
        return y if x.dim() == 2 else y.view(*x.shape[:-1], self.n_output_dims)

    def value_and_gradient(self, x: Tensor, output: int = 0) -> tuple[Tensor, Tensor]:
        """`y = self(x)`, and the gradient of `y[..., output]` with respect to `x`.

        The gradient has the shape of `x`, and is float32 unless the module is float64. Both results
        are differentiable, and `x` need not require a gradient. This is the fast way to normals:

            distance, normal = module.value_and_gradient(x)
            eikonal_loss = (normal.norm(dim=-1) - 1).square().mean()
        """
        width = self.n_output_dims
        if type(output) is not int or not 0 <= output < width:
            output = _settings.integer("output", output, -width, width - 1) % width
        route, points, params = self._prepare(x)
        y, gradient = _operators.value_and_gradient(route, points, params, output, width)
        if x.dim() == 2:
            return y, gradient
        return y.view(*x.shape[:-1], width), gradient.view(x.shape)

    def _prepare(self, x: Tensor) -> tuple[_operators.Route | Portable, Tensor, Tensor]:
        """The route of a call, its input as [points, inputs] of the real type, and `params`."""
        # `self.params` takes a slow `__getattr__`, which only replicas and parametrizations need.
        params = self._parameters.get("params")
        if params is None:
            params = self.params
        is_direct = x is not None and is_plain(x, params)
        if (
            is_direct
            and (kernels := self._kernels) is not None
            and x.dtype is kernels.real
            and params.dtype is kernels.params_dtype
            and x.device == params.device == kernels.device
            and len(shape := x.shape) > 0
            and shape[-1] == self.n_input_dims
        ):
            return kernels, x if len(shape) == 2 else x.reshape(-1, shape[-1]), params

        x = self._admit(x, params)
        dtype = self._dtype or _default_dtype(params)
        real = real_type(params, dtype)
        points = x if x.dim() == 2 else x.reshape(-1, self.n_input_dims)
        points = points if points.dtype == real else points.to(real)
        scale = self._loss_scale or _default_loss_scale(dtype)
        is_portable = self._is_portable or _portable.is_needed(params)
        if is_portable or params.is_meta or not is_direct:
            settings = Settings(self._description, dtype, self._level_tensor, scale)
            return Portable(settings) if is_portable else settings, points, params
        kernels = _kernels.bind(
            self._description, dtype, self._max_level, scale, params.device, real, params.dtype
        )
        if kernels is not self._kernels:  # Setting an attribute of a module is slow.
            self._kernels = kernels
        return kernels, points, params

    def _admit(self, x: Any, params: Tensor) -> Tensor:
        """Explains what is wrong with an input, or gives it on the device of the parameters."""
        if not isinstance(x, Tensor) or not x.is_floating_point():
            found = x.dtype if isinstance(x, Tensor) else type(x).__name__
            raise TypeError(f"x: expected a floating-point tensor, got {found}")
        if x.shape[-1:] != (self.n_input_dims,):
            raise ValueError(
                f"x: expected the shape [..., {self.n_input_dims}], got {list(x.shape)}"
            )
        if x.device == params.device:
            return x
        problem = (
            f"x: expected a tensor on {params.device}, as the module is, got one on {x.device}"
        )
        if not (x.is_cpu and params.is_cuda):
            raise ValueError(problem)
        # Programs written for tiny-cuda-nn rely on this copy.
        warnings.warn(f"{problem}; copying it on every call is slow", stacklevel=6)
        return x.to(params.device)

    @property
    def dtype(self) -> torch.dtype:
        """The output's type. None stands for float16 on a GPU and float32 on the CPU."""
        return self._dtype or _default_dtype(self.params)

    @dtype.setter
    def dtype(self, dtype: torch.dtype | None) -> None:
        self._dtype = _settings.dtype(dtype)
        self._kernels = None

    @property
    def loss_scale(self) -> float:
        """What a GPU multiplies gradients by inside a float16 network, against underflow."""
        return self._loss_scale or _default_loss_scale(self.dtype)

    @loss_scale.setter
    def loss_scale(self, scale: float) -> None:
        self._loss_scale = checked_loss_scale(scale)
        self._kernels = None

    @property
    def max_level(self) -> float | None:
        """The share of each table's levels that is on, as a hard level-of-detail ratio."""
        return self._max_level

    @max_level.setter
    def max_level(self, ratio: float | None) -> None:
        self._max_level = _settings.max_level(ratio)
        self._level_tensor = level_tensor(self._max_level)
        self._kernels = None

    @property
    def portable(self) -> bool:
        """Whether calls use PyTorch's own operators even where tinyenc's kernels could run."""
        return self._is_portable

    @portable.setter
    def portable(self, is_forced: bool) -> None:
        if not isinstance(is_forced, bool):
            raise TypeError(f"portable: expected True or False, got {is_forced!r}")
        self._is_portable = is_forced
        self._kernels = None

    @property
    def levels(self) -> tuple[Level, ...]:
        """The levels of every table inside, with their offsets into `params`."""
        return self._model.levels

    def level(self, index: int) -> Tensor:
        """One level as a [rows, features] view of `params`. Write to it under `torch.no_grad()`."""
        levels = self.levels
        if not -len(levels) <= operator.index(index) < len(levels):
            raise IndexError(f"level: expected an index below {len(levels)}, got {index}")
        level = levels[index]
        values = self.params.narrow(0, level.offset, level.rows * level.n_features)
        return values.view(level.rows, level.n_features)

    def hyperparams(self) -> dict[str, Any]:
        """The canonical config: the encoding's, or one with an "encoding" and a "network"."""
        return self._model.hyperparams()

    def reset_parameters(self) -> None:
        """Gives `params` the initial values of `seed` again, as is needed after `to_empty`."""
        device = self.params.device if self.params.is_meta else torch.device("cpu")
        with torch.no_grad():
            shard, first = local(self.params), first_local_index(self.params)
            shard.copy_(self._initial_params(self.seed, device)[first : first + len(shard)])

    def save(self, path: str | os.PathLike[str], metadata: Mapping[str, Any] | None = None) -> None:
        """Writes a checkpoint from which `tinyenc.torch.load` makes this module again.

        `metadata` is whatever JSON can hold, and `tinyenc.read_metadata` gives it back. Under
        FSDP2 every process must call this, since it gathers the shards.
        """
        from tinyenc.checkpoint._saving import save_contents

        if not isinstance(metadata, Mapping | None):
            raise TypeError(f"metadata: expected a mapping, got {type(metadata).__name__}")
        save_contents(path, self._contents(metadata or {}))

    def _contents(self, metadata: Mapping[str, Any]) -> Contents:
        from tinyenc.checkpoint._contents import Contents

        attributes = {
            "seed": self.seed,
            "dtype": self._dtype and str(self._dtype).removeprefix("torch."),
            "loss_scale": self._loss_scale,
            "max_level": self.max_level,
        }
        metadata = {**metadata, METADATA_KEY: attributes}
        return Contents(self._model, whole(self.params.detach()), metadata)

    @property
    def native_tcnn_module(self) -> _NativeFacts:
        """Answers the questions that programs put to tiny-cuda-nn's C++ object."""
        return _NativeFacts(self)

    def extra_repr(self) -> str:
        return (
            f"n_input_dims={self.n_input_dims}, n_output_dims={self.n_output_dims}, "
            f"seed={self.seed}, dtype={self.dtype}, hyperparams={self.hyperparams()}"
        )

    def _initial_params(self, seed: int, device: torch.device) -> Tensor:
        seed = _settings.seed(seed)
        if device.type == "meta":
            return torch.empty(self._model.n_params, dtype=torch.float32, device=device)
        params = torch.empty(self._model.n_params, dtype=torch.float32, device="cpu")
        self._model._native.init_params(params.data_ptr(), seed)
        return params.to(device)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Module:
        before = self.params.dtype
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        if self.params.dtype != before:  # After `.half()` or `.double()`, so is the output.
            self.dtype = self.params.dtype
        return self

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        super()._load_from_state_dict(state, prefix, *rest)
        params, model, errors = state.get(f"{prefix}params"), self._model, rest[-1]
        if isinstance(params, Tensor) and params.dim() == 1 and len(params) != model.n_params:
            from tinyenc.checkpoint._levels import explain_other_size

            encoding = model.encoding if isinstance(model, Model) else model
            size = len(params) - model.n_params + encoding.n_params
            if explanation := explain_other_size(encoding, size):
                errors.append(f"{prefix}params: {explanation}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "params":
            _settings.check_replacement(name, value, (self._model.n_params,))
            # FSDP2 cannot reduce an empty gradient, though DistributedDataParallel insists on one.
            if is_sharded(value) and value.numel() == 0:
                value.requires_grad_(False)
        elif name == "jit_fusion" and value not in (True, False):
            raise TypeError(f"jit_fusion: expected True or False, got {value!r}")
        elif not name.startswith("_") and name in self.__dict__:
            value = _settings.changed(name, self.__dict__[name], value)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        derived = ("_description", "_kernels", "_level_tensor", "_compiled_call_impl")
        return {name: value for name, value in vars(self).items() if name not in derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_old_pickles.upgraded(state))  # type: ignore[no-untyped-call]
        self._description = describe(self._model)
        self._level_tensor, self._kernels = level_tensor(self._max_level), None


class Encoding(Module):
    """An input encoding, from its tiny-cuda-nn config.

    `dtype` is the output's type, by default float16 on a GPU and float32 on the CPU. `device` is
    by default the current GPU, if there is one. `strict` makes a config's warnings errors.
    """

    __module__ = "tinyenc.torch"

    def __init__(
        self,
        n_input_dims: int,
        encoding_config: Any,
        seed: int = DEFAULT_SEED,
        dtype: torch.dtype | None = None,
        *,
        device: Device = None,
        strict: bool = False,
    ) -> None:
        encoding = _encoding.create(n_input_dims, encoding_config, strict=strict)
        super().__init__(encoding, seed, dtype, device)
        self.encoding_config = encoding_config


class NetworkWithInputEncoding(Module):
    """An input encoding and then a multilayer perceptron. The options are those of `Encoding`."""

    __module__ = "tinyenc.torch"

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        encoding_config: Any,
        network_config: Any,
        seed: int = DEFAULT_SEED,
        *,
        dtype: torch.dtype | None = None,
        device: Device = None,
        strict: bool = False,
    ) -> None:
        config = {"encoding": encoding_config, "network": network_config}
        model = create_model(n_input_dims, n_output_dims, config, strict=strict)
        super().__init__(model, seed, dtype, device)
        self.encoding_config = encoding_config
        self.network_config = network_config


class Network(Module):
    """A multilayer perceptron. The options are those of `Encoding`."""

    __module__ = "tinyenc.torch"

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        network_config: Any,
        seed: int = DEFAULT_SEED,
        *,
        dtype: torch.dtype | None = None,
        device: Device = None,
        strict: bool = False,
    ) -> None:
        config = {"encoding": None, "network": network_config}
        model = create_model(n_input_dims, n_output_dims, config, strict=strict)
        super().__init__(model, seed, dtype, device)
        self.network_config = network_config


class _NativeFacts:
    def __init__(self, module: Module) -> None:
        self._module = module

    def n_input_dims(self) -> int:
        return self._module.n_input_dims

    def n_output_dims(self) -> int:
        """A network's includes its padding."""
        layers = self._module._model._native.layers
        return layers[-1][0] if layers else self._module.n_output_dims

    def n_params(self) -> int:
        return self._module._model.n_params

    def hyperparams(self) -> dict[str, Any]:
        return self._module.hyperparams()

    def initial_params(self, seed: int) -> Tensor:
        return self._module._initial_params(seed, self._module.params.device)


def _default_loss_scale(dtype: torch.dtype) -> float:
    return 128.0 if dtype == torch.float16 else 1.0


def _default_dtype(params: Tensor) -> torch.dtype:
    return torch.float16 if params.is_cuda and params.dtype == torch.float32 else params.dtype
