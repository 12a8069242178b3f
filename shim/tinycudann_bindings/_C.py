"""The names of tiny-cuda-nn's C++ extension, on top of tinyenc's modules."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

import tinyenc.torch
from tinyenc.torch import free_temporary_memory, supports_jit_fusion

__all__ = [
    "Module",
    "Precision",
    "batch_size_granularity",
    "create_encoding",
    "create_network",
    "create_network_with_input_encoding",
    "default_loss_scale",
    "free_temporary_memory",
    "has_networks",
    "preferred_precision",
    "supports_jit_fusion",
]


@dataclasses.dataclass(unsafe_hash=True)
class Precision:
    """This is no `Enum`, since a pickle of tiny-cuda-nn's makes a blank one and then fills it."""

    Fp32: ClassVar[Precision]
    Fp16: ClassVar[Precision]

    value: int

    def __repr__(self) -> str:
        return "Precision.Fp16" if self == Precision.Fp16 else "Precision.Fp32"

    def __reduce__(self) -> tuple[Any, ...]:
        return Precision, (self.value,)

    def __setstate__(self, value: int) -> None:
        self.value = value


Precision.Fp32, Precision.Fp16 = Precision(0), Precision(1)


def precision_of(dtype: torch.dtype) -> Precision:
    return Precision.Fp16 if dtype == torch.float16 else Precision.Fp32


def dtype_of(precision: Precision) -> torch.dtype:
    return torch.float16 if precision == Precision.Fp16 else torch.float32


def forced_dtype() -> torch.dtype | None:
    """float32 under the setting with which tiny-cuda-nn would be built without float16."""
    allows_half = os.environ.get("TCNN_HALF_PRECISION", "1").lower() in ("1", "true", "on", "yes")
    return None if allows_half else torch.float32


def preferred_precision() -> Precision:
    return Precision.Fp16 if torch.cuda.is_available() and not forced_dtype() else Precision.Fp32


def default_loss_scale(precision: Precision) -> float:
    return 128.0 if precision == Precision.Fp16 else 1.0


def batch_size_granularity() -> int:
    return 1


def has_networks() -> bool:
    return True


class Module:
    """A model with no parameters of its own. A network's output is padded, as in tiny-cuda-nn."""

    jit_fusion = False

    def __init__(self, make: Callable[..., tinyenc.torch.Module], precision: Precision) -> None:
        self._make, self._precision = make, precision
        self._blank = make(dtype=dtype_of(precision), device="meta")

    def n_input_dims(self) -> int:
        return self._blank.n_input_dims

    def n_output_dims(self) -> int:
        return self._blank.native_tcnn_module.n_output_dims()

    def n_params(self) -> int:
        return len(self._blank.params)

    def param_precision(self) -> Precision:
        return self._precision

    def output_precision(self) -> Precision:
        return self._precision

    def hyperparams(self) -> dict[str, Any]:
        return self._blank.hyperparams()

    def name(self) -> str:
        return str(self.hyperparams()["otype"])

    def initial_params(self, seed: int) -> Tensor:
        return self._make(seed=seed).params.detach()

    def _evaluate(self, x: Tensor, params: Tensor, loss_scale: float = 1.0) -> Tensor:
        """The output, which is differentiable."""
        self._blank.loss_scale = loss_scale
        y = torch.func.functional_call(self._blank, {"params": params}, (x,))
        return torch.nn.functional.pad(y, (0, self.n_output_dims() - y.shape[-1]))

    def _differentiate(
        self, x: Tensor, params: Tensor, dy: Tensor, loss_scale: float = 1.0
    ) -> list[Tensor | None]:
        """The gradients of sum(dy * y) for `x` and `params`, which are differentiable too."""
        with torch.enable_grad():
            return _gradients(self._evaluate(x, params, loss_scale), dy, (x, params))

    def fwd(self, x: Tensor, params: Tensor) -> tuple[None, Tensor]:
        """The first result is a context for the two derivatives, which need none here."""
        with torch.no_grad():
            return None, self._evaluate(x, params)

    def bwd(
        self, context: None, x: Tensor, params: Tensor, y: Tensor, dy: Tensor
    ) -> tuple[Tensor | None, ...]:
        return _detached(self._differentiate(_cut(x), _cut(params), dy.detach()))

    def bwd_bwd_input(
        self, context: None, x: Tensor, params: Tensor, ddx: Tensor, dy: Tensor
    ) -> tuple[Tensor | None, ...]:
        """The gradients of sum(ddx * dx) for `dy`, `params` and `x`."""
        dy, params, x = _cut(dy), _cut(params), _cut(x)
        dx, _ = self._differentiate(x, params, dy)
        return _detached(_gradients(dx, ddx, (dy, params, x)))


def _gradients(y: Tensor | None, dy: Tensor, inputs: Sequence[Tensor]) -> list[Tensor | None]:
    """A gradient for each input that requires one, and None for the others."""
    wanted = [each for each in inputs if each.requires_grad]
    if y is None or not y.requires_grad:
        return [None] * len(inputs)
    found = iter(torch.autograd.grad(y, wanted, dy, create_graph=True, allow_unused=True))
    return [next(found) if each.requires_grad else None for each in inputs]


def _cut(tensor: Tensor) -> Tensor:
    """Without its history, through which one argument might depend on another."""
    return tensor.detach().requires_grad_(tensor.requires_grad)


def _detached(gradients: Sequence[Tensor | None]) -> tuple[Tensor | None, ...]:
    return tuple(None if each is None else each.detach() for each in gradients)


def create_encoding(n_input_dims: int, encoding: Any, precision: Precision) -> Module:
    return Module(functools.partial(tinyenc.torch.Encoding, n_input_dims, encoding), precision)


def create_network(n_input_dims: int, n_output_dims: int, network: Any) -> Module:
    return create_network_with_input_encoding(n_input_dims, n_output_dims, None, network)


def create_network_with_input_encoding(
    n_input_dims: int,
    n_output_dims: int,
    encoding: Any,
    network: Any,
    precision: Precision | None = None,
) -> Module:
    arguments = n_input_dims, n_output_dims, encoding, network
    make = functools.partial(tinyenc.torch.NetworkWithInputEncoding, *arguments)
    return Module(make, precision or preferred_precision())
