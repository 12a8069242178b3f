"""What a module refuses when one of its attributes is set, and not at the next call or save."""

from __future__ import annotations

import numbers
from typing import Any

import torch
from torch import Tensor

from tinyenc._settings import LARGEST, level_ratio, number
from tinyenc.config._diagnostics import warn
from tinyenc.torch._tensors import TYPES


def integer(name: str, value: int, low: int, high: int) -> int:
    if not isinstance(value, numbers.Integral) or not low <= value <= high:
        raise ValueError(f"{name}: expected an integer from {low} to {high}, got {value!r}")
    return int(value)


def seed(value: Any) -> int:
    return integer("seed", value, 0, 2**64 - 1)


def dtype(value: Any) -> torch.dtype | None:
    if value is None or (isinstance(value, torch.dtype) and value in TYPES):
        return value
    raise ValueError(f"dtype: expected one of {', '.join(map(str, TYPES))}, got {value!r}")


def max_level(value: Any) -> float | None:
    """A checkpoint's JSON has no infinity."""
    if value is not None and abs(number("max_level", value, "a number or None")) > LARGEST:
        raise ValueError(f"max_level: expected a finite ratio, or None for all, got {value!r}")
    return level_ratio(value)


def changed(name: str, before: Any, value: Any) -> Any:
    """What a module stores when one of its plain attributes is given a new value."""
    if name == "seed":
        return seed(value)
    if name in ("n_input_dims", "n_output_dims"):
        check_size(name, before, value)
        return before
    if name in ("encoding_config", "network_config") and value is not before:
        warn_of_no_effect(name)
    return value


def check_size(name: str, size: int, value: Any) -> None:
    if not isinstance(value, numbers.Integral) or value != size:
        raise AttributeError(f"{name}: this cannot change from {size}; make a new module")


def warn_of_no_effect(name: str) -> None:
    warn(f"{name}: setting this has no effect, since a module reads its config when it is made")


def check_replacement(name: str, value: Any, shape: tuple[int, ...]) -> None:
    if not isinstance(value, Tensor) or value.dtype not in TYPES:
        found = value.dtype if isinstance(value, Tensor) else type(value).__name__
        raise TypeError(f"{name}: expected a floating-point tensor, got {found}")
    # FSDP puts this process's flat share of a parameter in its place.
    if value.dim() == 1 and torch.distributed.is_available() and torch.distributed.is_initialized():
        return
    if value.shape != shape:
        raise ValueError(f"{name}: expected the shape {list(shape)}, got {list(value.shape)}")
