"""What the description in a checkpoint says. A released field never changes its meaning."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

TRAINING_PREFIX = "training."


class _Closed(BaseModel):
    # A field that this release does not know might change what the values mean.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Header(BaseModel):
    """The fields that every kind of checkpoint has."""

    crc32: str = Field(
        pattern="^[0-9a-f]{8}$",
        description="The CRC-32 of the text after this member, which is first, and of the tensors.",
    )
    format_version: Literal[1] = Field(description="The version of the file format.")
    kind: str = Field(description="What the file holds, which decides its other fields.")
    metadata: dict[str, Any] = Field(description="The user's own, which tinyenc does not read.")


class StoredLevel(_Closed):
    """One level of a Grid or a Permuto, as the machine that saved the file computed it."""

    scale: float = Field(description="The float32 factor on the inputs.")
    rows: int = Field(ge=1, description="The rows of its table.")


class StoredNetwork(_Closed):
    """A network after the encoding, whose matrices come first in `params`."""

    config: dict[str, Any] = Field(description="The canonical network config.")
    n_output_dims: int = Field(ge=1, lt=2**31, description="Its outputs, before padding to 16.")


class StoredTraining(_Closed):
    """A trainer's state. Each of its arrays is a float32 tensor whose name starts `training.`."""

    loss: dict[str, Any] = Field(description="The canonical loss config.")
    optimizer: dict[str, Any] = Field(description="The canonical optimizer config, before decay.")
    dtype: Literal["float16", "bfloat16", "float32"] = Field(description="The network's on a GPU.")
    counters: list[Annotated[int, Field(ge=0, lt=2**32)]] = Field(
        description="The skipped steps, then each optimizer's calls and gathered gradients."
    )
    arrays: dict[str, int] = Field(description="The size of each array.")


class EncodingHeader(Header, _Closed):
    """The `tinyenc` entry in the metadata of a safetensors file with one flat tensor, `params`."""

    model_config = ConfigDict(title="tinyenc checkpoint header")

    kind: Literal["encoding"] = Field(description="An encoding, alone or with a network.")
    n_input_dims: int = Field(ge=1, lt=2**31, description="The encoding's inputs.")
    alignment: int = Field(
        ge=1, lt=2**31, description="Its output is padded to a multiple of this."
    )
    encoding: dict[str, Any] = Field(description="The canonical encoding config.")
    levels: list[StoredLevel] = Field(description="Every level, in the order of the parameters.")
    network: StoredNetwork | None = Field(description="Null for an encoding alone.")
    training: StoredTraining | None = Field(None, description="Only in a trainer's file.")


class ConvolutionHeader(Header, _Closed):
    """The same entry for a continuous convolution: `kernel`, and perhaps `bias`, `dense.weight`."""

    kind: Literal["convolution"] = Field(description="A continuous convolution or its transpose.")
    in_channels: int = Field(ge=1, lt=2**31, description="The features of an input point.")
    out_channels: int = Field(ge=1, lt=2**31, description="The features of an output point.")
    config: dict[str, Any] = Field(description="The canonical convolution config.")
