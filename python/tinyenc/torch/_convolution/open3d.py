"""Takes the arguments of Open3D's layer that are Python objects, where a config has names."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from tinyenc.config._diagnostics import error_at

_ACTIVATIONS: dict[str, tuple[Any, ...]] = {
    "None": (nn.Identity,),
    "ReLU": (torch.relu, functional.relu, nn.ReLU),
    "LeakyReLU": (functional.leaky_relu, nn.LeakyReLU),
    "Exponential": (torch.exp,),
    "Sine": (torch.sin,),
    "Sigmoid": (torch.sigmoid, functional.sigmoid, nn.Sigmoid),
    "Tanh": (torch.tanh, functional.tanh, nn.Tanh),
    "SiLU": (functional.silu, nn.SiLU),
}
_REMEDIES = {
    "activation": "apply it to the module's output",
    "window_function": "pass it as window_function= in each call",
    "kernel_initializer": "call it on module.kernel",
    "bias_initializer": "call it on module.bias",
    "dense_kernel_initializer": "call it on module.dense.weight",
}


def without_functions(config: Any) -> Any:
    """The config with a name for its activation. Any other function is refused, with a remedy."""
    if not isinstance(config, Mapping):
        return config
    named = dict(config)
    for key, remedy in _REMEDIES.items():
        if callable(function := named.get(key)):
            named[key] = _name_of(function) if key == "activation" else None
            if named[key] is None:
                raise error_at(
                    f"convolution.{key}", f"a config cannot hold this function; {remedy}"
                )
    return named


def _name_of(activation: Any) -> str | None:
    if type(activation) is nn.LeakyReLU and activation.negative_slope != 0.01:
        return None
    form = type(activation) if isinstance(activation, nn.Module) else activation
    return next((name for name, forms in _ACTIVATIONS.items() if form in forms), None)
