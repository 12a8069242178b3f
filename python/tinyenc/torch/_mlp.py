"""tiny-cuda-nn's multilayer perceptron, as PyTorch matrix products."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tinyenc import _core, _network
from tinyenc.torch._narrow import HAS_OUT_DTYPE, NARROW_TYPES, product


def _float32(value: float) -> Tensor:
    return torch.tensor(value, dtype=torch.float32, device="cpu")


def _squareplus(x: Tensor) -> Tensor:
    # The two terms cancel for negative x, which 16 bits cannot afford.
    half = 0.5 * (x.float() if x.dtype in NARROW_TYPES else x)
    return (half + torch.hypot(half, half.new_full((), 0.1))).to(x.dtype)


# Each is given a fresh product, which it may overwrite.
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

# The gradient before an activation, from the gradient after it and its output.
_aten = torch.ops.aten
_SLOPES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "None": lambda dy, y: dy,
    "ReLU": lambda dy, y: _aten.threshold_backward.default(dy, y, 0),
    "LeakyReLU": lambda dy, y: _aten.leaky_relu_backward.default(dy, y, 0.01, True),
    "Exponential": torch.mul,
    "Sigmoid": _aten.sigmoid_backward.default,
    "Tanh": _aten.tanh_backward.default,
}


class Mlp:
    """The layout and the function of a canonical network config. It holds no parameters."""

    def __init__(self, config: Mapping[str, Any], n_inputs: int, n_outputs: int) -> None:
        self.config = dict(config)
        self.n_outputs = n_outputs
        self.shapes = _network.matrix_shapes(config, n_inputs, n_outputs)
        self.sizes = [rows * columns for rows, columns in self.shapes]
        self.n_weights = sum(self.sizes)
        self._activations = [config["activation"]] * (len(self.shapes) - 1)
        self._activations.append(config["output_activation"])
        self.has_backward = all(name in _SLOPES for name in self._activations)

    def initialize(self, weights: Tensor, seed: int) -> None:
        """Fills flat float32 CPU memory."""
        _core.random_floats(weights.data_ptr(), weights.numel(), seed, 0)
        for layer, matrix in enumerate(weights.split(self.sizes)):  # type: ignore[no-untyped-call]
            n_outputs, n_inputs = self.shapes[layer]
            if self.config["activation"] != "Sine":
                bound = _float32(6 / (n_inputs + n_outputs)).sqrt()
            else:
                bound = _float32(6 / n_inputs).sqrt() if layer else _float32(30 / n_inputs)
            matrix.mul_(2 * bound).sub_(bound)  # These roundings give tiny-cuda-nn's bits.

    def pad(self, x: Tensor) -> Tensor:
        """The Identity encoding in PyTorch's operators, which have derivatives of every order."""
        padding = self.shapes[0][1] - x.shape[1]
        return functional.pad(x, (0, padding), value=1) if padding else x

    def __call__(self, x: Tensor, weights: Tensor) -> Tensor:
        """Computes in the type of `x`, under autocast too."""
        device = x.device.type
        if device != "meta" and torch.is_autocast_enabled(device):
            with torch.autocast(device, enabled=False):
                return self(x, weights)
        for matrix, name in zip(self._matrices(weights), self._activations, strict=True):
            x = ACTIVATIONS[name](product(x, matrix))
        return x

    def forward(self, x: Tensor, weights: Tensor, tape: list[Tensor] | None) -> Tensor:
        """The same on plain tensors, with no autograd. `tape` receives what `backward` needs."""
        if torch._C._is_any_autocast_enabled():
            with torch._C._DisableAutocast():
                return self.forward(x, weights, tape)
        zeros = None
        for matrix, name in zip(
            self._matrices(weights.to(x.dtype)), self._activations, strict=True
        ):
            if tape is not None:
                tape += x, matrix
            if name == "ReLU":  # With a bias, cuBLAS applies it as it writes the product.
                if zeros is None or zeros.shape[0] != matrix.shape[0]:
                    zeros = x.new_zeros(matrix.shape[0])
                x = torch._addmm_activation(zeros, x, matrix.t())
            else:
                x = ACTIVATIONS[name](functional.linear(x, matrix))
        if tape is not None and name != "None":  # Otherwise the caller may write to it.
            tape.append(x)
        return x

    def backward(
        self,
        tape: Sequence[Tensor],
        dy: Tensor,
        scale: float,
        dweights: Tensor | None,
        dx: Tensor | None,
    ) -> None:
        """Fills the gradients that are given. In between, gradients are `scale` times as large."""
        if torch._C._is_any_autocast_enabled():
            with torch._C._DisableAutocast():
                return self.backward(tape, dy, scale, dweights, dx)
        dmatrices = None
        if dweights is not None:
            if self.n_outputs != self.shapes[-1][0]:
                dweights.zero_()  # For the rows that pad the output.
            dmatrices = self._matrices(dweights)
        if scale != 1:
            dy = dy * scale
        y = tape[-1]
        for layer in reversed(range(len(self.shapes))):
            x, matrix = tape[2 * layer : 2 * layer + 2]
            dy = _SLOPES[self._activations[layer]](dy, y)
            if dmatrices:
                _write_product(dmatrices[layer], dy.t(), x, 1 / scale)
            if layer:
                dy, y = dy.mm(matrix), x
            elif dx is not None:
                _write_product(dx, dy, matrix, 1 / scale)
        return None

    def _matrices(self, weights: Tensor) -> list[Tensor]:
        """Views of the flat `weights`, without the rows that pad the output."""
        parts = weights.split_with_sizes(self.sizes)
        matrices = [part.view(*shape) for part, shape in zip(parts, self.shapes, strict=True)]
        if self.n_outputs != self.shapes[-1][0]:
            matrices[-1] = matrices[-1][: self.n_outputs]
        return matrices


def _write_product(out: Tensor, a: Tensor, b: Tensor, factor: float) -> None:
    """Writes factor * a @ b, with no rounding to a type narrower than that of `out`."""
    if HAS_OUT_DTYPE and a.is_cuda and a.dtype in NARROW_TYPES and out.dtype is torch.float32:
        unread = b.new_empty(1, 1)  # Not `out`: some versions insist on the type of `b`.
        torch.addmm(unread, a, b, out_dtype=torch.float32, beta=0, alpha=factor, out=out)
    else:
        out.addmm_(a.to(out.dtype), b.to(out.dtype), beta=0, alpha=factor)
