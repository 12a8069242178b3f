"""tiny-cuda-nn's losses as a PyTorch module."""

from __future__ import annotations

import functools
import json
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from tinyenc import _core
from tinyenc.config._factory import accept
from tinyenc.torch._internals import is_compiling
from tinyenc.torch._tensors import as_points, current_call, view
from tinyenc.training._arguments import as_json


class Loss(torch.nn.Module):
    """One of tiny-cuda-nn's losses, as a `torch.nn.Module`.

    It computes in float32, and has a first derivative only. As in tiny-cuda-nn, the denominator of
    a relative loss counts as a constant.

    Args:
        config: The "loss" section of a config, such as `{"otype": "RelativeL2"}`.
        strict: Whether a warning about the config counts as an error.

    Raises:
        ConfigError: The config is not valid. A doubtful one gives a `ConfigWarning`.

    Example:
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

        Example:
            >>> loss(torch.full((128, 2), 3.0), torch.ones(128, 2))
            tensor(4.)
        """
        if is_compiling():  # As a decorator, this would import the compiler for everyone.
            eager = torch.compiler.disable(Loss.forward)  # type: ignore[no-untyped-call]
            return eager(self, prediction, target, pdf)  # type: ignore[no-any-return]
        predicted = as_points("prediction", prediction)
        if not (predicted.is_cpu or predicted.is_cuda):
            raise ValueError(f"prediction: expected a CPU or CUDA tensor, got {predicted.device}")
        wanted = as_points("target", target, prediction.shape, predicted.device)
        density = None if pdf is None else as_points("pdf", pdf, prediction.shape, wanted.device)
        for name, constant in ("target", wanted), ("pdf", density):
            if constant is not None and constant.requires_grad and torch.is_grad_enabled():
                raise ValueError(f"{name}: only the prediction gets a gradient, so detach this")
        loss: Tensor = _Evaluate.apply(predicted, wanted, density, self._config)  # type: ignore[no-untyped-call]
        return loss

    def hyperparams(self) -> dict[str, Any]:
        """Gives the canonical config, as a new dict.

        Example:
            >>> loss.hyperparams()
            {'otype': 'L2'}
        """
        config: dict[str, Any] = json.loads(self._config)
        return config

    def extra_repr(self) -> str:
        """Gives the config as JSON, which `print(loss)` shows."""
        return self._config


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
        ctx.save_for_backward(gradient)
        return sums[0].clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        return ctx.saved_tensors[0] * upstream, None, None, None
