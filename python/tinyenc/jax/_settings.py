"""The parts of a call that are constants while JAX traces it."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from tinyenc._model import AnyModel


@dataclasses.dataclass(frozen=True)
class Settings:
    model: AnyModel
    dtype: np.dtype[Any]
    max_level: float | None
    deterministic: bool
    loss_scale: float


@dataclasses.dataclass(frozen=True)
class Derivative:
    """One derivative of a model, of any order, with the names of what it takes and gives.

    It always takes "x" and "params". Each direction that it differentiates along has a part in
    "x", in "params" or in both. Without "dy" it gives the derivative of the output, "y". With "dy"
    it gives the gradient of the sum of `dy` times that derivative, as "dx", "dparams" or both. A
    "tape" holds what the forward pass keeps for the derivatives at the same point.

    Under `vmap` it may stand for an ensemble of models. Every array then starts with the ensemble's
    axes. Only the parameters themselves may have a length of 1 there, if the models share them.
    """

    settings: Settings
    takes: tuple[Name, ...]
    gives: tuple[str, ...]

    @property
    def n_directions(self) -> int:
        return max(direction for _, direction in self.takes)

    @property
    def is_gradient(self) -> bool:
        return ("dy", 0) in self.takes


Name = tuple[str, int]
"""An array's role, and the number of the direction that it is part of, from 1; or else 0."""


def has_points(role: str) -> bool:
    """Whether an array has the points of `x`. The others are shaped like the parameters."""
    return role not in ("params", "dparams")
