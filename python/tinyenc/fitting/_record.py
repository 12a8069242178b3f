"""What a fit notes in a checkpoint's metadata: what its data was, and how far it has come."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from tinyenc._model import AnyModel, create_model
from tinyenc.checkpoint._contents import FIT_KEY, Contents
from tinyenc.checkpoint._errors import CheckpointError, config_from_file, naming, parse
from tinyenc.fitting._data import Kind
from tinyenc.fitting._units import Scaling, needs_float64, with_units

SampleType = Literal[
    "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64",
    "float16", "float32", "float64",
]  # fmt: skip


Corner = Annotated[list[float], Field(min_length=3, max_length=3)]


class ByHand(BaseModel):
    """The model takes or gives `(value - origin) / extent`, where the data has `value`."""

    model_config = ConfigDict(allow_inf_nan=False)

    origin: list[float]
    extent: list[Annotated[float, Field(gt=0)]]


class Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    kind: Kind
    shape: list[Annotated[int, Field(ge=1, lt=2**48)]]
    """The height and the width, the three sides of a volume, or the number of points."""
    sample_type: SampleType = "float32"
    black: float = 0.0
    white: float = 1.0
    """These two are the ends of the range that a picture of the data shows."""
    channel_names: list[str] | None = None
    nifti_header: Annotated[str, Field(pattern="^([0-9a-f]{2})+$")] | None = None
    box: Annotated[list[Corner], Field(min_length=2, max_length=2)] | None = None
    """The lower and the upper corner of the space that was sampled around a mesh."""
    digest: str | None = None
    in_data_units: bool = False
    """The models of 0.2.0 have no units, and leave `inputs` and `outputs` to their readers."""
    inputs: ByHand | None = None
    outputs: ByHand | None = None
    is_logarithmic: bool = False
    steps: int = Field(ge=1)
    batch_size: int = Field(ge=1)
    seed: int = Field(ge=0)
    losses: list[Annotated[list[float], Field(min_length=2, max_length=2)]] = []
    """Some of the steps, each with its loss."""

    def without_losses(self) -> Record:
        """What a file of a limited size holds, which must not grow as the run goes on."""
        return self.model_copy(update={"losses": []})

    def as_metadata(self, model: AnyModel) -> dict[str, Any]:
        """The metadata for a model that has its units."""
        # A program that scales by hand gets a scaling that changes nothing. It then rounds to
        # float32, so where that would spoil its values, it gets none and stops.
        inputs, outputs = (
            None if needs_float64(model) else ByHand(origin=[0.0] * n, extent=[1.0] * n)
            for n in (model.n_input_dims, model.n_output_dims)
        )
        changes = {"in_data_units": True, "inputs": inputs, "outputs": outputs}
        return {FIT_KEY: self.model_copy(update=changes).model_dump(exclude_none=True)}


def read_fit(file: str, contents: Contents) -> tuple[Contents, Record | None]:
    """The contents with a model in the data's units, and the record, if the file has one."""
    if FIT_KEY not in contents.metadata or contents.network is None:
        return contents, None
    model = contents.model
    with naming(file):
        record = parse(Record, contents.metadata[FIT_KEY], f"metadata.{FIT_KEY}")
        if len(record.shape) != (1 if record.kind in ("points", "mesh") else model.n_input_dims):
            raise _other_sizes()
        is_solid = (
            record.box and (np.diff(record.box, axis=0) > 0).all() and model.n_input_dims == 3
        )
        if record.kind == "mesh" and not (is_solid and model.n_output_dims == 1):
            raise _other_sizes()
        if record.in_data_units:
            return contents, record
        inputs = _scaling(record.inputs, model.n_input_dims)
        outputs = _scaling(record.outputs, model.n_output_dims)
        with config_from_file():
            config = with_units(model.hyperparams(), inputs, outputs)
            whole = create_model(model.n_input_dims, model.n_output_dims, config)
    record.black = float(outputs.origin.min())
    record.white = float((outputs.origin + outputs.extent).max())
    if record.kind == "image" and record.black == 0 and record.white in (255, 65535):
        record.sample_type = "uint8" if record.white == 255 else "uint16"
    metadata = {**contents.metadata, **record.as_metadata(whole)}
    return replace(contents, model=whole.with_max_level(model.max_level), metadata=metadata), record


def _scaling(stored: ByHand | None, size: int) -> Scaling:
    if stored is None or not len(stored.origin) == len(stored.extent) == size:
        raise _other_sizes()
    return Scaling(np.array(stored.origin), np.array(stored.extent))


def _other_sizes() -> CheckpointError:
    return CheckpointError(f"metadata.{FIT_KEY}: its sizes are not those of the model")
