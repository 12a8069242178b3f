"""The activations of a convolution, in PyTorch's own operators."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional


def _squareplus(x: Tensor) -> Tensor:
    # The two terms cancel for negative x, which 16 bits cannot afford.
    half = 0.5 * x.to(torch.promote_types(x.dtype, torch.float32))
    return (half + torch.hypot(half, half.new_full((), 0.1))).to(x.dtype)


# Each is given a fresh tensor, which it may overwrite.
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "None": lambda x: x,
    "ReLU": torch.relu_,
    "LeakyReLU": functional.leaky_relu,
    "Exponential": torch.exp,
    "Sine": torch.sin,
    "Sigmoid": torch.sigmoid,
    "Tanh": torch.tanh,
    "SiLU": functional.silu,
    # Past this threshold the function is linear to float64's precision.
    "Softplus": lambda x: functional.softplus(x, beta=10, threshold=40),
    "Squareplus": _squareplus,
}
