"""Every encoding and network as plain float64 PyTorch, sharing no code with tinyenc.

    enc = reference.build(3, {"otype": "HashGrid"})
    y = enc(x, params)  # CPU tensors; autograd and torch.func give every derivative

It trusts its config: judging configs is the factory's job.
"""

import torch

from reference import pcg32
from reference.composite import build_part
from reference.derivatives import evaluate
from reference.network import ReferenceModel
from reference.part import Call, round_up

__all__ = ["Reference", "build", "build_model", "evaluate"]


class Reference:
    def __init__(self, n_input_dims, config, alignment):
        self._part = build_part(n_input_dims, config)
        self.n_input_dims = n_input_dims
        self.n_output_dims = round_up(self._part.width, alignment)
        self.n_params = self._part.n_params

    def __call__(self, x, params=None, max_level=None):
        """Encodes `x`, [..., n_input_dims], in float64.

        Where `x` is not float64, a Grid rounds its position to float32, as a float32 call must.
        """
        call = Call(max_level, is_float32=x.dtype != torch.float64)
        params = torch.zeros(0) if params is None else params
        return self._part.padded(x.double(), params.double(), call, self.n_output_dims)

    def init_params(self, seed=1337, index=None):
        """The initial parameters, or those at `index`."""
        index = torch.arange(self.n_params) if index is None else index
        draw, start = torch.zeros_like(index), 0
        low, high = torch.zeros(2, len(index), dtype=torch.float64)
        for size, ends in zip(self._part.table_sizes, self._part.initial_ranges, strict=True):
            i, period = index - start, round_up(-(-size // 4), 128)
            draw = torch.where(i >= 0, start + 4 * (i % period) + i // period, draw)
            low[i >= 0], high[i >= 0] = ends
            start += size
        return low + pcg32.floats(seed, draw) * (high - low)


def build(n_input_dims, config, alignment=1):
    return Reference(n_input_dims, config, alignment)


def build_model(n_input_dims, n_output_dims, config):
    """An "encoding" of None is a bare network."""
    encoding = build(n_input_dims, config["encoding"] or {"otype": "Identity"}, alignment=16)
    return ReferenceModel(encoding, n_output_dims, config["network"])
