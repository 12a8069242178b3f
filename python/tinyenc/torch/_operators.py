"""The encoding's three operators, and how each is differentiated and batched.

With S(x, params, dy) = sum(dy * y), `encode` and `backward` are parts of the gradient of S, and
`double_backward` is its Hessian times a direction. The Hessian is symmetric, so that one product
is both the forward-mode and the reverse-mode derivative of the gradient.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tinyenc.torch import _kernels
from tinyenc.torch._dispatch import Operator, Rules, needed

Options = tuple[str, int, torch.dtype, Tensor | None]
"""The canonical config, the alignment, the output's type, and `max_level` as a CPU scalar."""

_OPTIONS = "str config, int alignment, ScalarType dtype, Tensor? max_level"
_TANGENT = (False, False, True)

_Triple = Sequence[Tensor | None]
"""One tensor each for x, the parameters and dy. None is zero."""


def hessian_times(options: Any, at: _Triple, direction: _Triple, wanted: Sequence[bool]) -> Any:
    along_x, along_params, along_dy = direction
    if any(wanted) and (along_x is not None or along_params is not None):
        return double_backward((*options[:4], wanted), *at, *direction)
    if any(wanted[:2]) and along_dy is not None:  # S is linear in dy.
        return *backward((*options[:4], wanted[:2]), *at[:2], along_dy), None
    return None, None, None


class Encode(Rules):
    @staticmethod
    def backward(ctx: Any, dy: Tensor | None) -> Any:
        if dy is None:
            return None, None, None, None
        return None, None, *backward((*ctx.options, needed(ctx)[2:]), *ctx.saved_tensors, dy)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        at = (*ctx.saved_tensors, None)
        return hessian_times(ctx.options, at, (*tangents[2:], None), _TANGENT)[2]


class EncodeGradient(Rules):
    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        wanted = needed(ctx)[2:]
        return None, None, *hessian_times(ctx.options, ctx.saved_tensors, (*grads, None), wanted)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        wanted = (*ctx.options[4], False)
        return hessian_times(ctx.options, ctx.saved_tensors, tangents[2:], wanted)[:2]


class EncodeHessian(Rules):
    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        x, params, dy, along_x, along_params, _ = ctx.saved_tensors
        wanted = needed(ctx)[2:]
        if any(wanted[:3]) and (grads[0] is not None or grads[1] is not None):
            raise NotImplementedError(
                "an encoding has derivatives up to the second order, and this is the third"
            )
        of_point = (None, None, None)
        if grads[2] is not None:
            at, direction = (x, params, grads[2]), (along_x, along_params, None)
            of_point = hessian_times(ctx.options, at, direction, (*wanted[:2], False))
        of_direction = hessian_times(ctx.options, (x, params, dy), grads, wanted[3:])
        return None, None, *of_point, *of_direction

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        if any(tangent is not None for tangent in tangents[2:5]):
            raise NotImplementedError(
                "an encoding has no forward-mode derivative of a forward-mode or of a second "
                "derivative; for the second order use torch.func.hessian, or jacfwd of jacrev"
            )
        at, wanted = ctx.saved_tensors[:3], ctx.options[4]
        dx, dparams, ddy = hessian_times(ctx.options, at, tangents[5:], wanted)
        return dx, dparams, torch.zeros_like(at[2]) if wanted[2] and ddy is None else ddy


def _fake_encode(x: Tensor, params: Tensor, *options: Any) -> Tensor:
    config, alignment, dtype = options[:3]
    width = _kernels.output_width(int(x.shape[1]), config, alignment)
    return x.new_empty((x.shape[0], width), dtype=dtype)


def _fake_backward(x: Tensor, params: Tensor, *rest: Any) -> Any:
    wanted = rest[-1]
    dx = x.new_empty(x.shape) if wanted[0] else None
    return dx, x.new_empty(params.numel()) if wanted[1] else None


def _fake_double_backward(x: Tensor, params: Tensor, *rest: Any) -> Any:
    ddy = _fake_encode(x, params, *rest[4:]) if rest[-1][2] else None
    return *_fake_backward(x, params, *rest), ddy


def _vmap(
    operator: Operator, takes: str, gives: str, info: Any, dims: Sequence[Any], *args: Any
) -> Any:
    """`takes` and `gives` have a letter a tensor: x if it has a row a point, p for parameters."""
    size, options = info.batch_size, args[len(takes) :]
    tensors: list[Any] = [
        t if t is None else t.expand(size, *t.shape) if dim is None else t.movedim(dim, 0)
        for t, dim in zip(args[: len(takes)], dims, strict=False)
    ]

    def run(inputs: Sequence[Tensor | None]) -> Any:
        results = operator.overload(*inputs, *options)
        return results if len(gives) > 1 else (results,)

    has_many_tables = any(k == "p" and d is not None for k, d in zip(takes, dims, strict=False))
    if has_many_tables or ("p" in gives and options[-1][1]):
        runs = [run([t if t is None else t[i] for t in tensors]) for i in range(size)]
        results = [None if r[0] is None else torch.stack(r) for r in zip(*runs, strict=True)]
    else:  # One table, and no sum over points: the batch is just more points.
        joined = [
            arg if kind == "p" or t is None else t.flatten(0, 1)
            for kind, arg, t in zip(takes, args, tensors, strict=False)
        ]
        results = [r if r is None else r.unflatten(0, tensors[0].shape[:2]) for r in run(joined)]
    if len(gives) == 1:
        return results[0], 0
    return tuple(results), tuple(None if result is None else 0 for result in results)


encode = Operator(
    f"encode(Tensor x, Tensor params, {_OPTIONS}) -> Tensor",
    2,
    _kernels.encode,
    _fake_encode,
    Encode,
)
backward = Operator(
    f"encode_backward(Tensor x, Tensor params, Tensor dy, {_OPTIONS}, bool[2] wanted)"
    " -> (Tensor, Tensor)",
    3,
    _kernels.backward,
    _fake_backward,
    EncodeGradient,
)
double_backward = Operator(
    "encode_double_backward(Tensor x, Tensor params, Tensor? dy, Tensor? along_x,"
    f" Tensor? along_params, Tensor? along_dy, {_OPTIONS}, bool[3] wanted)"
    " -> (Tensor, Tensor, Tensor)",
    6,
    _kernels.double_backward,
    _fake_double_backward,
    EncodeHessian,
)
encode.register_vmap(functools.partial(_vmap, encode, "xp", "x"))
backward.register_vmap(functools.partial(_vmap, backward, "xpx", "xp"))
double_backward.register_vmap(functools.partial(_vmap, double_backward, "xpxxpx", "xpx"))
