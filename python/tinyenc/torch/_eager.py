"""An encoding by the shortest way that plain eager code can take.

The host bounds small batches, and eikonal steps of any usual size. So each of these nodes calls a
kernel directly, and turns to the operators only for what is traced, transformed or of higher order.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import is_grad_enabled

from tinyenc.torch import _kernels, _operators
from tinyenc.torch._dispatch import direct_apply, is_plain, is_plain_gradient, needed
from tinyenc.torch._operators import Options


def evaluate(x: Tensor, params: Tensor, options: Options) -> Tensor:
    if not is_plain(x, params):
        y: Tensor = _operators.encode.overload(x, params, *options)
        return y
    if is_grad_enabled():
        return _record(x, params, options)
    return _kernels.encode(x, params, *options)


class EagerEncode(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, params: Tensor, options: Options) -> Tensor:
        ctx.options = options
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(x, params)
        return _kernels.encode(x, params, *options)

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None) -> Any:
        if dy is None:
            return None, None, None
        x, params = ctx.saved_tensors
        options: Options = ctx.options
        wanted = needed(ctx)[:2]
        if not is_plain_gradient(dy):
            dx, dparams = _operators.backward((*options, wanted), x, params, dy)
        elif is_grad_enabled():
            dx, dparams = _record_gradient(x, params, dy, options, wanted)
        else:
            dx, dparams = _kernels.backward(x, params, dy, *options, wanted)
        return dx, dparams, None


class EagerGradient(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, params: Tensor, dy: Tensor, options: Options, wanted: Sequence[bool]
    ) -> Any:
        ctx.options = options
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(x, params, dy)
        return _kernels.backward(x, params, dy, *options, wanted)

    @staticmethod
    def backward(ctx: Any, along_x: Tensor | None, along_params: Tensor | None) -> Any:
        x, params, dy = at = ctx.saved_tensors
        options: Options = ctx.options
        wanted = needed(ctx)[:3]
        if (
            along_x is not None
            and along_params is None
            and not is_grad_enabled()
            and is_plain_gradient(along_x)
        ):
            found = _kernels.double_backward(x, params, dy, along_x, None, None, *options, wanted)
        else:
            found = _operators.hessian_times(options, at, (along_x, along_params, None), wanted)
        return *found, None, None


_record = direct_apply(EagerEncode)
_record_gradient: Callable[..., Any] = direct_apply(EagerGradient)
