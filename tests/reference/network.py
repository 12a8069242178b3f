"""An encoding and then a multilayer perceptron, with any widths and optional biases."""

import torch

from reference.part import round_up

ACTIVATIONS = {
    "None": lambda x: x,
    "ReLU": lambda x: torch.where(x > 0, x, 0),
    "LeakyReLU": lambda x: torch.where(x > 0, x, 0.01 * x),
    "Exponential": torch.exp,
    "Sine": torch.sin,
    "Sigmoid": lambda x: 1 / (1 + torch.exp(-x)),
    "Tanh": torch.tanh,
    "SiLU": lambda x: x / (1 + torch.exp(-x)),
    "Softplus": lambda x: torch.log(1 + torch.exp(10 * x)) / 10,
    "Squareplus": lambda x: (10 * x + torch.sqrt(100 * x**2 + 4)) / 20,
}


class ReferenceModel:
    def __init__(self, encoding, n_output_dims, config):
        self.encoding = encoding
        self.n_input_dims, self.n_output_dims = encoding.n_input_dims, n_output_dims
        hidden = config.get("n_neurons", 128)
        if isinstance(hidden, int):
            hidden = [hidden] * config.get("n_hidden_layers", 5)
        widths = [encoding.n_output_dims, *hidden, round_up(n_output_dims, 16)]
        self.shapes = list(zip(widths[1:], widths[:-1], strict=True))
        self.activations = [config.get("activation", "ReLU")] * len(hidden)
        self.activations.append(config.get("output_activation", "None"))
        self._sizes = [rows * columns for rows, columns in self.shapes]
        self._sizes += widths[1:] if config.get("use_bias") else []
        self.n_params = sum(self._sizes) + encoding.n_params

    def __call__(self, x, params, max_level=None):
        return self.activation_inputs(x, params, max_level)[1]

    def activation_inputs(self, x, params, max_level=None):
        """What each layer's activation is given, and the model's output."""
        *parts, table = params.double().split([*self._sizes, self.encoding.n_params])
        biases = parts[len(self.shapes) :] or [0] * len(self.shapes)
        y, inputs = self.encoding(x, table, max_level), []
        for layer, shape in enumerate(self.shapes):
            inputs.append(y @ parts[layer].view(shape).T + biases[layer])
            y = ACTIVATIONS[self.activations[layer]](inputs[-1])
        return inputs, y[..., : self.n_output_dims]
