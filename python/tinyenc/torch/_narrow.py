"""What keeps the gradients of a 16-bit network from underflowing and overflowing."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tinyenc.torch._dispatch import is_transformed, needed

NARROW_TYPES = (torch.float16, torch.bfloat16)

# `out_dtype` is for CUDA alone and has no gradient. Before this version it did not compile.
HAS_OUT_DTYPE = torch.__version__ >= "2.10"

# PyTorch 2.6 cannot tell an export from a compilation.
_is_exporting = getattr(torch.compiler, "is_exporting", torch.compiler.is_compiling)


def working_type(output_type: torch.dtype) -> torch.dtype:
    """16 bits are safe only with the backward rules below, which transforms and exports lose."""
    if output_type in NARROW_TYPES and (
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


def product(x: Tensor, matrix: Tensor) -> Tensor:
    if x.dtype in NARROW_TYPES and torch.is_grad_enabled():
        result: Tensor = _NarrowProduct.apply(x, matrix)  # type: ignore[no-untyped-call]
        return result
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
        dx = product(dy, matrix.t()) if wants_x else None
        if not wants_matrix:
            return dx, None
        if HAS_OUT_DTYPE and dy.is_cuda and not torch.is_grad_enabled():
            return dx, torch.mm(dy.t(), x, out_dtype=torch.float32)
        return dx, dy.t().float() @ x.float()
