"""Fields as projects write them in PyTorch, from the configs that state them in tinyenc."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

import tinyenc.torch as tcnn


class Planes(nn.Module):
    """The product of one plane for each pair of inputs, read by `grid_sample`, at each level."""

    def __init__(self, n_inputs: int, config: dict[str, Any]) -> None:
        super().__init__()
        base, has_time = config.get("base_resolution", [64] * n_inputs), config.get("time", False)
        n_levels, n_features = config.get("n_levels", 4), config.get("n_features_per_level", 32)
        self.pairs = [list(pair) for pair in itertools.combinations(range(n_inputs), 2)]
        self.n_output_dims = n_levels * n_features
        self.levels = nn.ModuleList(nn.ParameterList() for _ in range(n_levels))
        for level, planes in enumerate(self.levels):
            sizes = [size << level for size in base]
            sizes[-1] = base[-1] if has_time else sizes[-1]
            for a, b in self.pairs:
                plane = torch.empty(1, n_features, sizes[b], sizes[a]).uniform_(0.1, 0.5)
                planes.append(plane.fill_(1) if has_time and b == n_inputs - 1 else plane)

    def forward(self, x: Tensor) -> Tensor:
        x = 2 * x - 1
        places = [torch.stack([x[:, a], x[:, b]], -1).view(1, 1, -1, 2) for a, b in self.pairs]
        features = []
        for planes in self.levels:
            product: Any = 1
            for plane, at in zip(planes, places, strict=True):
                read = functional.grid_sample(plane, at, padding_mode="border", align_corners=True)
                product = product * read[0, :, 0].T
            features.append(product)
        return torch.cat(features, -1)


class WithCoordinates(nn.Module):
    def __init__(self, n_inputs: int, encoding: nn.Module | None) -> None:
        super().__init__()
        self.encoding = encoding
        self.n_output_dims = n_inputs + (encoding.n_output_dims if encoding else 0)

    def forward(self, x: Tensor) -> Tensor:
        return x if self.encoding is None else torch.cat([2 * x - 1, self.encoding(x)], -1)


def encoding_of(n_inputs: int, config: dict[str, Any], dtype: torch.dtype) -> Any:
    if config["otype"] == "Planes":
        return Planes(n_inputs, config)
    if config["otype"] == "Identity":
        return WithCoordinates(n_inputs, None)
    if config["otype"] == "Composite":
        table = {key: each for key, each in config["nested"][1].items() if key != "dims_to_encode"}
        return WithCoordinates(n_inputs, tcnn.Encoding(n_inputs, table, dtype=dtype))
    return tcnn.Encoding(n_inputs, config, dtype=dtype)


def activation_of(config: Any) -> Callable[[Tensor], Tensor]:
    if isinstance(config, str):
        return {"ReLU": functional.relu, "LeakyReLU": functional.leaky_relu}[config]
    if config["otype"] == "Sine":
        return lambda x: torch.sin(config["frequency"] * x)
    return nn.Softplus(config["beta"])


class Field(nn.Module):
    """An encoding and then `torch.nn.Linear` layers, under autocast if `dtype` is float16."""

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int,
        encoding: dict[str, Any],
        network: dict[str, Any],
        dtype: torch.dtype,
    ) -> None:
        super().__init__()
        self.encoding, self.is_half = encoding_of(n_inputs, encoding, dtype), dtype == torch.float16
        self.activation = activation_of(network.get("activation", "ReLU"))
        self.skips, n_features = network.get("skips", []), self.encoding.n_output_dims
        widths = [n_features, *[network["n_neurons"]] * network["n_hidden_layers"], n_outputs]
        self.linears = nn.ModuleList(
            nn.Linear(before + n_features * (index in self.skips), after)
            for index, (before, after) in enumerate(itertools.pairwise(widths))
        )
        for linear in self.linears if network.get("weight_norm") else ():
            nn.utils.parametrizations.weight_norm(linear)

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast("cuda", enabled=self.is_half and x.is_cuda):
            y = features = self.encoding(x)
            for index, linear in enumerate(self.linears):
                y = linear(torch.cat([y, features.to(y.dtype)], -1) if index in self.skips else y)
                y = self.activation(y) if index + 1 < len(self.linears) else y
        return y
