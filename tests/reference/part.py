"""What all encodings have in common."""

from typing import NamedTuple

import numpy as np
import torch


def f32(value):
    return float(np.float32(value))


def for_each_input(value, n_inputs):
    return list(value) if isinstance(value, list | tuple) else [value] * n_inputs


def round_up(value, multiple):
    return -(-value // multiple) * multiple


class Call(NamedTuple):
    max_level: float | None
    is_float32: bool

    def rounded(self, values):
        """As the call's type holds them, with their derivatives unchanged."""
        return values + (values.float() - values).detach() if self.is_float32 else values


class Part:
    """A subclass sets `width` and defines `encode(x, params, call)`."""

    alignment = 1
    table_sizes = ()
    initial_ranges = ()
    padding_value = 1.0
    pads_in_front = False

    @property
    def n_params(self):
        return sum(self.table_sizes)

    def padded(self, x, params, call, width):
        y = self.encode(x, params, call)
        padding = torch.full((*x.shape[:-1], width - self.width), self.padding_value, dtype=x.dtype)
        return torch.cat([padding, y] if self.pads_in_front else [y, padding], -1)
