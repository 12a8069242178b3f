"""Checks a module's attributes as they are set, so that a bad value fails where it was given."""

from __future__ import annotations

import copy
import numbers
from typing import Any

import torch
from torch import Tensor

from tinyenc._checks import LARGEST, integer, level_ratio, number
from tinyenc.config._plain import to_plain
from tinyenc.torch._internals import is_compiling
from tinyenc.torch._tensors import TYPES, check_shape, not_floating


def seed(value: Any) -> int:
    return integer("seed", value, 0, 2**64 - 1)


def dtype(value: Any) -> torch.dtype | None:
    if value is None or (isinstance(value, torch.dtype) and value in TYPES):
        return value
    raise ValueError(f"dtype: expected one of {', '.join(map(str, TYPES))}, got {value!r}")


def max_level(value: Any) -> float | None:
    # The ratio goes into a checkpoint as JSON, which has no infinity.
    if value is not None and abs(number("max_level", value, "a number or None")) > LARGEST:
        raise ValueError(f"max_level: expected a finite ratio, or None for all, got {value!r}")
    return level_ratio(value)


def check_size(name: str, size: int, value: Any) -> None:
    if not isinstance(value, numbers.Integral) or value != size:
        raise AttributeError(f"{name}: this cannot change from {size}; make a new module")


def fixed_by_the_config(name: str) -> AttributeError:
    return AttributeError(f"{name}: a module reads its config when it is made; make a new module")


def snapshot(config: Any) -> Any:
    try:
        return copy.deepcopy(config)
    except TypeError:  # A read-only view of a dict cannot be copied.
        return to_plain(config, "")


def given_config(name: str) -> property:
    """An attribute that gives out copies, so that no edit can make it differ from the module."""

    def read(module: torch.nn.Module) -> Any:
        config = module.__dict__.get(name)
        return config if is_compiling() or "_model" not in vars(module) else snapshot(config)

    def write(module: torch.nn.Module, config: Any) -> None:
        # Like tiny-cuda-nn's own, a subclass may set this before or after the base's constructor.
        if "_model" not in vars(module):
            vars(module)[name] = config
        elif to_plain(config, name) != to_plain(read(module), name):
            raise fixed_by_the_config(name)

    return property(read, write)


def check_replacement(name: str, value: Any, shape: tuple[int, ...]) -> None:
    """Refuses a tensor that could not take the place of a parameter of this shape."""
    if not isinstance(value, Tensor) or value.dtype not in TYPES:
        raise not_floating(name, value)
    # FSDP puts this process's flat share of a parameter in its place.
    if value.dim() == 1 and torch.distributed.is_available() and torch.distributed.is_initialized():
        return
    check_shape(name, value, *shape)
