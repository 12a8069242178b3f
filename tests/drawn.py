"""Draws modules at random, with nested encodings and with every setting that decides values."""

import random

import torch

import tinyenc
import tinyenc.torch as tcnn
from samples import composite, domain, grid, lod, permuto, planes

ACTIVATIONS = ["ReLU", "LeakyReLU", "Softplus", "Sine", "Tanh", "SiLU", "None"]
ACTIVATIONS += [{"otype": "Softplus", "beta": 50}, {"otype": "Sine", "frequency": 3}]


def table(draw, **keys):
    sizes = {"n_levels": draw.randint(2, 5), "n_features_per_level": draw.choice([1, 2, 4])} | keys
    if draw.random() < 0.25:
        return permuto(**sizes)
    kind = draw.choice(["Hash", "Hash", "Dense", "Tiled"])
    return grid(type=kind, interpolation=draw.choice(["Linear", "Smoothstep"]), **sizes)


def with_a_table(draw, n_inputs, **keys):
    if n_inputs > 2 and draw.random() < 0.3:
        return lod(table(draw, **keys), draw.choice(["Hard", "Soft"]))
    return table(draw, **keys)


def encoding(draw, n_inputs):
    shape = draw.choice(["alone", "Concatenation", "Sum", "Product", "Domain", "Planes"])
    if shape == "Domain":
        outside = draw.choice(["Extend", "Clamp", "Contract", "ContractCube"])
        low = [draw.uniform(-1, 0.3) for _ in range(n_inputs)]
        return domain(encoding(draw, n_inputs), outside, low, draw.uniform(0.6, 2))
    if shape == "Planes":
        reduction = draw.choice(["Product", "Sum", "Concatenation"])
        return planes(reduction=reduction, time=draw.random() < 0.5)
    if shape == "alone":
        return with_a_table(draw, n_inputs)
    if shape == "Concatenation":
        other = {"otype": draw.choice(["Identity", "Frequency", "OneBlob", "TriangleWave"])}
        return composite((1, other, 0), (n_inputs, encoding(draw, n_inputs), 0))
    sizes = {"n_levels": draw.randint(2, 4), "n_features_per_level": 2}
    parts = (2, table(draw, **sizes), 0), (n_inputs, with_a_table(draw, n_inputs, **sizes), 0)
    return composite(*parts, reduction=shape)


def network(draw):
    return {
        "n_neurons": [draw.choice([5, 16, 24]) for _ in range(draw.randint(1, 3))],
        "activation": draw.choice(ACTIVATIONS),
        "output_activation": draw.choice(["None", "Sigmoid"]),
        "use_bias": draw.random() < 0.5,
        "skips": draw.choice([[], [1]]),
        "weight_norm": draw.random() < 0.3,
        **draw.choice([{}, {"output_scale": 40, "output_offset": -7}]),
    }


def module(seed):
    """Two of three seeds give one with levels switched off."""
    draw = random.Random(seed)
    n_inputs = draw.randint(2, 4)
    config = encoding(draw, n_inputs)
    if draw.random() < 0.3:
        drawn = tcnn.Encoding(n_inputs, config, device="cpu")
    else:
        sizes = n_inputs, draw.randint(1, 4)
        drawn = tcnn.NetworkWithInputEncoding(*sizes, config, network(draw), device="cpu")
    with torch.no_grad():
        drawn.params.uniform_(-0.6, 0.6, generator=torch.Generator().manual_seed(seed))
    drawn.to(draw.choice([torch.float32, torch.float16, torch.bfloat16])).dtype = torch.float32
    drawn.max_level = draw.uniform(0, 0.3) if seed % 3 else draw.choice([None, 1.0])
    return drawn


def points(drawn, n_points=40):
    return torch.rand(n_points, drawn.n_input_dims, generator=torch.Generator().manual_seed(0))


def has_network(model):
    return isinstance(model, tinyenc.Model | tcnn.NetworkWithInputEncoding)
