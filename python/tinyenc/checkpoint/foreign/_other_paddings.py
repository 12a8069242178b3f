"""The matrices of networks that other programs padded differently than a model of ours is.

tiny-cuda-nn padded to 8 before September 2022, and instant-ngp mixes both paddings in one vector.
Neither has biases.
"""

import itertools
import math
from collections.abc import Mapping
from typing import Any

from tinyenc._model import AnyModel
from tinyenc.checkpoint._levels import realigned
from tinyenc.config._factory import survey

PADDING = 16
OLD_PADDING = 8


def padded(width: int, padding: int) -> int:
    return -(-width // padding) * padding


def n_weights(network: Mapping[str, Any], n_inputs: int, n_outputs: int, padding: int) -> int:
    """The size of all the matrices of a canonical network config."""
    hidden = network["n_neurons"]
    if not isinstance(hidden, list):
        hidden = [hidden] * network["n_hidden_layers"]
    widths = [padded(n_inputs, padding), *hidden, padded(n_outputs, padding)]
    return sum(map(math.prod, itertools.pairwise(widths)))


def old_table_start(model: AnyModel) -> int | None:
    """A network's count of weights under the old padding, if tiny-cuda-nn had such a network."""
    network = model._network
    if network is None or survey(1, {"otype": "Identity"}, network).keys_of_our_own:
        return None
    n_inputs = realigned(model.encoding, 1).n_output_dims
    return n_weights(network, n_inputs, model.n_output_dims, OLD_PADDING)
