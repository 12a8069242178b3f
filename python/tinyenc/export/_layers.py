"""A network's layers as exported code computes them."""

from __future__ import annotations

from typing import NamedTuple

from tinyenc._model import AnyModel


class Layer(NamedTuple):
    n_outputs: int
    n_inputs: int
    matrix: int
    """Where the row-major matrix starts in the flat parameters."""
    bias: int | None
    activation: str


def layers_of(model: AnyModel) -> list[Layer]:
    """The model's layers. The last one is cut to `n_output_dims`, as nothing reads its padding."""
    layers = [Layer(*layer) for layer in model._native.layers]
    return [*layers[:-1], *(last._replace(n_outputs=model.n_output_dims) for last in layers[-1:])]
