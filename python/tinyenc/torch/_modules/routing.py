"""The part of a module that evaluates it: its two calls, their settings, and the choice of route.

A call takes one of three routes. Plain eager code calls the core through `Kernels`. Code that is
traced or transformed calls it through an operator, which takes `Settings`. Where the core cannot
run, the portable route computes the same model with PyTorch's own operators.
"""

from __future__ import annotations

import warnings
from typing import Any

import torch
from torch import Tensor, is_grad_enabled

from tinyenc._checks import checked_loss_scale, integer
from tinyenc._model import AnyModel
from tinyenc.torch import _portable
from tinyenc.torch._internals import is_compiling
from tinyenc.torch._modules import attributes
from tinyenc.torch._modules.origin import origin_of, subtracted
from tinyenc.torch._native import captures
from tinyenc.torch._native.core_calls import Kernels, Settings, bind
from tinyenc.torch._native.derivative_rules import (
    EagerForward,
    forward_operator,
    value_and_gradient_operator,
)
from tinyenc.torch._native.model_text import text_of
from tinyenc.torch._native.registration import is_plain
from tinyenc.torch._tensors import kept_row, level_tensor, not_floating, real_type


class RoutedModule(torch.nn.Module):
    """Evaluates a model with the parameters `params`, which the subclass `Module` provides."""

    params: torch.nn.Parameter
    _is_portable = False
    _has_output_units = False

    def __init__(self, model: AnyModel, dtype: torch.dtype | None) -> None:
        super().__init__()
        self.n_input_dims = model.n_input_dims
        self.n_output_dims = model.n_output_dims
        self._dtype = attributes.dtype(dtype)
        self._max_level: float | None = None
        self._level_tensor: Tensor | None = None
        self._loss_scale: float | None = None
        self._model = model
        self._has_output_units = bool(model._native.output_units)
        # An operator takes the model as text, which the compiler can only read from an attribute.
        self._model_text, self._origin = text_of(model), origin_of(model)
        # These are the kernels of the latest eager call. Changing any setting drops them.
        self._kernels: Kernels | None = None

    def forward(self, x: Tensor) -> Tensor:
        """Evaluates the module at the points `x`. Call it as `module(x)`.

        The result has derivatives of every order, with respect to both `x` and `params`.

        Args:
            x: The points, as [..., n_input_dims], of any floating-point type and with any strides.
                They belong on the module's device. A module on a GPU also takes points on the CPU,
                and warns that copying them is slow.

        Returns:
            A contiguous [..., n_output_dims] tensor of the type `dtype`.

        Raises:
            TypeError: `x` is not a floating-point tensor.
            ValueError: The last axis of `x` has the wrong size, or `x` is on another device.

        Examples:
            >>> module = tcnn.Encoding(3, {"otype": "HashGrid", "n_levels": 2}, device="cpu")
            >>> y = module(torch.rand(100, 3))
            >>> y.shape
            torch.Size([100, 4])
            >>> y.square().mean().backward()
        """
        route, points, params = self._prepare(x)
        y: Tensor
        if not isinstance(route, Kernels):
            is_portable = self._is_off_the_core(params)
            y = (_portable.evaluate if is_portable else forward_operator.dispatch)(
                points, params, *route
            )
        elif is_grad_enabled() and (params.requires_grad or points.requires_grad):
            y = EagerForward.apply(route, route.settings, points, params)
        else:
            y = route.forward(points, params)
        return y if x.dim() == 2 else y.view(*x.shape[:-1], self.n_output_dims)

    def value_and_gradient(self, x: Tensor, output: int = 0) -> tuple[Tensor, Tensor]:
        """Evaluates the module, together with the gradient of one output with respect to `x`.

        This is the fast way to the normals of a distance field. Both results can be trained on.
        `x` need not require a gradient, and the call works under `torch.no_grad()`.

        Args:
            x: The points, as [..., n_input_dims], as `forward` takes them.
            output: The index of the output to differentiate. A negative one counts from the end.

        Returns:
            `y = module(x)`, and the gradient of `y[..., output]`. The gradient has the shape of
            `x`, and is float32 unless the module is float64.

        Raises:
            TypeError: `x` is not a floating-point tensor.
            ValueError: `output` is out of range, or `x` has the wrong shape or device.

        Examples:
            >>> sdf = tcnn.Network(3, 1, {"activation": "Softplus"}, device="cpu")
            >>> distance, normal = sdf.value_and_gradient(torch.rand(100, 3))
            >>> distance.shape, normal.shape
            (torch.Size([100, 1]), torch.Size([100, 3]))
            >>> (normal.norm(dim=-1) - 1).square().mean().backward()  # Normals have length 1.
        """
        width = self.n_output_dims
        if type(output) is not int or not 0 <= output < width:
            output = integer("output", output, -width, width - 1) % width
        route, points, params = self._prepare(x)
        differentiate: Any = value_and_gradient_operator
        if isinstance(route, Kernels):
            row = kept_row(
                (0,) * output + (1,) + (0,) * (width - 1 - output),
                route.settings.dtype,
                route.device,
            )
            tape, route = route.new_tape(points), route.settings
        else:
            tape, row = None, (torch.arange(width, device=points.device) == output).to(route.dtype)
            if self._is_off_the_core(params) and _portable.can_differentiate():
                differentiate = _portable.value_and_gradient
        y, gradient = differentiate(points, params, row.expand(points.shape[0], -1), tape, *route)
        if x.dim() == 2:
            return y, gradient
        return y.view(*x.shape[:-1], width), gradient.view(x.shape)

    def _prepare(self, x: Tensor) -> tuple[Kernels | Settings, Tensor, Tensor]:
        """Picks a call's route. It also gives the input as [points, inputs], and `params`."""
        # `self.params` takes a slow `__getattr__`, which only replicas and parametrizations need.
        params = self._parameters.get("params")
        if params is None:
            params = self.params
        if params.is_cuda and not is_compiling():
            captures.note(self, params)
        is_direct = x is not None and is_plain(x, params)
        # Most calls are like the one before, and reuse its kernels with no further check.
        if (
            is_direct
            and (kernels := self._kernels) is not None
            and x.dtype is kernels.real
            and params.dtype is kernels.params_dtype
            and (
                x.is_cpu and params.is_cpu
                if kernels.is_cpu
                else x.device == params.device == kernels.device
            )
            and len(shape := x.shape) > 0
            and shape[-1] == self.n_input_dims
        ):
            return kernels, x if len(shape) == 2 else x.reshape(-1, shape[-1]), params

        if params.dtype not in (torch.float32, torch.float16, torch.bfloat16, torch.float64):
            raise TypeError(
                f"params: expected float16, bfloat16, float32 or float64, got {params.dtype}"
            )
        x = self._checked_input(x, params)
        dtype = self._dtype or self._default_dtype(params)
        real = real_type(params, dtype)
        points = x if x.dim() == 2 else x.reshape(-1, self.n_input_dims)
        text, origin = self._model_text, self._origin
        if origin is not None and points.dtype == torch.float64 != real:
            text, points = origin.model_text, subtracted(points, origin, is_traced=not is_direct)
        points = points if points.dtype == real else points.to(real)
        scale = self._loss_scale or _default_loss_scale(dtype)
        if self._is_off_the_core(params) or params.is_meta or not is_direct:
            return Settings(text, dtype, self._level_tensor, scale), points, params
        kernels = bind(text, dtype, self._max_level, scale, params.device, real, params.dtype)
        # Setting an attribute is slow, and the next call's points may have had nothing subtracted.
        if kernels is not self._kernels and text is self._model_text:
            self._kernels = kernels
        return kernels, points, params

    def _default_dtype(self, params: Tensor) -> torch.dtype:
        """Outputs in the data's own units may not fit float16."""
        prefers_half = params.is_cuda and not self._has_output_units
        return torch.float16 if prefers_half and params.dtype == torch.float32 else params.dtype

    def _is_off_the_core(self, params: Tensor) -> bool:
        return self._is_portable or _portable.is_needed(params)

    def _checked_input(self, x: Any, params: Tensor) -> Tensor:
        """Explains what is wrong with an input, or gives it on the device of the parameters."""
        if not isinstance(x, Tensor) or not x.is_floating_point():
            raise not_floating("x", x)
        if x.shape[-1:] != (self.n_input_dims,):
            raise ValueError(
                f"x: expected the shape [..., {self.n_input_dims}], got {list(x.shape)}"
            )
        if x.device == params.device:
            return x
        problem = (
            f"x: expected a tensor on {params.device}, as the module is, got one on {x.device}"
        )
        if not (x.is_cpu and params.is_cuda):
            raise ValueError(problem)
        # Programs written for tiny-cuda-nn rely on this copy.
        warnings.warn(f"{problem}; copying it on every call is slow", stacklevel=6)
        return x.to(params.device)

    @property
    def dtype(self) -> torch.dtype:
        """The type of the output: float16, bfloat16, float32 or float64.

        It can be set, and any other type raises `ValueError`. Setting it to None restores the
        default. That is float16 on a GPU, but float32 on the CPU and for a network with an
        `output_scale` or an `output_offset`. With a 16-bit type, a GPU runs the network on its
        tensor cores. The parameters keep their own type.
        """
        return self._dtype or self._default_dtype(self.params)

    @dtype.setter
    def dtype(self, dtype: torch.dtype | None) -> None:
        if (attributes.dtype(dtype) or self._default_dtype(self.params)) != self.dtype:
            captures.refuse_change("dtype", self)
        self._dtype, self._kernels = dtype, None

    @property
    def loss_scale(self) -> float:
        """What a GPU multiplies gradients by inside a float16 network, lest small ones underflow.

        The results do not carry this factor. By default it is 128 for float16, and else 1. It can
        be set to any finite number above 0, and another number raises `ValueError`.
        """
        return self._loss_scale or _default_loss_scale(self.dtype)

    @loss_scale.setter
    def loss_scale(self, scale: float) -> None:
        scale = checked_loss_scale(scale)
        if scale != self.loss_scale:
            captures.refuse_change("loss_scale", self)
        self._loss_scale, self._kernels = scale, None

    @property
    def max_level(self) -> float | None:
        """The ratio of each table's levels that are on, for training from coarse to fine.

        Of L levels, counted from 0, those up to `max_level * L` are on. The others give zeros, get
        no gradient and take no time. It can be set to a finite number, or to None, the default,
        which turns all levels on.

        Examples:
            >>> module = tcnn.Encoding(3, {"otype": "HashGrid", "n_levels": 4}, device="cpu")
            >>> module.max_level = 0.25
            >>> module(torch.rand(100, 3)).any(dim=0).tolist()
            [True, True, True, True, False, False, False, False]
        """
        return self._max_level

    @max_level.setter
    def max_level(self, ratio: float | None) -> None:
        ratio = attributes.max_level(ratio)
        if ratio != self._max_level:
            captures.refuse_change("max_level", self)
        self._max_level, self._level_tensor, self._kernels = ratio, level_tensor(ratio), None

    @property
    def portable(self) -> bool:
        """Whether calls use PyTorch's own operators even where tinyenc's kernels could run.

        It is False by default, and can be set. A device that the kernels do not serve takes this
        slower route in any case.
        """
        return self._is_portable

    @portable.setter
    def portable(self, is_forced: bool) -> None:
        if not isinstance(is_forced, bool):
            raise TypeError(f"portable: expected True or False, got {is_forced!r}")
        self._is_portable = is_forced
        self._kernels = None


def _default_loss_scale(dtype: torch.dtype) -> float:
    return 128.0 if dtype == torch.float16 else 1.0
