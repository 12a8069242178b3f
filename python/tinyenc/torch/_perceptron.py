"""An encoding and then a network, by two routes. An `encoding` of None is a bare network.

Composed from operators, it has every derivative and can be traced, but it takes a dozen autograd
nodes. Plain eager code gets one node, which turns to the operators for all but first derivatives.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tinyenc.torch import _kernels, _operators
from tinyenc.torch._dispatch import direct_apply, is_plain, is_plain_gradient, needed
from tinyenc.torch._mlp import Mlp
from tinyenc.torch._narrow import scale_gradient, working_type
from tinyenc.torch._operators import Options
from tinyenc.torch._tensors import empty, real_type

_Gradients = Sequence[Tensor | None]
"""One each for x and the parameters."""


def evaluate(
    x: Tensor,
    params: Tensor,
    mlp: Mlp,
    encoding: Options | None,
    dtype: torch.dtype,
    scale: float,
    given: Tensor,
) -> Tensor:
    """Inside the network, gradients are `scale` times as large.

    `given` is `x` before any reshape, cast or copy, each of which hides that it was a leaf.
    """
    if is_plain(x, params):
        if not (torch.is_grad_enabled() and (params.requires_grad or x.requires_grad)):
            return _forward(x, params, mlp, encoding, dtype, None)
        # Such an input is usually there for an eikonal loss, which would run the forward twice.
        expects_second_order = x.requires_grad and given.is_leaf
        if mlp.has_backward and not expects_second_order:
            return _record(x, params, (mlp, encoding, dtype, scale))
    return _compose(x, params, mlp, encoding, dtype, scale)


def _compose(
    x: Tensor, params: Tensor, mlp: Mlp, encoding: Options | None, dtype: torch.dtype, scale: float
) -> Tensor:
    working = working_type(dtype)
    scale = scale if working == dtype else 1.0
    weights, table = _split(scale_gradient(params, 1 / scale), mlp)
    x = scale_gradient(x, 1 / scale)
    if encoding is None:
        features = mlp.pad(x.to(working))
    else:
        config, alignment, _, max_level = encoding
        features = _operators.encode((config, alignment, working, max_level), x, table)
    return scale_gradient(mlp(features, weights), scale).to(dtype)


def _split(params: Tensor, mlp: Mlp) -> Sequence[Tensor]:
    return params.split_with_sizes((mlp.n_weights, params.shape[0] - mlp.n_weights))


def _forward(
    x: Tensor,
    params: Tensor,
    mlp: Mlp,
    encoding: Options | None,
    dtype: torch.dtype,
    tape: list[Tensor] | None,
) -> Tensor:
    weights, table = _split(params, mlp)
    features = _kernels.encode(x, table, *encoding) if encoding else mlp.pad(x.to(dtype))
    return mlp.forward(features, weights, tape)


class Perceptron(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, params: Tensor, settings: Any) -> Tensor:
        mlp, encoding, dtype, _ = ctx.settings = settings
        tape: list[Tensor] = []
        y = _forward(x, params, mlp, encoding, dtype, tape)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(x, params, *tape)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None) -> Any:
        if dy is None:
            return None, None, None
        route = _backward if not torch.is_grad_enabled() and is_plain_gradient(dy) else _recompute
        return *route(ctx.saved_tensors, ctx.settings, dy, needed(ctx)[:2]), None


_record = direct_apply(Perceptron)


def _backward(
    saved: Sequence[Tensor], settings: Any, dy: Tensor, wanted: Sequence[bool]
) -> _Gradients:
    """Each product and the scatter write straight into their part of one flat gradient."""
    x, params, *tape = saved
    mlp, encoding, dtype, scale = settings
    real, table = real_type(params, dtype), params[mlp.n_weights :]
    dparams = dweights = dtable = dfeatures = None
    if wanted[1]:
        dparams = empty(x, real, params.shape[0])
        dweights, dtable = _split(dparams, mlp)
    if wanted[0] or table.numel():
        # Too wide to underflow, so it can lose the scale before the table's gradient would have to.
        dfeatures = empty(x, real, *tape[0].shape)
    mlp.backward(tape, dy, scale, dweights, dfeatures)
    if dfeatures is None:
        return None, dparams
    if encoding is None:
        return dfeatures[:, : x.shape[1]], dparams
    options: Options = encoding
    return _kernels.backward(x, table, dfeatures, *options, wanted, dtable)[0], dparams


def _recompute(
    saved: Sequence[Tensor], settings: Any, dy: Tensor, wanted: Sequence[bool]
) -> _Gradients:
    with torch.enable_grad():
        # Aliases stop the inner pass short of the inputs' hooks, and of a path between the two.
        x, params = (tensor.view_as(tensor) for tensor in saved[:2])
        y = _compose(x, params, *settings)
    asked = [tensor for tensor, is_wanted in zip((x, params), wanted, strict=True) if is_wanted]
    found = iter(torch.autograd.grad(y, asked, dy, create_graph=torch.is_grad_enabled()))
    return [next(found) if is_wanted else None for is_wanted in wanted]
