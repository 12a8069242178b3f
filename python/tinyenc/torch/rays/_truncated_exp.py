"""The usual activation of a density."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from tinyenc.torch._native.registration import is_plain
from tinyenc.torch.rays import _checks

_LIMIT = 15


class TruncatedExp(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return x.exp()

    @staticmethod
    def backward(ctx: Any, dy: Any) -> Any:
        return dy * ctx.saved_tensors[0].clamp(max=_LIMIT).exp()


def truncated_exp(x: Tensor) -> Tensor:
    """Gives exp(x), with the derivative exp(min(x, 15)) so that a gradient cannot overflow.

    Args:
        x: A tensor of any floating-point type.

    Returns:
        A float32 tensor, or a float64 one if `x` is.

    Examples:
        >>> rays.truncated_exp(torch.tensor([0.0, 12.0], dtype=torch.float16))
        tensor([1.0000e+00, 1.6275e+05])
    """
    (x,) = _checks.in_one_type(_checks.reals("x", x, None))
    if is_plain(x):
        y: Tensor = TruncatedExp.apply(x) if x.requires_grad else x.exp()  # type: ignore[no-untyped-call]
        return y
    # Tracers and transforms get plain operators, which have the same derivatives of every order.
    fixed, largest = x.detach(), torch.finfo(x.dtype).max
    finite = x.where(fixed < largest, 0)
    tangent = fixed.exp() + (finite - finite.detach()) * fixed.new_full((), _LIMIT).exp()
    is_above = fixed > _LIMIT  # Releases of PyTorch differ on the slope of `clamp` at its bound.
    return torch.where(is_above, tangent, x.masked_fill(is_above, 0).exp())
