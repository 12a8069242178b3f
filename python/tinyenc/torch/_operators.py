"""A model's derivative rules, and the operators that carry them through PyTorch's dispatcher.

With S(x, params, dy) = sum(dy * y), the output and `gradient` are parts of the gradient of S, and
`hessian_times` is its Hessian times a direction. Derivatives are symmetric in their directions, so
one function gives both the forward-mode and the reverse-mode derivative of each.

The rules serve eager and traced code alike. A `Route` says which of the two they are in.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, is_grad_enabled

from tinyenc.torch import _batching, _higher_orders, _internals, _kernels, _portable
from tinyenc.torch._description import model_of
from tinyenc.torch._dispatch import Operator, Rules, define, implement, is_plain, needed
from tinyenc.torch._higher_orders import Triple
from tinyenc.torch._kernels import Kernels, Settings
from tinyenc.torch._portable import Portable

Route = Kernels | Settings
"""The kernels themselves if x and the parameters are plain tensors, else what an operator takes."""

_SETTINGS = "str model, ScalarType dtype, Tensor? max_level, float loss_scale"
_NOTHING = (None, None, None)


def evaluate(route: Route | Portable, x: Tensor, params: Tensor) -> Any:
    if not isinstance(route, Kernels):
        if isinstance(route, Portable):
            return _portable.evaluate(route.settings, x, params)
        return forward_operator.dispatch(route, x, params)
    if is_grad_enabled() and (params.requires_grad or x.requires_grad):
        return Forward.apply(_run_forward, (route,), x, params, route.new_tape(x))
    return route.forward(x, params, None)


def value_and_gradient(
    route: Route | Portable, x: Tensor, params: Tensor, output: int, width: int
) -> Any:
    """`width` is the number of outputs."""
    if isinstance(route, Kernels):
        tensors = x, params, route.one_hot(output, x.shape[0]), route.new_tape(x)
        if is_grad_enabled() and (params.requires_grad or x.requires_grad):
            return ValueAndGradient.apply(_run_value_and_gradient, (route,), *tensors)
        return _run_value_and_gradient(*tensors, route)
    settings = route.settings if isinstance(route, Portable) else route
    dy = (torch.arange(width, device=x.device) == output).to(settings.dtype).expand(x.shape[0], -1)
    if isinstance(route, Portable) and _portable.can_differentiate():
        return _portable.value_and_gradient(settings, x, params, dy)
    return value_and_gradient_operator.dispatch(settings, x, params, dy, None)


def gradient(
    route: Route, x: Tensor, params: Tensor, dy: Tensor, tape: Tensor | None, wanted: Sequence[bool]
) -> Any:
    if not (isinstance(route, Kernels) and is_plain(dy)):
        return backward_operator.dispatch((*_settings(route), wanted), x, params, dy, tape)
    if is_grad_enabled():
        return Gradient.apply(_run_backward, (route, wanted), x, params, dy, tape)
    return route.backward(x, params, dy, tape, wanted)


def hessian_times(
    route: Route, at: Sequence[Any], direction: Triple, tape: Tensor | None, wanted: Sequence[bool]
) -> Any:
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
    """`first` has a part in x or in the parameters. A `dy` of None in `at` is zero."""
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
    return _higher_orders.third_derivative(function, (x, params, dy), (first, second), wanted)


class Forward(Rules):
    """Its tensors are x, the parameters and perhaps a tape."""

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None) -> Any:
        if dy is None:
            return None, None, *_NOTHING
        x, params, *kept = ctx.saved_tensors
        tape = kept[0] if kept else None
        return None, None, *gradient(_route(ctx), x, params, dy, tape, needed(ctx)[:2]), None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        at, direction = (*ctx.saved_tensors[:2], None), (*tangents[2:4], None)
        return hessian_times(_route(ctx), at, direction, None, (False, False, True))[2]


class Gradient(Rules):
    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        *at, tape = ctx.saved_tensors
        found = hessian_times(_route(ctx), at, (*grads, None), tape, needed(ctx)[:3])
        return None, None, *found, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        *at, tape = ctx.saved_tensors
        return hessian_times(_route(ctx), at, tangents[2:5], tape, (*ctx.options[-1], False))[:2]


class ValueAndGradient(Rules):
    """The two results are the gradient of S in dy and in x, at a one-hot dy."""

    @staticmethod
    def backward(ctx: Any, along_dy: Tensor | None, along_x: Tensor | None) -> Any:
        *at, tape = ctx.saved_tensors
        found = hessian_times(_route(ctx), at, (along_x, None, along_dy), tape, needed(ctx)[:3])
        return None, None, *found, None


class HessianProduct(Rules):
    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        saved, route, wanted = ctx.saved_tensors, _route(ctx), needed(ctx)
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


def _run_forward(x: Tensor, params: Tensor, tape: Tensor | None, kernels: Kernels) -> Tensor:
    return kernels.forward(x, params, tape)


def _run_backward(
    x: Tensor, params: Tensor, dy: Tensor, tape: Tensor | None, kernels: Kernels, wanted: Any
) -> Any:
    return kernels.backward(x, params, dy, tape, wanted)


def _run_value_and_gradient(
    x: Tensor, params: Tensor, dy: Tensor, tape: Tensor | None, kernels: Kernels
) -> Any:
    y = kernels.forward(x, params, tape)
    return y, kernels.backward(x, params, dy, tape, (True, False))[0]


def _forward_kernel(x: Tensor, params: Tensor, *settings: Any) -> Tensor:
    return _kernels.for_operator(settings, x, params).forward(x, params, None)


def _taped_kernel(x: Tensor, params: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
    kernels = _kernels.for_operator(options[:4], x, params)
    tape = x.new_empty((x.shape[0], options[5]), dtype=options[4])
    return kernels.forward(x, params, kernels.usable(tape, x)), tape


def _value_and_gradient_kernel(
    x: Tensor, params: Tensor, dy: Tensor, tape: None, *settings: Any
) -> Any:
    kernels = _kernels.for_operator(settings, x, params)
    return _run_value_and_gradient(x, params, dy, kernels.new_tape(x), kernels)


def _derivative_kernel(method: Callable[..., Any]) -> Callable[..., Any]:
    def kernel(x: Tensor, params: Tensor, *rest: Any) -> Any:
        *tensors, tape = rest[:-5]
        kernels = _kernels.for_operator(rest[-5:-1], x, params)
        return method(kernels, x, params, *tensors, kernels.usable(tape, x), rest[-1])

    return kernel


def _fake_forward(x: Tensor, params: Tensor, model: str, dtype: torch.dtype, *rest: Any) -> Tensor:
    return x.new_empty((x.shape[0], model_of(model).n_output_dims), dtype=dtype)


def _fake_taped(x: Tensor, params: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
    tape = x.new_empty((x.shape[0], options[5]), dtype=options[4])
    return _fake_forward(x, params, *options), tape


def _fake_value_and_gradient(x: Tensor, params: Tensor, dy: Tensor, *rest: Any) -> Any:
    return dy.new_empty(dy.shape), x.new_empty(x.shape)


def _fake_backward(x: Tensor, params: Tensor, *rest: Any) -> Any:
    wanted = rest[-1]
    dx = x.new_empty(x.shape) if wanted[0] else None
    return dx, x.new_empty(params.numel()) if wanted[1] else None


def _fake_double_backward(x: Tensor, params: Tensor, *rest: Any) -> Any:
    ddy = _fake_forward(x, params, *rest[-5:]) if rest[-1][2] else None
    return *_fake_backward(x, params, *rest), ddy


class _ForwardOperator(Operator):
    """It keeps a tape in training, and gives way to the portable route past the core's orders."""

    def _record(self, options: Sequence[Any], tensors: Sequence[Any]) -> Any:
        (x, params), settings = tensors, Settings(*options)
        if x.is_cpu or x.is_cuda:
            layout = _kernels.tape_layout(settings.model, x.device, x.dtype, settings.dtype)
            if layout[1]:
                with torch.no_grad():
                    y, tape = _internals.call_below_autograd(_taped, x, params, *options, *layout)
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
    """One node, whose backward pass is one call. Transforms get two, which know every order."""

    def _record_transformed(self, options: Sequence[Any], tensors: Sequence[Any]) -> Any:
        y = forward_operator.dispatch(options, *tensors[:2])
        return y, backward_operator.dispatch((*options, (True, False)), *tensors)[0]

    _transform_publicly = _record_transformed


forward_operator = _ForwardOperator(
    f"model(Tensor x, Tensor params, {_SETTINGS}) -> Tensor",
    2,
    _forward_kernel,
    _fake_forward,
    Forward,
    _batching.rule("xp", "x"),
)
_taped = define(
    f"model_with_tape(Tensor x, Tensor params, {_SETTINGS}, ScalarType tape_dtype, int tape_width)"
    " -> (Tensor, Tensor)"
)
implement(_taped, 2, _taped_kernel, _fake_taped)
backward_operator = Operator(
    f"model_backward(Tensor x, Tensor params, Tensor dy, Tensor? tape, {_SETTINGS}, bool[2] wanted)"
    " -> (Tensor, Tensor)",
    4,
    _derivative_kernel(Kernels.backward),
    _fake_backward,
    Gradient,
    _batching.rule("xpxt", "xp"),
)
value_and_gradient_operator = _ValueAndGradientOperator(
    f"model_value_and_gradient(Tensor x, Tensor params, Tensor dy, Tensor? tape, {_SETTINGS})"
    " -> (Tensor, Tensor)",
    4,
    _value_and_gradient_kernel,
    _fake_value_and_gradient,
    ValueAndGradient,
    _batching.rule("xpxt", "xx"),
)
double_backward_operator = Operator(
    "model_double_backward(Tensor x, Tensor params, Tensor? dy, Tensor? along_x,"
    f" Tensor? along_params, Tensor? along_dy, Tensor? tape, {_SETTINGS}, bool[3] wanted)"
    " -> (Tensor, Tensor, Tensor)",
    7,
    _derivative_kernel(Kernels.double_backward),
    _fake_double_backward,
    HessianProduct,
    _batching.rule("xpxxpxt", "xpx"),
)
