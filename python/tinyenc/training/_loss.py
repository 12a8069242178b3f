"""A loss on NumPy arrays."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tinyenc import _core
from tinyenc.config._factory import accept
from tinyenc.training._arguments import Floats, as_json, float32, host_call, view


class Loss:
    """The mean of a loss over all points and outputs. `tinyenc.create_loss` makes one."""

    def __init__(self, native: _core.Loss) -> None:
        self._native = native

    def __call__(
        self, prediction: ArrayLike, target: ArrayLike, *, pdf: ArrayLike | None = None
    ) -> tuple[float, Floats]:
        """The value, and its float32 gradient by `prediction`. All arrays are [..., outputs].

        `pdf` is the density with which each value was sampled, and divides that value's loss.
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
            host_call(),
        )
        return float(sums[0]), gradient

    def hyperparams(self) -> dict[str, Any]:
        """The canonical config."""
        config: dict[str, Any] = json.loads(self._native.config)
        return config

    def __reduce__(self) -> tuple[Any, ...]:
        return create_loss, (self.hyperparams(),)


def create_loss(config: Any, *, strict: bool = False) -> Loss:
    """Builds the loss that the "loss" section of a tiny-cuda-nn config describes.

    value, gradient = tinyenc.create_loss({"otype": "L2"})(prediction, target)
    """
    return Loss(accept(_core.build_loss(as_json(config, "loss"), strict)))
