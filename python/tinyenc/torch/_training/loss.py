"""tiny-cuda-nn's losses as a PyTorch module."""

from __future__ import annotations

import functools
import json
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from tinyenc import _core
from tinyenc.config._factory import accept
from tinyenc.torch._internals import is_compiling
from tinyenc.torch._native.registration import is_plain
from tinyenc.torch._tensors import as_points, current_call, has_readable_memory, view
from tinyenc.torch._training.loss_formulas import mean_loss
from tinyenc.training._arguments import as_json


class Loss(torch.nn.Module):
    """One of tiny-cuda-nn's losses, as a `torch.nn.Module`.

    It computes in float32, and has derivatives of every order. As in tiny-cuda-nn, they all treat
    the denominator of a relative loss as a constant.

    Args:
        config: The "loss" section of a config, such as `{"otype": "RelativeL2"}`.
        strict: Whether a warning about the config counts as an error.

    Raises:
        ConfigError: The config is not valid. A doubtful one gives a `ConfigWarning`.

    Examples:
        >>> loss = tcnn.Loss({"otype": "L2"})
    """

    __module__ = "tinyenc.torch"

    def __init__(self, config: Any, *, strict: bool = False) -> None:
        super().__init__()
        self._config = accept(_core.build_loss(as_json(config, "loss"), strict)).config

    def forward(self, prediction: Tensor, target: Tensor, pdf: Tensor | None = None) -> Tensor:
        """Computes the mean of the loss over all points and outputs. Call it as `loss(...)`.

        Args:
            prediction: The model's outputs, as [..., outputs]. Only this gets a gradient.
            target: The wanted outputs, with the same shape and device.
            pdf: The probability density with which each target was sampled, which divides its loss.
                It is shaped like `target`.

        Returns:
            A float32 tensor with no axes.

        Raises:
            ValueError: The shapes or the devices differ, or `target` or `pdf` requires a gradient.
            TypeError: An argument is not a floating-point tensor.

        Examples:
            >>> loss(torch.full((128, 2), 3.0), torch.ones(128, 2))
            tensor(4.)
        """
        if is_compiling():  # As a decorator, this would import the compiler for everyone.
            eager = torch.compiler.disable(Loss.forward)  # type: ignore[no-untyped-call]
            return eager(self, prediction, target, pdf)  # type: ignore[no-any-return]
        predicted = as_points("prediction", prediction)
        wanted = as_points("target", target, prediction.shape, predicted.device)
        density = None if pdf is None else as_points("pdf", pdf, prediction.shape, wanted.device)
        for name, constant in ("target", wanted), ("pdf", density):
            if constant is not None and constant.requires_grad and torch.is_grad_enabled():
                raise ValueError(f"{name}: only the prediction gets a gradient, so detach this")
        tensors = [each for each in (predicted, wanted, density) if each is not None]
        has_kernel = predicted.is_cpu or predicted.is_cuda
        if has_kernel and is_plain(*tensors) and all(map(has_readable_memory, tensors)):
            return _Evaluate.apply(predicted, wanted, density, self._config)  # type: ignore[no-untyped-call, no-any-return]
        if predicted.numel() == 0:
            raise ValueError("prediction: expected at least one value, got none")
        if objection := _native(self._config).objection_to(int(predicted.shape[1])):
            raise ValueError(objection)
        return _by_formula(predicted, wanted, density, self._config)

    def hyperparams(self) -> dict[str, Any]:
        """Gives the canonical config, as a new dict.

        Examples:
            >>> loss.hyperparams()
            {'otype': 'L2'}
        """
        config: dict[str, Any] = json.loads(self._config)
        return config

    def extra_repr(self) -> str:
        """Gives the config as JSON, which `print(loss)` shows."""
        return self._config

    if not TYPE_CHECKING:  # A type checker would otherwise allow any attribute.

        def __setattr__(self, name: str, value: Any) -> None:
            if name in _UNREAD_SETTINGS and type(self) is Loss:
                raise AttributeError(f"{name}: a Loss has no setting that can change; make another")
            super().__setattr__(name, value)


# Other libraries put attributes of their own on modules, so only these names are refused.
_UNREAD_SETTINGS = (
    "otype",
    "config",
    "loss_config",
    "hyperparams",
    "strict",
    "pdf",
    "reduction",
    "weight",
    "beta",
    "delta",
)


def _by_formula(prediction: Tensor, target: Tensor, pdf: Tensor | None, config: str) -> Tensor:
    return mean_loss(_native(config).name, prediction, target, pdf)


@functools.cache
def _native(config: str) -> _core.Loss:
    return accept(_core.build_loss(config, False))


class _Evaluate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, prediction: Tensor, target: Tensor, pdf: Tensor | None, config: str
    ) -> Tensor:
        gradient, sums = prediction.new_empty(prediction.shape), target.new_empty(_core.LOSS_SUMS)
        _native(config).evaluate(
            view(prediction),
            view(target),
            None if pdf is None else view(pdf),
            view(gradient),
            sums.data_ptr(),
            current_call(prediction),
        )
        if ctx.needs_input_grad[0]:
            # A teacher's outputs may come from inference mode, whose tensors cannot be saved.
            constants = (
                each.clone() if each is not None and each.is_inference() else each
                for each in (target, pdf)
            )
            ctx.save_for_backward(gradient, prediction, *constants)
            ctx.config = config
        return sums[0].clone()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        gradient, prediction, target, pdf = ctx.saved_tensors
        if torch.is_grad_enabled():  # The gradient will be differentiated in its turn.
            alias = prediction.view_as(prediction)  # The prediction's own hooks must not run twice.
            value = _by_formula(alias, target, pdf, ctx.config)
            (gradient,) = torch.autograd.grad(value, alias, create_graph=True)
        return gradient * upstream, None, None, None
