"""A model's derivative rules, and the operators that carry them through PyTorch's dispatcher.

All the rules come from one scalar, S(x, params, dy) = sum(dy * y), where y is the model's output
and dy is the gradient that reaches it. The gradient of S in dy is y itself, and its gradient in x
and the parameters is the backward pass, which `gradient` computes. `hessian_times` multiplies the
Hessian of S by a direction. That Hessian is symmetric, so this one function gives both the
forward-mode and the reverse-mode derivative of y and of the backward pass.

`wanted` has a flag for each of x, the parameters and dy, and a result that is not wanted is None.
The rules serve eager and traced code alike. A `Route` says which of the two they are in.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, is_grad_enabled

from tinyenc.torch import _internals, _portable
from tinyenc.torch._native import traced_calls
from tinyenc.torch._native.core_calls import Kernels, Settings, tape_layout
from tinyenc.torch._native.higher_orders import Triple, third_derivative
from tinyenc.torch._native.model_text import model_of
from tinyenc.torch._native.registration import (
    Operator,
    Rules,
    define,
    implement,
    is_plain,
    needed_gradients,
)
from tinyenc.torch._native.traced_calls import run_backward, run_value_and_gradient
from tinyenc.torch._native.vmap_rule import PARAMS, POINTS, TAPE, vmap_rule

Route = Kernels | Settings
"""How a call reaches the core: straight through `Kernels` if x and the parameters are plain
tensors, and else through an operator, which takes `Settings`."""

_SETTINGS = "str model, ScalarType dtype, Tensor? max_level, float loss_scale"
_NOTHING = (None, None, None)


def value_and_gradient(route: Route, x: Tensor, params: Tensor, dy: Tensor) -> Any:
    """The output, and the gradient in x of the one output for which `dy` is 1."""
    if not isinstance(route, Kernels):
        return value_and_gradient_operator.dispatch(route, x, params, dy, None)
    tensors = x, params, dy, route.new_tape(x)
    if is_grad_enabled() and (params.requires_grad or x.requires_grad):
        return ValueAndGradient.apply(run_value_and_gradient, (route,), *tensors)
    return run_value_and_gradient(*tensors, route)


def gradient(
    route: Route, x: Tensor, params: Tensor, dy: Tensor, tape: Tensor | None, wanted: Sequence[bool]
) -> Any:
    """The gradient of S in x and in the parameters."""
    if not (isinstance(route, Kernels) and is_plain(dy)):
        return backward_operator.dispatch((*_settings(route), wanted), x, params, dy, tape)
    if is_grad_enabled():
        return Gradient.apply(run_backward, (route, wanted), x, params, dy, tape)
    return route.backward(x, params, dy, tape, wanted)


def hessian_times(
    route: Route, at: Sequence[Any], direction: Triple, tape: Tensor | None, wanted: Sequence[bool]
) -> Any:
    """The Hessian of S at the point `at`, which is (x, params, dy), times a direction."""
    along_x, along_params, along_dy = direction
    if along_x is None and along_params is None:  # S is linear in dy.
        if along_dy is None or not (wanted[0] or wanted[1]):
            return _NOTHING
        return *gradient(route, at[0], at[1], along_dy, tape, wanted[:2]), None
    if True not in wanted:
        return _NOTHING
    if isinstance(route, Kernels) and not is_grad_enabled() and is_plain(*direction):
        return route.double_backward(
            at[0], at[1], at[2], along_x, along_params, along_dy, tape, wanted
        )
    return double_backward_operator.dispatch((*_settings(route), wanted), *at, *direction, tape)


def _third_derivative_times(
    route: Route, at: Sequence[Any], first: Triple, second: Triple, wanted: Sequence[bool]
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
        return hessian_times(route, point, (*first[:2], None), None, (*wanted[:2], False))
    settings = _settings(route)
    x, params, dy = at
    if dy is None:
        dy = x.new_zeros((x.shape[0], model_of(settings.model).n_output_dims), dtype=settings.dtype)
    function = functools.partial(_portable.for_higher_orders, settings)
    return third_derivative(function, (x, params, dy), (first, second), wanted)


class Forward(Rules):
    """The node of the output. Its tensors are x, the parameters and perhaps a tape."""

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None) -> Any:
        if dy is None:
            return None, None, *_NOTHING
        x, params, *kept = ctx.saved_tensors
        tape = kept[0] if kept else None
        return (
            None,
            None,
            *gradient(_route(ctx), x, params, dy, tape, needed_gradients(ctx)[:2]),
            None,
        )

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        at, direction = (*ctx.saved_tensors[:2], None), (*tangents[2:4], None)
        return hessian_times(_route(ctx), at, direction, None, (False, False, True))[2]


class EagerForward(Forward):
    """The same node on plain tensors, by the shortest way, since short steps wait for Python."""

    @staticmethod
    def forward(ctx: Any, _run: None, options: tuple[Kernels], x: Tensor, params: Tensor) -> Tensor:  # type: ignore[override]
        ctx.options, tape = options, options[0].new_tape(x)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(x, params, tape)
        return options[0].forward(x, params, tape)

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None) -> Any:
        if dy is None or is_grad_enabled() or not is_plain(dy):
            return Forward.backward(ctx, dy)
        x, params, tape = ctx.saved_tensors
        wanted = ctx.needs_input_grad[2:]
        wanted = needed_gradients(ctx) if wanted[0] else wanted
        dx, dparams = ctx.options[0].backward(x, params, dy, tape, wanted)
        return None, None, dx, dparams


class Gradient(Rules):
    """The node of `gradient`. Its tensors are x, the parameters, dy and the tape."""

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        *at, tape = ctx.saved_tensors
        found = hessian_times(_route(ctx), at, (*grads, None), tape, needed_gradients(ctx)[:3])
        return None, None, *found, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        *at, tape = ctx.saved_tensors
        return hessian_times(_route(ctx), at, tangents[2:5], tape, (*ctx.options[-1], False))[:2]


class ValueAndGradient(Rules):
    """The node of `value_and_gradient`, with the same tensors as `Gradient`.

    Its dy is 1 for the chosen output and 0 for the others. Its two results are then the gradient of
    S in dy and in x, so that one product with the Hessian differentiates both.
    """

    @staticmethod
    def backward(ctx: Any, along_dy: Tensor | None, along_x: Tensor | None) -> Any:
        *at, tape = ctx.saved_tensors
        found = hessian_times(
            _route(ctx), at, (along_x, None, along_dy), tape, needed_gradients(ctx)[:3]
        )
        return None, None, *found, None


class HessianProduct(Rules):
    """The node of `hessian_times`. Its tensors are the point's three, the direction's three, and
    the tape.
    """

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        saved, route, wanted = ctx.saved_tensors, _route(ctx), needed_gradients(ctx)
        of_point = _third_derivative_times(route, saved[:3], saved[3:6], grads, wanted[:3])
        of_direction = hessian_times(route, saved[:3], grads, saved[6], wanted[3:6])
        return None, None, *of_point, *of_direction, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        saved, route, wanted = ctx.saved_tensors, _route(ctx), ctx.options[-1]
        terms = zip(
            _third_derivative_times(route, saved[:3], saved[3:6], tangents[2:5], wanted),
            hessian_times(route, saved[:3], tangents[5:8], saved[6], wanted),
            strict=True,
        )
        dx, dparams, ddy = (b if a is None else a if b is None else a + b for a, b in terms)
        return dx, dparams, torch.zeros_like(saved[2]) if wanted[2] and ddy is None else ddy


def _route(ctx: Any) -> Route:
    first = ctx.options[0]
    return first if isinstance(first, Kernels) else Settings(*ctx.options[:4])


def _settings(route: Route) -> Settings:
    return route.settings if isinstance(route, Kernels) else route


class _ForwardOperator(Operator):
    """The operator of the output, which differs from the others in two ways.

    It keeps a tape when it is recorded for a backward pass. And it takes the portable route when
    the transforms at work may ask for a higher derivative than the core has.
    """

    def _record(self, options: Sequence[Any], tensors: Sequence[Any]) -> Any:
        (x, params), settings = tensors, Settings(*options)
        if x.is_cpu or x.is_cuda:
            dtype, width = tape_layout(settings.model, x.device, x.dtype, settings.dtype)
            if width:
                with torch.no_grad():
                    y, tape = _internals.call_below_autograd(
                        _forward_with_tape, x, params, *options, dtype, width
                    )
                # The output is known already, so the node has nothing left to run.
                return Forward.apply(lambda *_: y, options, x, params, tape)
        return super()._record(options, tensors)

    def _record_transformed(self, options: Sequence[Any], tensors: Sequence[Any]) -> Any:
        return self._natively_or_portably(super()._record_transformed, options, tensors)

    def _transform_publicly(self, options: Sequence[Any], tensors: Sequence[Any]) -> Any:
        return self._natively_or_portably(super()._transform_publicly, options, tensors)

    @staticmethod
    def _natively_or_portably(
        natively: Callable[..., Any], options: Sequence[Any], tensors: Sequence[Any]
    ) -> Any:
        # A forward-mode rule is hidden from outer forward-mode transforms, so nested transforms
        # cannot leave the choice to the rules as plain autograd does.
        if _internals.may_exceed_second_order():
            settings = Settings(*options)
            return _portable.for_higher_orders(settings, *tensors).to(settings.dtype)
        return natively(options, tensors)


class _ValueAndGradientOperator(Operator):
    """Plain autograd records this as one node, whose backward pass is one call of the core.

    Under a transform it becomes the forward and the backward operator, which have rules for every
    order and for forward mode.
    """

    def _record_transformed(self, options: Sequence[Any], tensors: Sequence[Any]) -> Any:
        y = forward_operator.dispatch(options, *tensors[:2])
        return y, backward_operator.dispatch((*options, (True, False)), *tensors)[0]

    _transform_publicly = _record_transformed


forward_operator = _ForwardOperator(
    f"model(Tensor x, Tensor params, {_SETTINGS}) -> Tensor",
    2,
    traced_calls.forward,
    traced_calls.fake_forward,
    Forward,
    vmap_rule(takes=[POINTS, PARAMS], gives=[POINTS]),
)
_forward_with_tape = define(
    f"model_with_tape(Tensor x, Tensor params, {_SETTINGS}, ScalarType tape_dtype, int tape_width)"
    " -> (Tensor, Tensor)"
)
implement(
    _forward_with_tape,
    2,
    traced_calls.forward_with_tape,
    traced_calls.fake_forward_with_tape,
)
backward_operator = Operator(
    f"model_backward(Tensor x, Tensor params, Tensor dy, Tensor? tape, {_SETTINGS}, bool[2] wanted)"
    " -> (Tensor, Tensor)",
    4,
    traced_calls.backward,
    traced_calls.fake_backward,
    Gradient,
    vmap_rule(takes=[POINTS, PARAMS, POINTS, TAPE], gives=[POINTS, PARAMS]),
)
value_and_gradient_operator = _ValueAndGradientOperator(
    f"model_value_and_gradient(Tensor x, Tensor params, Tensor dy, Tensor? tape, {_SETTINGS})"
    " -> (Tensor, Tensor)",
    4,
    traced_calls.value_and_gradient,
    traced_calls.fake_value_and_gradient,
    ValueAndGradient,
    vmap_rule(takes=[POINTS, PARAMS, POINTS, TAPE], gives=[POINTS, POINTS]),
)
double_backward_operator = Operator(
    "model_double_backward(Tensor x, Tensor params, Tensor? dy, Tensor? along_x,"
    f" Tensor? along_params, Tensor? along_dy, Tensor? tape, {_SETTINGS}, bool[3] wanted)"
    " -> (Tensor, Tensor, Tensor)",
    7,
    traced_calls.double_backward,
    traced_calls.fake_double_backward,
    HessianProduct,
    vmap_rule(
        takes=[POINTS, PARAMS, POINTS, POINTS, PARAMS, POINTS, TAPE], gives=[POINTS, PARAMS, POINTS]
    ),
)
