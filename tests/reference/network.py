"""An encoding and then a multilayer perceptron, with every key of a network's config."""

import torch

from reference.part import round_up

ACTIVATIONS = {
    "None": lambda x: x,
    "ReLU": lambda x: torch.where(x > 0, x, 0),
    "LeakyReLU": lambda x, slope=0.01: torch.where(x > 0, x, slope * x),
    "Exponential": torch.exp,
    "Sine": lambda x, frequency=1: torch.sin(frequency * x),
    "Sigmoid": lambda x: 1 / (1 + torch.exp(-x)),
    "Tanh": torch.tanh,
    "SiLU": lambda x: x / (1 + torch.exp(-x)),
    "Softplus": lambda x, beta=10: torch.log(1 + torch.exp(beta * x)) / beta,
    "Squareplus": lambda x: (10 * x + torch.sqrt(100 * x**2 + 4)) / 20,
}


def normalised(v, g):
    is_zero = (v == 0).all(1, keepdim=True)
    length = torch.where(is_zero, 1, v).square().sum(1, keepdim=True).sqrt()
    return torch.where(is_zero, 0, g[:, None] * v / length)


class ReferenceModel:
    def __init__(self, encoding, n_output_dims, config):
        self.encoding, self.config = encoding, config
        self.n_input_dims, self.n_output_dims = encoding.n_input_dims, n_output_dims
        hidden = config.get("n_neurons", 128)
        if isinstance(hidden, int):
            hidden = [hidden] * config.get("n_hidden_layers", 5)
        rows, columns = [*hidden, round_up(n_output_dims, 16)], [encoding.n_output_dims, *hidden]
        for layer in config.get("skips", ()):
            columns[layer] += encoding.n_output_dims
        self.shapes = list(zip(rows, columns, strict=True))
        given = [config.get("activation", "ReLU")] * len(hidden)
        given.append(config.get("output_activation", "None"))
        self.constants = [{"otype": each} if isinstance(each, str) else {**each} for each in given]
        self.activations = [each.pop("otype") for each in self.constants]
        self.sizes = [rows * columns for rows, columns in self.shapes]
        self.sizes += rows if config.get("use_bias") else []
        self.sizes += rows if config.get("weight_norm") else []
        self.n_params = sum(self.sizes) + encoding.n_params

    def __call__(self, x, params, max_level=None):
        return self.activation_inputs(x, params, max_level)[1]

    def activation_inputs(self, x, params, max_level=None):
        """What each layer's activation is given, and the model's output."""
        *parts, table = params.double().split([*self.sizes, self.encoding.n_params])
        config, n_layers = self.config, len(self.shapes)
        y = features = self.encoding(x, table, max_level)
        inputs = []
        for layer, shape in enumerate(self.shapes):
            matrix = parts[layer].view(shape)
            if config.get("weight_norm"):
                matrix = normalised(matrix, parts[layer - n_layers])
            if layer in config.get("skips", ()):
                y = torch.cat([y, features], -1)
            inputs.append(y @ matrix.T + (parts[n_layers + layer] if config.get("use_bias") else 0))
            y = ACTIVATIONS[self.activations[layer]](inputs[-1], **self.constants[layer])
        scale, offset = (
            torch.tensor(config.get(key, default), dtype=y.dtype, device=y.device)
            for key, default in [("output_scale", 1), ("output_offset", 0)]
        )
        return inputs, y[..., : self.n_output_dims] * scale + offset
