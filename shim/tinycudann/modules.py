"""tinyenc's modules, with the parts of tiny-cuda-nn's binding that programs reach into."""

from __future__ import annotations

import functools
from types import SimpleNamespace
from typing import Any

# This comes before PyTorch, so that a missing tinyenc is the first thing to be reported.
import tinyenc.torch
from tinyenc.torch import free_temporary_memory, supports_jit_fusion

# isort: split
import torch
from torch import Tensor

from tinycudann_bindings import _C

__all__ = [
    "_C",
    "Encoding",
    "Module",
    "Network",
    "NetworkWithInputEncoding",
    "_module_function",
    "_module_function_backward",
    "_torch_precision",
    "free_temporary_memory",
    "supports_jit_fusion",
]


class Module(tinyenc.torch.Module):
    """What the three modules have in common. They also take tinyenc's `device` and `strict`."""

    def forward(self, x: Tensor) -> Tensor:
        """As in tiny-cuda-nn, the input may also hold integers."""
        return super().forward(x if x.is_floating_point() else x.float())

    @functools.cached_property
    def native_tcnn_module(self) -> _C.Module:  # type: ignore[override]
        """Stands in for the C++ object behind a module of tiny-cuda-nn."""
        config, precision = self.hyperparams(), _C.precision_of(self.dtype)
        if isinstance(self, Encoding):
            return _C.create_encoding(self.n_input_dims, config, precision)
        return _C.create_network_with_input_encoding(
            self.n_input_dims, self.n_output_dims, config["encoding"], config["network"], precision
        )

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("native_tcnn_module", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        is_from_tiny_cuda_nn = "loss_scale" in state  # In tinyenc this is a property.
        super().__setstate__(_translated(state) if is_from_tiny_cuda_nn else state)


class Encoding(Module, tinyenc.torch.Encoding):
    """An input encoding. See `tinyenc.torch.Encoding`."""

    def __init__(
        self,
        n_input_dims: int,
        encoding_config: Any,
        seed: int = 1337,
        dtype: torch.dtype | None = None,
        **options: Any,
    ) -> None:
        super().__init__(n_input_dims, encoding_config, seed, dtype or _C.forced_dtype(), **options)

    @property
    def precision(self) -> _C.Precision:
        return _C.precision_of(self.dtype)


class Network(Module, tinyenc.torch.Network):
    """A multilayer perceptron. See `tinyenc.torch.Network`."""

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        network_config: Any,
        seed: int = 1337,
        **options: Any,
    ) -> None:
        options.setdefault("dtype", _C.forced_dtype())
        super().__init__(n_input_dims, n_output_dims, network_config, seed, **options)


class NetworkWithInputEncoding(Module, tinyenc.torch.NetworkWithInputEncoding):
    """An encoding and then a network. See `tinyenc.torch.NetworkWithInputEncoding`."""

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        encoding_config: Any,
        network_config: Any,
        seed: int = 1337,
        **options: Any,
    ) -> None:
        options.setdefault("dtype", _C.forced_dtype())
        super().__init__(
            n_input_dims, n_output_dims, encoding_config, network_config, seed, **options
        )


def _translated(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes that tiny-cuda-nn pickled, joined with those that tinyenc would have."""
    state = dict(state)
    state.pop("precision", None)
    # float16 was the default there. It stays a default, so that the CPU can still use float32.
    dtype = _C.forced_dtype() if state.pop("dtype") == torch.float16 else torch.float32
    inputs, outputs = state["n_input_dims"], state["n_output_dims"]
    encoding, network = state.get("encoding_config"), state.get("network_config")
    blank = (
        Encoding(inputs, encoding, dtype=dtype, device="meta")
        if network is None
        else NetworkWithInputEncoding(
            inputs, outputs, encoding, network, dtype=dtype, device="meta"
        )
    )
    blank.loss_scale = state.pop("loss_scale")
    return blank.__getstate__() | state


def _backward(
    context: Any, dy: Tensor, x: Tensor, params: Tensor, y: Tensor
) -> tuple[Tensor, Tensor]:
    """A tensor with no axes stands for a gradient that is not required."""
    dx, dparams = context.native_tcnn_module._differentiate(x, params, dy, context.loss_scale)
    return x.new_zeros(()) if dx is None else dx, x.new_zeros(()) if dparams is None else dparams


_torch_precision = _C.dtype_of
# tiny-cuda-nn has these as autograd functions, which run a module on parameters of the caller's.
_module_function = SimpleNamespace(apply=_C.Module._evaluate)
_module_function_backward = SimpleNamespace(apply=_backward)
