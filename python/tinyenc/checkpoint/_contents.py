"""An encoding with its parameters and perhaps a network: what a checkpoint holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tinyenc._encoding import Encoding
from tinyenc.checkpoint import _levels

if TYPE_CHECKING:
    from tinyenc._arrays import Array


@dataclass(frozen=True, eq=False)
class Contents:
    encoding: Encoding
    params: Any
    """Flat: the network's matrices, then the table. NumPy or PyTorch to save; NumPy when loaded."""
    network: dict[str, Any] | None = None
    """A canonical network config."""
    n_output_dims: int | None = None
    """The network's outputs; with their padding, if a foreign file was read without being told."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    stored_dtype: str | None = None
    """The type in the file that this came from, such as "bfloat16". Saving goes by `params`."""

    def without_network(self) -> tuple[Encoding, Array]:
        """The encoding and its table, without the padding that a network asks for."""
        if self.network is None:
            return self.encoding, self.params
        table = self.params[len(self.params) - self.encoding.n_params :]
        return _levels.realigned(self.encoding, 1), table
