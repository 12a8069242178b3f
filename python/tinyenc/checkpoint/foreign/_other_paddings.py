"""The matrices of networks that other programs padded differently than a model of ours is.

tiny-cuda-nn padded to 8 before September 2022, and instant-ngp mixes both paddings in one vector.
Neither has biases.
"""

from collections.abc import Mapping
from typing import Any

PADDING = 16
OLD_PADDING = 8


def padded(width: int, padding: int) -> int:
    return -(-width // padding) * padding


def matrix_shapes(
    network: Mapping[str, Any], n_inputs: int, n_outputs: int, padding: int
) -> list[tuple[int, int]]:
    """The (outputs, inputs) of each row-major matrix of a canonical network config, in order."""
    hidden = network["n_neurons"]
    if not isinstance(hidden, list):
        hidden = [hidden] * network["n_hidden_layers"]
    widths = [padded(n_inputs, padding), *hidden, padded(n_outputs, padding)]
    return list(zip(widths[1:], widths[:-1], strict=True))


def n_weights(network: Mapping[str, Any], n_inputs: int, n_outputs: int, padding: int) -> int:
    shapes = matrix_shapes(network, n_inputs, n_outputs, padding)
    return sum(rows * columns for rows, columns in shapes)
