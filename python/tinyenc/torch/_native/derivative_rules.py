"""A model's derivative rules, and the operators that carry them through PyTorch's dispatcher.

All the rules come from one scalar, S(x, params, dy) = sum(dy * y), where y is the model's output
and dy is the gradient that reaches it. The gradient of S in dy is y itself, and its gradient in x
and the parameters is the backward pass. `hessian_times` multiplies the Hessian of S by a direction.
That Hessian is symmetric, so this one function gives both the forward-mode and the reverse-mode
derivative of y and of the backward pass.

`wanted` has a flag for each of x, the parameters and dy, and a result that is not wanted is None.
The rules serve eager and traced code alike, since an operator takes the shortest way that is open.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, is_grad_enabled

from tinyenc.torch import _internals, _portable
from tinyenc.torch._native.core_calls import Kernels, Settings, Shapes, as_operator, tape_layout
from tinyenc.torch._native.higher_orders import Triple, third_derivative
from tinyenc.torch._native.model_text import model_of
from tinyenc.torch._native.registration import (
    Operator,
    PlainOperator,
    Rules,
    add,
    is_plain,
    needed_gradients,
)
from tinyenc.torch._native.shared_pass import SharedPass
from tinyenc.torch._native.vmap_rule import PARAMS, POINTS, TAPE, vmap_rule

_NOTHING = (None, None, None)


def hessian_times(
    ctx: Any, at: Sequence[Any], direction: Triple, tape: Tensor | None, wanted: Sequence[bool]
) -> Any:
    """The Hessian of S at the point `at`, which is (x, params, dy), times a direction."""
    (along_x, along_params, along_dy), settings = direction, ctx.options[:4]
    if along_x is None and along_params is None:  # S is linear in dy.
        if along_dy is None or not (wanted[0] or wanted[1]):
            return _NOTHING
        return *backward_operator(at[0], at[1], along_dy, tape, *settings, wanted[:2]), None
    if True not in wanted:
        return _NOTHING
    return double_backward_operator(*at, *direction, tape, *settings, wanted)


def _third_derivative_times(
    ctx: Any, at: Sequence[Any], first: Triple, second: Triple, wanted: Sequence[bool]
) -> Any:
    """The gradient of S, differentiated along two directions.

    `first` must have a part in x or in the parameters. A `dy` of None in `at` stands for zero.
    """
    if True not in wanted:
        return _NOTHING
    if second[0] is None and second[1] is None:  # S is linear in dy, so this is of second order.
        if second[2] is None:
            return _NOTHING
        point = (at[0], at[1], second[2])
        return hessian_times(ctx, point, (*first[:2], None), None, (*wanted[:2], False))
    settings, (x, params, dy) = Settings(*ctx.options[:4]), at
    if dy is None:
        dy = x.new_zeros((x.shape[0], model_of(settings.model).n_output_dims), dtype=settings.dtype)
    function = functools.partial(_portable.for_higher_orders, settings)
    return third_derivative(function, (x, params, dy), (first, second), wanted)


def _pull_back(
    ctx: Any, dy: Tensor | None, x: Tensor, params: Tensor, tape: Tensor | None = None
) -> Any:
    wanted = *needed_gradients(ctx)[:2], False
    return None, None, *hessian_times(ctx, (x, params, None), (None, None, dy), tape, wanted)


class Forward(Rules):
    """The node of the output. Its tensors are x, the parameters and perhaps a tape."""

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None) -> Any:
        return _pull_back(ctx, dy, *ctx.saved_tensors)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        at, direction = (*ctx.saved_tensors[:2], None), (*tangents[2:4], None)
        return hessian_times(ctx, at, direction, None, (False, False, True))[2]


class EagerForward(Forward):
    """The same node on plain tensors, by the shortest way, since short steps wait for Python."""

    @staticmethod
    def forward(ctx: Any, kernels: Kernels, options: Settings, x: Tensor, params: Tensor) -> Tensor:  # type: ignore[override]
        ctx.kernels, ctx.options, ctx.shared, tape = kernels, options, None, kernels.new_tape(x)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(x, params, tape)
        return kernels.forward(x, params, tape)

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None) -> Any:
        if ctx.shared is not None:
            has_left, work = ctx.shared.meet(dy)
            if has_left:
                return None, None, None, None
            if work is not None:
                at, along_x, tape, wanted = work
                return None, None, *hessian_times(ctx, at, (along_x, None, dy), tape, wanted)
        x, params, tape = ctx.saved_tensors  # A hook may give these back as any kind of tensor.
        if dy is None or is_grad_enabled() or not is_plain(dy, x, params, tape):
            found = _pull_back(ctx, dy, x, params, tape)
            _offer_to_share(ctx, *found[2:4])
            return found
        wanted = ctx.needs_input_grad[2:]
        wanted = needed_gradients(ctx) if wanted[0] else wanted
        dx, dparams = ctx.kernels.backward(x, params, dy, tape, wanted)
        return None, None, dx, dparams


def _offer_to_share(ctx: Any, dx: Tensor | None, dparams: Tensor | None) -> None:
    """The first normals that are taken of an output may share its pass."""
    if ctx.shared is None and dx is not None and dparams is None and is_plain(dx):
        node: Any = dx.grad_fn
        if node is not None and node.needs_input_grad[2:4] == ctx.needs_input_grad[2:4]:
            ctx.shared = node.shared = SharedPass(ctx, node)


class Gradient(Rules):
    """The node of the backward pass. Its tensors are x, the parameters, dy and the tape."""

    @staticmethod
    def backward(ctx: Any, along_x: Tensor | None, along_params: Tensor | None) -> Any:
        (*at, tape), wanted, along_dy = ctx.saved_tensors, needed_gradients(ctx)[:3], None
        if (shared := getattr(ctx, "shared", None)) is not None:
            # The output's node may have to wait for the gradient of dy.
            has_left, along_dy = shared.meet(None if wanted[2] else (at, along_x, tape, wanted))
            if has_left:
                return None, None, *_NOTHING, None
        direction = along_x, along_params, along_dy
        return None, None, *hessian_times(ctx, at, direction, tape, wanted), None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        *at, tape = ctx.saved_tensors
        return hessian_times(ctx, at, tangents[2:5], tape, (*ctx.options[-1], False))[:2]


class ValueAndGradient(Rules):
    """The node of `value_and_gradient`, with the same tensors as `Gradient`.

    Its dy is 1 for the chosen output and 0 for the others. Its two results are then the gradient of
    S in dy and in x, so that one product with the Hessian differentiates both.
    """

    @staticmethod
    def backward(ctx: Any, along_dy: Tensor | None, along_x: Tensor | None) -> Any:
        *at, tape = ctx.saved_tensors
        found = hessian_times(ctx, at, (along_x, None, along_dy), tape, needed_gradients(ctx)[:3])
        return None, None, *found, None


class HessianProduct(Rules):
    """The node of `hessian_times`. Its tensors are the point's three, the direction's three, and
    the tape.
    """

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        saved, wanted = ctx.saved_tensors, needed_gradients(ctx)
        of_point = _third_derivative_times(ctx, saved[:3], saved[3:6], grads, wanted[:3])
        of_direction = hessian_times(ctx, saved[:3], grads, saved[6], wanted[3:6])
        return None, None, *of_point, *of_direction, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        saved, wanted = ctx.saved_tensors, ctx.options[-1]
        of_point = _third_derivative_times(ctx, saved[:3], saved[3:6], tangents[2:5], wanted)
        of_direction = hessian_times(ctx, saved[:3], tangents[5:8], saved[6], wanted)
        dx, dparams, ddy = map(add, of_point, of_direction)
        return dx, dparams, torch.zeros_like(saved[2]) if wanted[2] and ddy is None else ddy


class _ForwardOperator(Operator):
    """The operator of the output, which differs from the others in two ways.

    It keeps a tape when it is recorded for a backward pass. And it takes the portable route when
    the transforms at work may ask for a higher derivative than the core has.
    """

    def _record(self, *args: Any) -> Any:
        (x, params), settings = args[:2], Settings(*args[2:])
        if x.is_cpu or x.is_cuda:
            dtype, width = tape_layout(settings.model, x.device, x.dtype, settings.dtype)
            if width:
                with torch.no_grad():
                    y, tape = _internals.call_below_autograd(
                        _forward_with_tape.overload, *args, dtype, width
                    )
                # The output is known already, so the node has nothing left to run.
                return Forward.apply(lambda *_: y, settings, x, params, tape)
        return super()._record(*args)

    def _transform(self, apply_rules: Callable[..., Any], *args: Any) -> Any:
        # A forward-mode rule is hidden from outer forward-mode transforms, so nested transforms
        # cannot leave the choice to the rules as plain autograd does.
        if _internals.may_exceed_second_order():
            settings = Settings(*args[2:])
            return _portable.for_higher_orders(settings, *args[:2]).to(settings.dtype)
        return super()._transform(apply_rules, *args)


class _ValueAndGradientOperator(Operator):
    """Plain autograd records this as one node, whose backward pass is one call of the core.

    Under a transform it becomes the forward and the backward operator, which have rules for every
    order and for forward mode.
    """

    def _transform(self, apply_rules: Callable[..., Any], *args: Any) -> Any:
        y = forward_operator.dispatch(*args[:2], *args[4:])
        return y, backward_operator.dispatch(*args, (True, False))[0]


forward_operator = _ForwardOperator(
    Forward,
    *as_operator(Shapes.forward, "model(Tensor x, Tensor params, {}) -> Tensor"),
    vmap_rule(takes=[POINTS, PARAMS], gives=[POINTS]),
)
_forward_with_tape = PlainOperator(
    *as_operator(
        Shapes.forward_with_tape,
        "model_with_tape(Tensor x, Tensor params, {}, ScalarType tape_dtype, int tape_width)"
        " -> (Tensor, Tensor)",
    )
)
backward_operator = Operator(
    Gradient,
    *as_operator(
        Shapes.backward,
        "model_backward(Tensor x, Tensor params, Tensor dy, Tensor? tape, {}, bool[2] wanted)"
        " -> (Tensor, Tensor)",
    ),
    vmap_rule(takes=[POINTS, PARAMS, POINTS, TAPE], gives=[POINTS, PARAMS]),
)
value_and_gradient_operator = _ValueAndGradientOperator(
    ValueAndGradient,
    *as_operator(
        Shapes.value_and_gradient,
        "model_value_and_gradient(Tensor x, Tensor params, Tensor dy, Tensor? tape, {})"
        " -> (Tensor, Tensor)",
    ),
    vmap_rule(takes=[POINTS, PARAMS, POINTS, TAPE], gives=[POINTS, POINTS]),
)
double_backward_operator = Operator(
    HessianProduct,
    *as_operator(
        Shapes.double_backward,
        "model_double_backward(Tensor x, Tensor params, Tensor? dy, Tensor? along_x,"
        " Tensor? along_params, Tensor? along_dy, Tensor? tape, {}, bool[3] wanted)"
        " -> (Tensor, Tensor, Tensor)",
    ),
    vmap_rule(
        takes=[POINTS, PARAMS, POINTS, POINTS, PARAMS, POINTS, TAPE], gives=[POINTS, PARAMS, POINTS]
    ),
)
