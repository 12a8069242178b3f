"""The three ways to say which samples a ray has, brought into the one form that the core takes."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from tinyenc.torch._native.registration import is_plain
from tinyenc.torch.rays import _checks, _kernels, _routes


class Layout(NamedTuple):
    splits: Tensor
    """Each ray's first sample, then the start of the unused end, then whether an index was bad."""
    ray_shape: tuple[int, ...]

    def per_ray(self, sums: Tensor) -> Tensor:
        return sums if len(self.ray_shape) == 1 else sums.reshape(*self.ray_shape, sums.shape[1])


def flat(samples: Tensor | None) -> Tensor | None:
    return samples if samples is None or samples.dim() == 1 else samples.flatten()


def flat_values(values: Tensor) -> Tensor:
    return values if values.dim() == 2 else values.flatten(0, -2)


def layout_of(
    name: str, samples: Tensor, packed_info: Any, ray_indices: Any, n_rays: Any
) -> Layout:
    if packed_info is None and ray_indices is None:
        if samples.dim() == 0:
            raise ValueError(f"{name}: expected the shape [..., samples], got []")
        ray_shape = tuple(samples.shape[:-1])
        firsts = torch.arange(math.prod(ray_shape) + 1, device=samples.device) * samples.shape[-1]
        return Layout(pad(firsts, (0, 1)), ray_shape)
    _checks.reals(name, samples, ["samples"])
    if packed_info is not None:
        packed_info = _checks.indices("packed_info", packed_info, ["rays", 2], samples)
        splits = _unpack(packed_info, samples.shape[0])
    else:
        ray_indices = _checks.indices("ray_indices", ray_indices, samples.shape, samples)
        splits = _splits_of(ray_indices, n_rays)
    return Layout(splits, (splits.shape[0] - 2,))


def _splits_of(ray_indices: Tensor, n_rays: Any) -> Any:
    if n_rays is None:
        n_rays = max(int(ray_indices.max()) + 1, 0) if ray_indices.shape[0] else 0
    return _routes.find_splits(ray_indices, _checks.count("n_rays", n_rays))


def _splits_of_packed_info(packed_info: Tensor, n_samples: int) -> Tensor:
    starts, counts = packed_info.unbind(1)
    splits = pad(counts.cumsum(0), (1, 0))
    is_bad = (counts < 0) | (counts > n_samples) | (splits[1:] > n_samples)
    is_bad |= (starts != splits[:-1]) & (counts > 0)
    if _kernels.needs_check(packed_info, n_samples) and is_bad.any():
        ray = int(is_bad.nonzero()[0])
        raise ValueError(
            f"packed_info[{ray}]: expected the start {int(splits[ray])}, where the rays before it "
            f"end, and a count from 0 to {n_samples - int(splits[ray])}, got "
            f"{packed_info[ray].tolist()}"
        )
    return torch.cat([splits, is_bad.any().long()[None]])


_unpack = _routes.RoutedOperator(
    _splits_of_packed_info,
    "ray_unpack(Tensor packed_info, SymInt n_samples) -> Tensor",
    _splits_of_packed_info,
    lambda packed_info, n_samples: packed_info.new_empty(packed_info.shape[0] + 2),
)


def pack_info(ray_indices: Tensor, n_rays: int | None = None) -> Tensor:
    """Turns the ray of each sample into the first sample and the count of each ray.

    Args:
        ray_indices: The ray of each sample, in order, as [samples].
        n_rays: The number of rays. By default it is the last index plus 1, which waits for a GPU.

    Returns:
        `packed_info`, as [n_rays, 2] of the type of `ray_indices`.

    Raises:
        ValueError: The indices are out of order or out of range.

    Examples:
        >>> rays.pack_info(torch.tensor([0, 0, 2]), 3).tolist()
        [[0, 2], [2, 0], [2, 1]]
    """
    splits = _splits_of(_checks.indices("ray_indices", ray_indices, ["samples"]), n_rays)
    # A bad index that a CUDA graph meets makes the counts negative, which later calls notice.
    counts = splits[:-1].diff().masked_fill(splits[-1] != 0, -1)
    packed_info = torch.stack([splits[:-2], counts], 1).to(ray_indices.dtype)
    if is_plain(packed_info):
        _kernels.vouch_for(packed_info, ray_indices.shape[0])
    return packed_info
