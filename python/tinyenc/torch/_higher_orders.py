"""A network as PyTorch's matrix products, for the derivatives that the core does not have.

Those are the third and higher ones, and forward mode applied twice. The products are in float64,
which autocast, TF32 and the reduced-precision settings all leave alone, in every pass.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tinyenc._model import Model
from tinyenc.torch._activations import ACTIVATIONS

Triple = Sequence[Tensor | None]
"""One tensor each for x, the parameters and dy. None is zero."""


def composed(
    model: Model, encode: Callable[[Tensor, Tensor], Tensor], x: Tensor, params: Tensor
) -> Tensor:
    """The model's output in float64. `encode` maps x and the tables to float64 features."""
    encoding = model.encoding
    config = encoding.hyperparams()
    if config["otype"] == "Identity":  # A bare network has derivatives of every order.
        padding = encoding.n_output_dims - encoding.n_input_dims
        y = functional.pad(x.double() * config["scale"] + config["offset"], (0, padding), value=1)
    elif encoding.n_params:
        y = encode(x, params[model.n_params - encoding.n_params :])
    else:  # An empty slice of the parameters would ask the encoding for derivatives too.
        y = encode(x, params.new_empty(0))
    values: Any = params.double()
    layers: Any = model.layers(values)
    for (matrix, bias), (*_, activation) in zip(layers, model._native.layers, strict=True):
        y = ACTIVATIONS[activation](functional.linear(y, matrix, bias))
    return y[:, : model.n_output_dims].contiguous()


def third_derivative(
    function: Callable[[Tensor, Tensor], Tensor],
    at: Sequence[Tensor],
    directions: Sequence[Triple],
    wanted: Sequence[bool],
) -> list[Tensor | None]:
    """The gradient in (x, params, dy) of sum(dy * y), differentiated along two directions."""

    def scalar(x: Tensor, params: Tensor, dy: Tensor) -> Tensor:
        return (dy * function(x, params)).sum()

    def along(inner: Callable[..., Tensor], direction: Triple) -> Callable[..., Any]:
        parts = {i: part for i, part in enumerate(direction) if part is not None}

        def slope(*point: Tensor) -> Any:
            gradients = torch.func.grad(inner, tuple(parts))(*point)
            return sum((a * b).sum() for a, b in zip(gradients, parts.values(), strict=True))

        return slope

    curvature = along(along(scalar, directions[0]), directions[1])
    asked = tuple(i for i, is_wanted in enumerate(wanted) if is_wanted)
    found = iter(torch.func.grad(curvature, asked)(*at))
    return [next(found) if is_wanted else None for is_wanted in wanted]
