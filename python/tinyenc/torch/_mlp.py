"""tiny-cuda-nn's multilayer perceptron, as PyTorch matrix products."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tinyenc import _core, _network
from tinyenc.torch._dispatch import is_transformed, needed

_NARROW_TYPES = (torch.float16, torch.bfloat16)

# `out_dtype` is for CUDA alone and has no gradient. Before this version it did not compile.
_HAS_OUT_DTYPE = torch.__version__ >= "2.10"

# PyTorch 2.6 cannot tell an export from a compilation.
_is_exporting = getattr(torch.compiler, "is_exporting", torch.compiler.is_compiling)


def _float32(value: float) -> Tensor:
    return torch.tensor(value, dtype=torch.float32, device="cpu")


def _squareplus(x: Tensor) -> Tensor:
    # The two terms cancel for negative x, which 16 bits cannot afford.
    half = 0.5 * (x.float() if x.dtype in _NARROW_TYPES else x)
    return (half + torch.hypot(half, half.new_full((), 0.1))).to(x.dtype)


# Each is given a fresh product, which it may overwrite.
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "None": lambda x: x,
    "ReLU": torch.relu_,
    "LeakyReLU": functional.leaky_relu,
    "Exponential": torch.exp,
    "Sine": torch.sin,
    "Sigmoid": torch.sigmoid,
    "Tanh": torch.tanh,
    "SiLU": functional.silu,
    # Past this threshold the function is linear to float64's precision.
    "Softplus": lambda x: functional.softplus(x, beta=10, threshold=40),
    "Squareplus": _squareplus,
}


class Mlp:
    """The layout and the function of a canonical network config. It holds no parameters."""

    def __init__(self, config: Mapping[str, Any], n_inputs: int, n_outputs: int) -> None:
        self.config = dict(config)
        self.n_outputs = n_outputs
        self.shapes = _network.matrix_shapes(config, n_inputs, n_outputs)
        self.sizes = [rows * columns for rows, columns in self.shapes]

    def initialize(self, weights: Tensor, seed: int) -> None:
        """Fills flat float32 CPU memory."""
        _core.random_floats(weights.data_ptr(), weights.numel(), seed, 0)
        for layer, matrix in enumerate(weights.split(self.sizes)):  # type: ignore[no-untyped-call]
            n_outputs, n_inputs = self.shapes[layer]
            if self.config["activation"] != "Sine":
                bound = _float32(6 / (n_inputs + n_outputs)).sqrt()
            else:
                bound = _float32(6 / n_inputs).sqrt() if layer else _float32(30 / n_inputs)
            matrix.mul_(2 * bound).sub_(bound)  # These roundings give tiny-cuda-nn's bits.

    def __call__(self, x: Tensor, flat_matrices: Sequence[Tensor]) -> Tensor:
        """Computes in the type of `x`, under autocast too."""
        device = x.device.type
        if device != "meta" and torch.is_autocast_enabled(device):
            with torch.autocast(device, enabled=False):
                return self(x, flat_matrices)
        *hidden, last = [m.view(shape) for m, shape in zip(flat_matrices, self.shapes, strict=True)]
        for matrix in hidden:
            x = ACTIVATIONS[self.config["activation"]](_product(x, matrix))
        return ACTIVATIONS[self.config["output_activation"]](_product(x, last[: self.n_outputs]))


def working_type(output_type: torch.dtype) -> torch.dtype:
    """16 bits are safe only with the backward rules below, which transforms and exports lose."""
    if output_type in _NARROW_TYPES and (
        is_transformed() or _is_exporting() or torch.jit.is_tracing()  # type: ignore[attr-defined,no-untyped-call]
    ):
        return torch.float32
    return output_type


def scale_gradient(x: Tensor, scale: float) -> Tensor:
    """The identity, but it multiplies gradients by `scale`.

    Put `loss_scale` on a region's output and its inverse on each input.
    """
    if scale == 1 or not (x.requires_grad and torch.is_grad_enabled()):
        return x
    scaled: Tensor = _Boundary.apply(x, 1.0, scale)  # type: ignore[no-untyped-call]
    return scaled


class _Boundary(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, factor: float, scale: float) -> Tensor:
        ctx.factor, ctx.scale = factor, scale
        # Not a view, which a caller could not write to.
        return x.detach() if factor == 1 else x * factor

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        factor = ctx.factor * ctx.scale
        if not torch.is_grad_enabled():
            return grad * factor, None, None
        # A higher derivative crosses this boundary the other way, and enters the region without
        # passing its output. It too must be scaled exactly while it is inside.
        return _Boundary.apply(grad, factor, 1 / ctx.scale), None, None  # type: ignore[no-untyped-call]


def _product(x: Tensor, matrix: Tensor) -> Tensor:
    if x.dtype in _NARROW_TYPES and torch.is_grad_enabled():
        product: Tensor = _NarrowProduct.apply(x, matrix)  # type: ignore[no-untyped-call]
        return product
    return functional.linear(x, matrix.to(x.dtype))


class _NarrowProduct(torch.autograd.Function):
    """A 16-bit product whose matrix gets a float32 gradient: a sum over a batch overflows 16."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor) -> Tensor:
        ctx.save_for_backward(x, matrix)
        return functional.linear(x, matrix.to(x.dtype))

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, matrix = ctx.saved_tensors
        is_compiling = torch.compiler.is_compiling()
        wants_x, wants_matrix = ctx.needs_input_grad if is_compiling else needed(ctx)
        dx = _product(dy, matrix.t()) if wants_x else None
        if not wants_matrix:
            return dx, None
        if _HAS_OUT_DTYPE and dy.is_cuda and not torch.is_grad_enabled():
            return dx, torch.mm(dy.t(), x, out_dtype=torch.float32)
        return dx, dy.t().float() @ x.float()
