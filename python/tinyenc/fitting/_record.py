"""What `tinyenc fit` notes in a checkpoint's metadata: how it scaled the data, and its progress."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from tinyenc._model import AnyModel
from tinyenc.checkpoint._errors import CheckpointError, naming, parse
from tinyenc.fitting._data import Data, Kind

METADATA_KEY = "tinyenc.fit"
# Adding a constant to the targets changes what any other loss means.
_LOSSES_OF_DIFFERENCES = ("L2", "L1", "Huber", "LogL1")


class Scaling(BaseModel):
    """The model sees `(value - origin) / extent`, for each coordinate or channel."""

    model_config = ConfigDict(allow_inf_nan=False)

    origin: list[float]
    extent: list[Annotated[float, Field(gt=0)]]

    @staticmethod
    def between(low: Any, high: Any) -> Scaling:
        """Maps low to 0 and high to 1. What is constant goes to 0."""
        low, high = np.asarray(low, float), np.asarray(high, float)
        return Scaling(origin=low.tolist(), extent=np.where(high > low, high - low, 1).tolist())

    def to_unit(self, values: NDArray[Any], dtype: Any = np.float32) -> NDArray[Any]:
        # This works in float64, since coordinates such as map positions have large origins.
        scaled = np.empty(values.shape, dtype)
        for k, (origin, extent) in enumerate(zip(self.origin, self.extent, strict=True)):
            scaled[:, k] = np.subtract(values[:, k], origin, dtype=float) / extent
        return scaled

    def from_unit(self, values: NDArray[Any]) -> NDArray[Any]:
        restored: NDArray[Any] = values * np.array(self.extent) + np.array(self.origin)
        return restored


class Record(BaseModel):
    kind: Kind
    shape: list[Annotated[int, Field(ge=1, lt=2**48)]]
    """The height and the width, the three sides of a volume, or the number of points."""
    inputs: Scaling
    outputs: Scaling
    steps: int = Field(ge=1)
    batch_size: int = Field(ge=1)
    seed: int = Field(ge=0)
    losses: list[Annotated[list[float], Field(min_length=2, max_length=2)]] = []
    """Some of the steps, each with its loss."""


def scalings_of(data: Data, loss: str) -> tuple[Scaling, Scaling]:
    """What takes the coordinates into the unit cube, and the values to a range of about 1."""
    if data.points is not None:
        inputs = Scaling.between(data.points.min(0), data.points.max(0))
    else:
        sides = np.array(data.shape[::-1] if data.kind == "image" else data.shape)
        inputs = Scaling.between(np.full(len(sides), -0.5), sides - 0.5)
    channels = np.moveaxis(data.values, -1, 0)
    low, high = (np.array([float(f(each)) for each in channels]) for f in (np.min, np.max))
    if data.kind == "image":
        is_float = data.values.dtype.kind == "f"
        white = 1 if is_float else 255 if data.values.dtype == np.uint8 else 65535
        return inputs, Scaling.between(np.minimum(low, 0), np.maximum(high, white))
    if loss in _LOSSES_OF_DIFFERENCES:
        return inputs, Scaling.between(low, high)
    return inputs, Scaling.between(np.zeros_like(low), np.maximum(-low, high))


def record_in(file: str, metadata: Mapping[str, Any], model: AnyModel) -> Record | None:
    """The record of a checkpoint that `tinyenc fit` wrote; None for any other."""
    if METADATA_KEY not in metadata:
        return None
    with naming(file):
        record = parse(Record, metadata[METADATA_KEY], f"metadata.{METADATA_KEY}")
        sizes = [(record.inputs, model.n_input_dims), (record.outputs, model.n_output_dims)]
        n_axes = 1 if record.kind == "points" else model.n_input_dims
        fits = all(len(scaling.origin) == len(scaling.extent) == size for scaling, size in sizes)
        if not fits or len(record.shape) != n_axes:
            raise CheckpointError(f"metadata.{METADATA_KEY}: its sizes are not those of the model")
    return record
