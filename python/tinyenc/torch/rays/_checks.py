"""The checks of arguments. The kernels rely on them, since they see only addresses."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tinyenc import _core
from tinyenc.torch._tensors import check_device, check_shape, not_floating

MAX_COUNT = 2**31 - 1
"""The most rays, and the most samples, of one call."""


def _check_layout(name: str, value: Tensor, shape: Sequence[Any] | None, like: Tensor) -> None:
    if shape is not None:
        check_shape(name, value, *shape)
    check_device(name, value, like.device)
    if value.layout != torch.strided:
        raise TypeError(f"{name}: expected a dense tensor, got {value.layout}")


def reals(name: str, value: Any, shape: Sequence[Any] | None, like: Tensor | None = None) -> Tensor:
    if not isinstance(value, Tensor) or not value.is_floating_point():
        raise not_floating(name, value)
    _check_layout(name, value, shape, value if like is None else like)
    return value


def indices(name: str, value: Any, shape: Sequence[Any], like: Tensor | None = None) -> Tensor:
    if not isinstance(value, Tensor) or value.dtype not in (torch.int64, torch.int32):
        found = value.dtype if isinstance(value, Tensor) else type(value).__name__
        raise TypeError(f"{name}: expected a tensor of int64 or int32, got {found}")
    _check_layout(name, value, shape, value if like is None else like)
    return value.long()


def count(name: str, value: Any, low: int = 0, high: int = MAX_COUNT) -> Any:
    if isinstance(value, Tensor) and value.numel() == 1:
        value = value.item()
    if isinstance(value, torch.SymInt):
        return value
    if isinstance(value, bool) or not isinstance(value, (int, numbers.Integral)):
        raise TypeError(f"{name}: expected an integer, got {type(value).__name__}")
    if not low <= int(value) <= high:
        raise ValueError(f"{name}: expected an integer from {low} to {high}, got {value}")
    return value if isinstance(value, int) else int(value)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, Tensor) and value.numel() == 1:
        value = value.item()
    if not isinstance(value, (float, int, numbers.Real)):
        raise TypeError(f"{name}: expected a number, got {type(value).__name__}")
    if not low <= float(value) <= high:
        raise ValueError(f"{name}: expected a number from {low} to {high}, got {value}")
    return float(value)


def in_one_type(*tensors: Tensor | None) -> list[Any]:
    """The tensors in float32, or in float64 if one of them is."""
    is_double = any(each is not None and each.dtype == torch.float64 for each in tensors)
    dtype = torch.float64 if is_double else torch.float32
    return [each if each is None or each.dtype == dtype else each.to(dtype) for each in tensors]


def refuse_too_many_samples(n_samples: int) -> None:
    if n_samples > MAX_COUNT:
        raise ValueError(
            f"the rays have {n_samples:,} samples, and the limit is {MAX_COUNT:,}; pass fewer rays "
            "at a time, or a larger render_step_size"
        )


def unsound_ray(
    is_sound: Tensor, origins: Tensor, directions: Tensor, *planes: Tensor | None
) -> ValueError:
    """Says why the first ray that cannot be sampled is so."""
    ray = int(is_sound.logical_not().nonzero()[0])
    origin, direction = origins[ray].tolist(), directions[ray].tolist()
    if not all(map(math.isfinite, origin)):
        return ValueError(f"rays_o[{ray}]: expected a finite point, got {origin}")
    if not all(map(math.isfinite, direction)) or not any(direction):
        return ValueError(f"rays_d[{ray}]: expected a finite direction, not 0, got {direction}")
    for name, plane in zip(("t_min", "t_max"), planes, strict=True):
        if plane is not None and plane[ray].isnan():
            return ValueError(f"{name}[{ray}]: expected a number, got nan")
    return ValueError(
        f"render_step_size: ray {ray}, from {origin} along {direction}, needs over "
        f"{_core.MAX_INTERVALS:,} steps to leave the grid, or steps too short for {origins.dtype} "
        "that far out; use a larger step, directions of length 1, or origins nearer to the grid"
    )


def bad_ray_indices(ray_indices: Tensor, n_rays: int) -> ValueError:
    outside = ((ray_indices < -1) | (ray_indices >= n_rays)).nonzero()
    if len(outside):
        at = int(outside[0])
        return ValueError(
            f"ray_indices[{at}]: expected 0 or more and less than n_rays, which is {n_rays}, "
            f"got {int(ray_indices[at])}"
        )
    at = int((ray_indices.where(ray_indices >= 0, n_rays).diff() < 0).nonzero()[0])
    before, after = ray_indices[at : at + 2].tolist()
    return ValueError(
        f"ray_indices[{at + 1}]: expected samples in order of ray, with -1 only at the end, got "
        f"{after} after {before}; reorder them by torch.argsort(ray_indices, stable=True)"
    )
