"""What a module refuses when one of its tensors is replaced."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor


def check_replacement(name: str, value: Any, shape: tuple[int, ...]) -> None:
    if not isinstance(value, Tensor) or not value.is_floating_point():
        found = value.dtype if isinstance(value, Tensor) else type(value).__name__
        raise TypeError(f"{name}: expected a floating-point tensor, got {found}")
    # FSDP puts this process's flat share of a parameter in its place.
    if value.dim() == 1 and torch.distributed.is_available() and torch.distributed.is_initialized():
        return
    if value.shape != shape:
        raise ValueError(f"{name}: expected the shape {list(shape)}, got {list(value.shape)}")
