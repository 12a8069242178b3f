"""What a checkpoint holds: an encoding or a whole model with its parameters, or a field."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tinyenc._arrays import Array
from tinyenc._model import AnyModel, Encoding
from tinyenc.checkpoint import _levels
from tinyenc.checkpoint._errors import CheckpointError
from tinyenc.checkpoint._tensor import Tensor

FIT_KEY = "tinyenc.fit"
"""The entry of the metadata in which a fit describes its data."""


class Training(NamedTuple):
    """What a trainer's file holds besides the model and its inference parameters."""

    loss: dict[str, Any]
    optimizer: dict[str, Any]
    dtype: str
    counters: list[int]
    arrays: dict[str, Any]
    """The rest of the trainer's state. "params" is left out if it equals the inference ones."""


class ForeignTraining(NamedTuple):
    """What tiny-cuda-nn's or instant-ngp's file says of its training, not yet checked."""

    state: Any = None
    """The trainer's "optimizer" object."""
    sections: Mapping[str, Any] | None = None
    """A snapshot's "loss" and "optimizer"."""
    is_stored: Any = None
    """Whether the file has each parameter, if its network has less padding than ours."""


@dataclass(frozen=True, eq=False)
class Contents:
    model: AnyModel
    params: Any
    """The model's flat parameters: an array or a tensor to save, and an array when loaded."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    stored_dtype: str | None = None
    """The type in the file that this came from, such as "bfloat16". Saving goes by `params`."""
    has_rounded_tables: bool = False
    """Whether the file had, or is to have, its tables in 8 bits."""
    training: Training | None = None
    foreign_training: ForeignTraining = field(default_factory=ForeignTraining)
    left_out: str = ""
    """Why this does not stand for the whole of the model in the file, with the remedy."""

    @property
    def encoding(self) -> Encoding:
        return self.model.encoding

    @property
    def network(self) -> dict[str, Any] | None:
        """The canonical network config."""
        return self.model._network

    @property
    def n_output_dims(self) -> int | None:
        """The network's outputs, padded if a foreign file was read without being told of them."""
        return None if self.network is None else self.model.n_output_dims

    def without_network(self) -> tuple[Encoding, Array]:
        """The encoding and its table, without the padding that a network asks for."""
        if self.network is None:
            return self.encoding, self.params
        table = self.params[len(self.params) - self.encoding.n_params :]
        return _levels.realigned(self.encoding, 1), table


class Field(NamedTuple):
    """Several modules and other arrays, each under a name of its own."""

    modules: dict[str, Contents]
    arrays: dict[str, Tensor]
    metadata: Mapping[str, Any]


def require_all_levels(model: AnyModel, reader: str) -> None:
    if model._has_levels_off:
        raise CheckpointError(
            f"max_level: {reader} has all levels on, and would give other values than this model "
            f"does at {model.max_level}; to turn them on, save it again with a max_level of None"
        )
