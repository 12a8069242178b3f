"""Every encoding with a network. Between them they have every activation and kind of layer."""

import itertools
import os

from models.model_cases import SHAPES, ModelCase, mlp
from samples import NESTED, SAMPLES, composite, grid, permuto

_WAVES = {"otype": "Frequency", "n_frequencies": 1}
_ENCODINGS = SAMPLES | {
    "empty": (3, composite((2, {"otype": "Empty"}), (1, _WAVES))),
    "rng": (3, grid(hash="Rng", n_features_per_level=8)),
    "nearest": (2, grid(interpolation="Nearest", type="Tiled", n_features_per_level=1)),
    "nested-reductions": (
        3,
        composite(
            (3, composite((2, {"otype": "Identity"}), (1, _WAVES), reduction="Sum"), 0),
            (1, _WAVES, 0),
            (2, permuto(n_levels=1), 1),
            reduction="Product",
        ),
    ),
    **NESTED,
}
# (outputs, network). Odd widths leave the later matrices and the table unaligned.
_NETWORKS = [
    (3, mlp([64, 64])),
    (1, mlp([32], "Softplus", use_bias=True)),
    (19, mlp([40, 5, 22], "SiLU", "Tanh", use_bias=True)),
    (2, mlp([16, 16], "LeakyReLU", "Sigmoid")),
    (5, mlp([], output_activation="Exponential")),
    (4, mlp([7, 9], "Sine", "Squareplus", use_bias=True)),
    (16, mlp([24], "Tanh", "ReLU")),
]

# name: (inputs, outputs, encoding, network)
MODELS = {
    name: (n_inputs, n_outputs, encoding, network)
    for (name, (n_inputs, encoding)), (n_outputs, network) in zip(
        _ENCODINGS.items(), itertools.cycle(_NETWORKS)
    )
}
# Too large to unroll, so its values are not in registers.
MODELS["large"] = (3, 2, grid(n_levels=40, per_level_scale=1.05), mlp([272, 144], "Squareplus"))
MODELS |= {name: SHAPES[name] for name in ("skip", "skips-in-units")}


def chosen(*names):
    """Each takes a second or more to compile, so only TINYENC_ALL_VECTORS=1 runs them all."""
    return list(MODELS) if os.environ.get("TINYENC_ALL_VECTORS") == "1" else names


def case_of(name):
    return ModelCase(*MODELS[name])
