"""A model's units: the box of its `Domain`, and the scales and offsets of its outputs.

An optimizer's settings suit values near 1, so a run trains the model without its units, on scaled
data. The same parameters are saved with the units, and no reader has to scale anything.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tinyenc._model import AnyModel

Config = dict[str, Any]

# A range that is this many of its lengths away from 0 keeps only 14 of float32's bits.
MAX_FLOAT32_DISTANCE = 1024
_OUTPUT_KEYS = ("output_scale", "output_offset")


class Scaling(NamedTuple):
    """Training sees `(value - origin) / extent` for each coordinate or channel, or its log."""

    origin: NDArray[Any]
    extent: NDArray[Any]
    is_logarithmic: bool = False

    @staticmethod
    def between(low: ArrayLike, high: ArrayLike) -> Scaling:
        """Maps low to 0 and high to 1. A constant goes to 0, with a range that suits its size."""
        low, high = np.asarray(low, float), np.asarray(high, float)
        around_constant = np.where(low == 0, 1, 2 * np.abs(low) / MAX_FLOAT32_DISTANCE)
        return Scaling(low, np.where(high > low, high - low, around_constant))

    @property
    def needs_float64(self) -> bool:
        return bool((np.abs(self.origin) > MAX_FLOAT32_DISTANCE * np.abs(self.extent)).any())

    def to_unit(self, values: NDArray[Any]) -> NDArray[Any]:
        # This works in float64, since coordinates such as map positions have large origins.
        scaled = np.empty(values.shape, np.float32)
        for k, (origin, extent) in enumerate(zip(self.origin, self.extent, strict=True)):
            column = np.subtract(values[:, k], origin, dtype=float) / (extent or 1)
            scaled[:, k] = np.log(column) if self.is_logarithmic else column
        return scaled

    def from_unit(self, values: NDArray[Any]) -> NDArray[Any]:
        linear = np.exp(values) if self.is_logarithmic else values
        restored: NDArray[Any] = linear * self.extent + self.origin
        return restored


def box_of(model: AnyModel) -> Scaling | None:
    """The box of a `Domain` around the whole encoding, if it does nothing but scale."""
    encoding = model.encoding.hyperparams()
    if encoding["otype"] != "Domain" or encoding["outside"] != "Extend":
        return None
    low, high = (np.full(model.n_input_dims, encoding[key], float) for key in ("min", "max"))
    return Scaling(low, high - low)


def output_scaling_of(model: AnyModel) -> Scaling:
    units = [(each.offset, each.scale) for each in model._native.output_units] or [(0.0, 1.0)]
    return Scaling(*np.broadcast_to(units, (model.n_output_dims, 2)).T)


def needs_float64(model: AnyModel) -> bool:
    """Whether float32 is too coarse for the model's points or for its outputs."""
    box = box_of(model)
    return output_scaling_of(model).needs_float64 or (box is not None and box.needs_float64)


def with_units(config: Config, inputs: Scaling | None, outputs: Scaling | None) -> Config:
    """Adds units to a canonical config that lacks them."""
    encoding, network = config["encoding"], dict(config["network"])
    if inputs:
        corners = {"min": inputs.origin.tolist(), "max": (inputs.origin + inputs.extent).tolist()}
        encoding = {"otype": "Domain", **corners, "base": encoding}
    if outputs:
        network |= {"output_scale": outputs.extent.tolist()}
        network |= {"output_offset": outputs.origin.tolist()}
        if outputs.is_logarithmic:
            network["output_activation"] = "Exponential"
    return config | {"encoding": encoding, "network": network}


def without_units(model: AnyModel, is_logarithmic: bool) -> Config:
    """The sections of the model that takes the same parameters, and works on scaled data."""
    config = model.hyperparams()
    network = {key: value for key, value in config["network"].items() if key not in _OUTPUT_KEYS}
    if is_logarithmic:
        network["output_activation"] = "None"
    encoding = config["encoding"]["base"] if box_of(model) else config["encoding"]
    return {"encoding": encoding, "network": network}
