"""The modules of tiny-cuda-nn's PyTorch binding."""

from __future__ import annotations

import numbers
import operator
import os
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from tinyenc import _encoding, _network
from tinyenc._encoding import Level
from tinyenc.config import _factory
from tinyenc.torch import _eager, _perceptron
from tinyenc.torch._mlp import Mlp
from tinyenc.torch._tensors import TYPES, or_default, real_type

if TYPE_CHECKING:
    from torch.types import Device

DEFAULT_SEED = 1337
IDENTITY = {"otype": "Identity"}
METADATA_KEY = "tinyenc.torch"


class Module(torch.nn.Module):
    """What `Encoding`, `Network` and `NetworkWithInputEncoding` have in common.

    A module maps [..., n_input_dims] to [..., n_output_dims]. Its whole state is the flat `params`:
    a network's matrices, then the encoding's tables.
    """

    encoding_config: Any = None
    network_config: Any = None
    jit_fusion: bool = False
    """Accepted for tiny-cuda-nn's sake. It changes nothing."""

    def __init__(
        self,
        encoding: _encoding.Encoding,
        mlp: Mlp | None,
        seed: int,
        dtype: torch.dtype | None,
        device: Device,
        params: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.n_input_dims = encoding.n_input_dims
        self.n_output_dims = mlp.n_outputs if mlp else encoding.n_output_dims
        self.seed = seed
        self.dtype = dtype
        self.max_level = None
        self._loss_scale: float | None = None
        self._encoding = encoding
        # As plain values, which a compiler can read.
        self._encoding_key = encoding._native.hyperparams, encoding.alignment
        self._mlp = mlp
        self._sizes = [*(mlp.sizes if mlp else ()), encoding.n_params]
        if params is None:
            params = self._initial_params(seed)
        self.params = torch.nn.Parameter(params.to(or_default(device)))

    def forward(self, x: Tensor) -> Tensor:
        # `self.params` takes a slow `__getattr__`, which only replicas and parametrizations need.
        params = self._parameters.get("params")
        if params is None:
            params = self.params
        given = x
        shape = x.shape if isinstance(x, Tensor) else ()
        if not (
            shape
            and shape[-1] == self.n_input_dims
            and x.dtype in TYPES
            and x.device == params.device
        ):
            x = self._admit(x)
        dtype = self._dtype or _default_dtype(params)
        if len(shape) == 2:
            return self._evaluate(x, params, dtype, given)
        y = self._evaluate(x.reshape(-1, self.n_input_dims), params, dtype, given)
        return y.view(*shape[:-1], self.n_output_dims)

    def _evaluate(self, x: Tensor, params: Tensor, dtype: torch.dtype, given: Tensor) -> Tensor:
        """The output for [points, inputs]. `given` is `x` as the caller passed it."""
        options = (*self._encoding_key, dtype, self._level_tensor)
        return _eager.evaluate(_as_real(x, params, dtype), params, options)

    def _admit(self, x: Any) -> Tensor:
        """Explains an input that `forward` cannot take as it is, or moves it to the GPU."""
        if not isinstance(x, Tensor) or not x.is_floating_point():
            found = x.dtype if isinstance(x, Tensor) else type(x).__name__
            raise TypeError(f"x: expected a floating-point tensor, got {found}")
        if x.shape[-1:] != (self.n_input_dims,):
            raise ValueError(
                f"x: expected the shape [..., {self.n_input_dims}], got {list(x.shape)}"
            )
        device = self.params.device
        if x.device != device:
            problem = f"x: expected a tensor on {device}, as the module is, got one on {x.device}"
            if not (x.is_cpu and self.params.is_cuda):
                raise ValueError(problem)
            # Programs written for tiny-cuda-nn rely on this copy.
            warnings.warn(f"{problem}; copying it on every call is slow", stacklevel=5)
        return x.to(device)

    @property
    def dtype(self) -> torch.dtype:
        """The output's type. None stands for float16 on a GPU and float32 on the CPU."""
        return self._dtype or _default_dtype(self.params)

    @dtype.setter
    def dtype(self, dtype: torch.dtype | None) -> None:
        if dtype is not None and dtype not in TYPES:
            raise ValueError(f"dtype: expected one of {', '.join(map(str, TYPES))}, got {dtype!r}")
        self._dtype = dtype

    @property
    def loss_scale(self) -> float:
        """What a float16 network multiplies gradients by, inside itself, against underflow."""
        return self._loss_scale or (128.0 if self.dtype == torch.float16 else 1.0)

    @loss_scale.setter
    def loss_scale(self, scale: float) -> None:
        if not 0 < scale < float("inf"):
            raise ValueError(f"loss_scale: expected a finite number above 0, got {scale!r}")
        self._loss_scale = float(scale)

    @property
    def max_level(self) -> float | None:
        """The share of each table's levels that is on, as a hard level-of-detail ratio."""
        return self._max_level

    @max_level.setter
    def max_level(self, ratio: float | None) -> None:
        if isinstance(ratio, Tensor) and ratio.numel() == 1:
            ratio = ratio.item()
        if ratio is not None and not isinstance(ratio, numbers.Real):
            raise TypeError(f"max_level: expected a number or None, got {ratio!r}")
        self._max_level = None if ratio is None else float(ratio)
        # A compiler takes a tensor as an input, and would compile again for each new number.
        self._level_tensor = None
        if ratio is not None:
            with torch.inference_mode(False):
                self._level_tensor = torch.tensor(float(ratio), dtype=torch.float32, device="cpu")

    @property
    def levels(self) -> tuple[Level, ...]:
        """The levels of every table inside, with their offsets into `params`."""
        start = sum(self._sizes[:-1])
        return tuple(level._replace(offset=start + level.offset) for level in self._encoding.levels)

    def level(self, index: int) -> Tensor:
        """One level as a [rows, features] view of `params`. Write to it under `torch.no_grad()`."""
        levels = self.levels
        if not -len(levels) <= operator.index(index) < len(levels):
            raise IndexError(f"level: expected an index below {len(levels)}, got {index}")
        level = levels[index]
        values = self.params.narrow(0, level.offset, level.rows * level.n_features)
        return values.view(level.rows, level.n_features)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a checkpoint from which `tinyenc.torch.load` makes this module again."""
        from tinyenc.checkpoint._contents import Contents
        from tinyenc.checkpoint._saving import save_contents

        attributes = {
            "seed": self.seed,
            "dtype": self._dtype and str(self._dtype).removeprefix("torch."),
            "loss_scale": self._loss_scale,
            "max_level": self.max_level,
        }
        network, width = (self._mlp.config, self._mlp.n_outputs) if self._mlp else (None, None)
        metadata = {METADATA_KEY: attributes}
        save_contents(
            path, Contents(self._encoding, self.params.detach(), network, width, metadata)
        )

    @property
    def native_tcnn_module(self) -> _NativeFacts:
        """Answers the questions that programs put to tiny-cuda-nn's C++ object."""
        return _NativeFacts(self)

    def extra_repr(self) -> str:
        return (
            f"n_input_dims={self.n_input_dims}, n_output_dims={self.n_output_dims}, "
            f"seed={self.seed}, dtype={self.dtype}, hyperparams={self._hyperparams()}"
        )

    def _hyperparams(self) -> dict[str, Any]:
        encoding = self._encoding.hyperparams()
        if self._mlp is None:
            return encoding
        network = dict(self._mlp.config)
        return {"otype": "NetworkWithInputEncoding", "encoding": encoding, "network": network}

    def _initial_params(self, seed: int) -> Tensor:
        seed = _integer("seed", seed, 0, 2**64 - 1)
        params = torch.empty(sum(self._sizes), dtype=torch.float32, device="cpu")
        n_weights = sum(self._sizes[:-1])
        if self._mlp:
            self._mlp.initialize(params[:n_weights], seed)
        self._encoding._native.init_params(params[n_weights:].data_ptr(), seed, n_weights)
        return params

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Module:
        before = self.params.dtype
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        if self.params.dtype != before:  # After `.half()` or `.double()`, so is the output.
            self.dtype = self.params.dtype
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self.max_level = self._max_level  # `map_location` may have moved its tensor.


class Encoding(Module):
    """An input encoding, from its tiny-cuda-nn config.

    `dtype` is the output's type, by default float16 on a GPU and float32 on the CPU. `device` is
    by default the current GPU, if there is one. `strict` makes a config's warnings errors.
    """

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
        super().__init__(encoding, None, seed, dtype, device)
        self.encoding_config = encoding_config


class _Perceptron(Module):
    _mlp: Mlp

    def _evaluate(self, x: Tensor, params: Tensor, dtype: torch.dtype, given: Tensor) -> Tensor:
        if params.shape != (sum(self._sizes),):
            raise ValueError(
                f"params: expected the shape [{sum(self._sizes)}], got {list(params.shape)}"
            )
        encoding = None
        if not isinstance(self, Network):
            x = _as_real(x, params, dtype)
            encoding = (*self._encoding_key, dtype, self._level_tensor)
        scale = self.loss_scale if dtype == torch.float16 else 1.0
        return _perceptron.evaluate(x, params, self._mlp, encoding, dtype, scale, given)


class NetworkWithInputEncoding(_Perceptron):
    """An input encoding and then a multilayer perceptron. The options are those of `Encoding`."""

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
        parts = _build(n_input_dims, n_output_dims, encoding_config, network_config, strict)
        super().__init__(*parts, seed, dtype, device)
        self.encoding_config = encoding_config
        self.network_config = network_config


class Network(_Perceptron):
    """A multilayer perceptron with no biases. The options are those of `Encoding`."""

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
        parts = _build(n_input_dims, n_output_dims, IDENTITY, network_config, strict)
        super().__init__(*parts, seed, dtype, device)
        self.network_config = network_config


class _NativeFacts:
    def __init__(self, module: Module) -> None:
        self._module = module

    def n_input_dims(self) -> int:
        return self._module.n_input_dims

    def n_output_dims(self) -> int:
        """A network's includes its padding."""
        width = self._module.n_output_dims
        return _network.padded(width) if self._module._mlp else width

    def n_params(self) -> int:
        return sum(self._module._sizes)

    def hyperparams(self) -> dict[str, Any]:
        return self._module._hyperparams()

    def initial_params(self, seed: int) -> Tensor:
        return self._module._initial_params(seed).to(self._module.params.device)


def _build(
    n_input_dims: int, n_output_dims: int, encoding_config: Any, network_config: Any, strict: bool
) -> tuple[_encoding.Encoding, Mlp]:
    n_output_dims = _integer("n_output_dims", n_output_dims, 1, 2**32 - 1)
    encoding = _encoding.create(
        n_input_dims, encoding_config, strict=strict, alignment=_network.PADDING
    )
    network = _factory.canonicalize_network(network_config, strict=strict)
    return encoding, Mlp(network, encoding.n_output_dims, n_output_dims)


def _as_real(x: Tensor, params: Tensor, dtype: torch.dtype) -> Tensor:
    """`x` in the type that the encoding computes in."""
    real = real_type(params, dtype)
    return x if x.dtype == real else x.to(real)


def _default_dtype(params: Tensor) -> torch.dtype:
    return torch.float16 if params.is_cuda and params.dtype == torch.float32 else params.dtype


def _integer(name: str, value: int, low: int, high: int) -> int:
    if not isinstance(value, numbers.Integral) or not low <= value <= high:
        raise ValueError(f"{name}: expected an integer from {low} to {high}, got {value!r}")
    return int(value)
