"""The losses in PyTorch's own operations, for higher derivatives and for whatever traces a call."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

_GUARD = 0.01


def _size(x: Tensor) -> Tensor:
    """The absolute value, whose slope at 0 is +1, as it is in the core."""
    return torch.where(x < 0, -x, x)


def _luminance(p: Tensor) -> Tensor:
    colour = p[:, :3] + p[:, 3:6] if p.shape[1] >= 6 else p
    return 0.299 * colour[:, 0:1] + 0.587 * colour[:, 1:2] + 0.114 * colour[:, 2:3]


def _relative(error: Tensor, scale: Tensor) -> Tensor:
    return error / (scale.detach() + _GUARD)


def _huber(d: Tensor) -> Tensor:
    return torch.where(d.abs() > 0.1, 0.2 * d.abs() - 0.01, d * d)


# Each takes the prediction, the target and the density.
_TERMS: dict[str, Callable[[Tensor, Tensor, Tensor | float], Tensor]] = {
    "L2": lambda p, y, q: (p - y) ** 2,
    "RelativeL2": lambda p, y, q: _relative((p - y) ** 2, p * p),
    "RelativeL2Luminance": lambda p, y, q: _relative((p - y) ** 2, _luminance(p) ** 2),
    "L1": lambda p, y, q: _size(p - y),
    "RelativeL1": lambda p, y, q: _relative(_size(p - y), p.abs()),
    "Mape": lambda p, y, q: _relative(_size(p - y), y.abs()),
    "Smape": lambda p, y, q: _relative(_size(p - y), (p.abs() + y.abs()) / 2),
    "CrossEntropy": lambda p, y, q: -y * p.log(),
    "Variance": lambda p, y, q: y * y * (1 / p - 1 / q),
    "Huber": lambda p, y, q: _huber(p - y),
    "LogL1": lambda p, y, q: _size(p - y).log1p(),
}


def mean_loss(name: str, prediction: Tensor, target: Tensor, pdf: Tensor | None) -> Tensor:
    density = 1.0 if pdf is None else pdf
    return (_TERMS[name](prediction, target, density) / density).mean()
