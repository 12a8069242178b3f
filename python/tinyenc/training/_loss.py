"""A loss on NumPy arrays."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tinyenc import _core
from tinyenc._checks import NoOtherSettings
from tinyenc._records import Call
from tinyenc.config._factory import accept
from tinyenc.training._arguments import Floats, as_json, float32, view


class Loss(NoOtherSettings):
    """A loss on NumPy arrays, which `tinyenc.create_loss` makes. Call it to evaluate it."""

    def __init__(self, native: _core.Loss) -> None:
        self._native = native

    def __call__(
        self, prediction: ArrayLike, target: ArrayLike, *, pdf: ArrayLike | None = None
    ) -> tuple[float, Floats]:
        """Computes the mean of the loss over all points and outputs, and its gradient.

        Args:
            prediction: The model's outputs, as [..., outputs]. All arrays are converted to float32.
            target: The wanted outputs, in the same shape.
            pdf: The probability density with which each target was sampled, which divides its loss.
                It is shaped like `target`.

        Returns:
            The loss as a float, and its float32 gradient with respect to `prediction`.

        Raises:
            ValueError: The shapes differ, or the loss does not take this number of outputs.
            TypeError: An array is not floating-point.

        Examples:
            >>> value, gradient = tinyenc.create_loss({"otype": "L1"})([[3.0]], [[1.0]])
            >>> value, gradient.tolist()
            (2.0, [[1.0]])
        """
        predicted = float32("prediction", prediction)
        if predicted.ndim == 0:
            raise ValueError("prediction: expected shape [..., outputs], got []")
        wanted = float32("target", target, predicted.shape)
        density = None if pdf is None else float32("pdf", pdf, predicted.shape)
        gradient, sums = np.empty_like(predicted), np.empty(_core.LOSS_SUMS, np.float32)
        self._native.evaluate(
            view(predicted),
            view(wanted),
            None if density is None else view(density),
            view(gradient),
            sums.ctypes.data,
            Call(),
        )
        return float(sums[0]), gradient

    def hyperparams(self) -> dict[str, Any]:
        """Gives the canonical config, as a new dict.

        Examples:
            >>> tinyenc.create_loss({"otype": "l2"}).hyperparams()
            {'otype': 'L2'}
        """
        config: dict[str, Any] = json.loads(self._native.config)
        return config

    def __reduce__(self) -> tuple[Any, ...]:
        return create_loss, (self.hyperparams(),)


def create_loss(config: Any, *, strict: bool = False) -> Loss:
    """Builds one of tiny-cuda-nn's losses, for a training loop of your own.

    Args:
        config: The "loss" section of a config, such as `{"otype": "RelativeL2"}`.
        strict: Whether a warning about the config counts as an error.

    Returns:
        A `Loss`, which maps a prediction and a target to a value and a gradient.

    Raises:
        ConfigError: The config is not valid. A doubtful one gives a `ConfigWarning`.

    Examples:
        >>> loss = tinyenc.create_loss({"otype": "L2"})
        >>> value, gradient = loss(np.ones((100, 3)), np.zeros((100, 3)))
        >>> round(value, 3), gradient.shape
        (1.0, (100, 3))
    """
    return Loss(accept(_core.build_loss(as_json(config, "loss"), strict)))


create_loss.__module__ = "tinyenc"  # A pickled loss names it.
