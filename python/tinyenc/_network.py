"""How a network's matrices lie in the flat parameters."""

from collections.abc import Mapping
from typing import Any

PADDING = 16
"""A network's input and output are padded to a multiple of this."""


def padded(width: int, padding: int = PADDING) -> int:
    return -(-width // padding) * padding


def matrix_shapes(
    network: Mapping[str, Any], n_inputs: int, n_outputs: int, padding: int = PADDING
) -> list[tuple[int, int]]:
    """The (outputs, inputs) of each row-major matrix of a canonical network config, in order."""
    hidden = [network["n_neurons"]] * network["n_hidden_layers"]
    widths = [padded(n_inputs, padding), *hidden, padded(n_outputs, padding)]
    return list(zip(widths[1:], widths[:-1], strict=True))


def n_weights(
    network: Mapping[str, Any], n_inputs: int, n_outputs: int, padding: int = PADDING
) -> int:
    """How many values come before the encoding's."""
    shapes = matrix_shapes(network, n_inputs, n_outputs, padding)
    return sum(rows * columns for rows, columns in shapes)
