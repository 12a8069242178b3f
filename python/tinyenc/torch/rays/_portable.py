"""The core's passes again, in PyTorch's own operators: for other devices and higher derivatives.

Each function takes and gives what its namesake among the kernels does.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from tinyenc import _core
from tinyenc.torch.rays import _checks
from tinyenc.torch.rays._kernels import Selected, Steps

_INTERVALS_AT_ONCE = 1 << 22


class _Rays:
    """Sums along rays in a fixed order, which `index_add` does not have on every device."""

    def __init__(self, splits: Tensor, n_samples: int) -> None:
        self.splits = splits[:-1].clamp(0, n_samples)
        self.places = torch.arange(n_samples, device=splits.device)
        self.ray = torch.searchsorted(self.splits, self.places, right=True) - 1
        self.rank = self.places - self.splits[self.ray]
        self.is_used = self.places < self.splits[-1]

    def used(self, values: Tensor, otherwise: float = 0) -> Tensor:
        return values.where(_along(self.is_used, values), otherwise)

    def earlier(self, values: Tensor, distance: int, absent: float) -> Tensor:
        return values.roll(distance, 0).where(_along(self.rank >= distance, values), absent)

    def scan(self, values: Tensor, join: Callable[..., Tensor], unit: float) -> Tensor:
        """Joins each sample with all those before it on its ray, by doubling."""
        distance = 1
        while distance < values.shape[0]:
            values = join(values, self.earlier(values, distance, unit))
            distance *= 2
        return values

    def sum(self, values: Tensor) -> Tensor:
        running = pad(self.scan(values, torch.add, 0), (0, 0, 1, 0))
        return running[self.splits[1:] * (self.splits.diff() > 0)]


def _along(mask: Tensor, values: Tensor) -> Tensor:
    return mask if values.dim() == 1 else mask[:, None]


def find_splits(ray_indices: Tensor, n_rays: int) -> Tensor:
    ordered = ray_indices.where(ray_indices != -1, n_rays)
    if ((ray_indices < -1) | (ray_indices >= n_rays)).any() or (ordered.diff() < 0).any():
        raise _checks.bad_ray_indices(ray_indices, n_rays)
    rays = torch.arange(n_rays + 1, device=ray_indices.device)
    return pad(torch.searchsorted(ordered, rays), (0, 1))


def place_samples(
    origins: Tensor, directions: Tensor, t_starts: Tensor, t_ends: Tensor, ray_indices: Tensor
) -> tuple[Tensor, Tensor]:
    # The index -1 finds the row that is added here.
    up = torch.eye(3, dtype=origins.dtype, device=origins.device)[2:]
    origins = pad(origins, (0, 0, 0, 1))[ray_indices]
    directions = torch.cat([directions, up])[ray_indices]
    middles = ((t_starts + t_ends) / 2).where(ray_indices >= 0, 0)
    return origins + middles[:, None] * directions, directions


def composite(
    matter: Tensor,
    t_starts: Tensor | None,
    t_ends: Tensor | None,
    values: Tensor | None,
    splits: Tensor,
    is_density: bool,
) -> tuple[Tensor, ...]:
    rays = _Rays(splits, matter.shape[0])
    matter = rays.used(matter)
    if t_starts is None or t_ends is None:
        t_starts = t_ends = torch.zeros_like(matter)
    if is_density:
        lengths, is_solid = rays.used(t_ends - t_starts), matter == math.inf
        thickness = matter.masked_fill(is_solid, 0) * lengths
        thickness = thickness.masked_fill(is_solid & (lengths > 0), math.inf)
        alphas = -torch.expm1(-thickness)
        transmittances = torch.exp(-rays.earlier(rays.scan(thickness, torch.add, 0), 1, 0))
    else:
        alphas = matter.clone()
        transmittances = rays.earlier(rays.scan(1 - alphas, torch.mul, 1), 1, 1)
    transmittances = rays.used(transmittances)
    weights = transmittances * alphas
    columns = [torch.ones_like(matter)[:, None], (t_starts + t_ends)[:, None] / 2]
    columns += [] if values is None else [values]
    sums = rays.sum(weights[:, None] * rays.used(torch.cat(columns, 1)))
    return weights, transmittances, alphas, sums[:, 2:], sums[:, :1], sums[:, 1:2]


def accumulate(
    weights: Tensor, _starts: None, _ends: None, values: Tensor, splits: Tensor, _: bool
) -> tuple[Tensor]:
    rays = _Rays(splits, weights.shape[0])
    return (rays.sum(rays.used(weights)[:, None] * rays.used(values)),)


def distortion(
    weights: Tensor, t_starts: Tensor, t_ends: Tensor, _values: None, splits: Tensor, _: bool
) -> tuple[Tensor]:
    rays = _Rays(splits, weights.shape[0])
    weights, t_starts, t_ends = map(rays.used, (weights, t_starts, t_ends))
    gaps = ((t_starts - t_starts.roll(1)) + (t_ends - t_ends.roll(1))) / 2
    in_front = rays.earlier(rays.scan(weights, torch.add, 0), 1, 0)
    spreads = rays.scan(in_front * gaps, torch.add, 0)
    return (rays.sum((weights * (2 * spreads + weights * (t_ends - t_starts) / 3))[:, None]),)


def select_visible(
    matter: Tensor,
    t_starts: Tensor,
    t_ends: Tensor,
    splits: Tensor,
    was_kept: Tensor,
    least_alpha: Tensor | None,
    is_density: bool,
    least_transmittance: float,
    capacity: int | None,
) -> Selected:
    rays = _Rays(splits, matter.shape[0])
    _, transmittances, alphas, *_ = composite(matter, t_starts, t_ends, None, splits, is_density)
    is_visible = rays.is_used & ~(transmittances < least_transmittance)
    if least_alpha is not None:
        is_visible &= ~(alphas < least_alpha)
    samples = rays.ray[is_visible], t_starts[is_visible], t_ends[is_visible]
    return _fitted(*samples, was_kept, capacity)


def _fitted(
    ray_indices: Tensor, t_starts: Tensor, t_ends: Tensor, kept: Tensor, capacity: int | None
) -> Selected:
    if capacity is None:
        return ray_indices, t_starts, t_ends, kept.clone()
    fits = find_splits(ray_indices, len(kept))[1:-1] <= capacity
    n_used = int(fits[ray_indices].sum())
    unused = 0, capacity - n_used
    ends = pad(t_starts[:n_used], unused), pad(t_ends[:n_used], unused)
    return pad(ray_indices[:n_used], unused, value=-1), *ends, kept & fits


def inside_box(origins: Tensor, directions: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Where lines enter and leave boxes. One that misses leaves before it enters."""
    low, high, is_parallel = boxes[..., :3], boxes[..., 3:], directions == 0
    first, second = (low - origins) / directions, (high - origins) / directions
    always = torch.full_like(first, math.inf).where((low <= origins) & (origins <= high), -math.inf)
    enters = torch.where(is_parallel, -always, torch.minimum(first, second))
    leaves = torch.where(is_parallel, always, torch.maximum(first, second))
    return enters.amax(-1), leaves.amin(-1)


class _Intervals:
    """The intervals of some rays, as in `marching.h`. Each tensor has a row for each ray."""

    def __init__(self, near: Tensor, steps: Steps) -> None:
        self.near, self.step, self.growth = near, steps.step, math.log1p(steps.cone_angle)
        knee_at = steps.step / steps.cone_angle if steps.cone_angle else math.inf
        self.knee = ((knee_at - near) / steps.step).ceil().clamp(0, 2 * _core.MAX_INTERVALS)
        self.knee_start = near + self.knee * steps.step

    def start(self, k: Tensor) -> Tensor:
        grown = self.knee_start * torch.exp((k - self.knee) * self.growth)
        return torch.where(k <= self.knee, self.near + k * self.step, grown)

    def holding(self, t: Tensor) -> Tensor:
        grown = self.knee + torch.log(t / self.knee_start) / self.growth
        return torch.where(t <= self.knee_start, (t - self.near) / self.step, grown).floor()


def _is_occupied(points: Tensor, boxes: Tensor, binaries: Tensor) -> Tensor:
    found = torch.zeros_like(points[..., 0], dtype=torch.bool)
    sizes = points.new_tensor(binaries.shape[1:])
    for box, cells in zip(boxes.flip(0), binaries.flip(0), strict=True):
        is_inside = ((box[:3] <= points) & (points <= box[3:])).all(-1)
        position = ((points - box[:3]) * (sizes / (box[3:] - box[:3]))).nan_to_num().clamp(min=0)
        found = cells[position.minimum(sizes - 1).long().unbind(-1)].where(is_inside, found)
    return found


def march(
    origins: Tensor,
    directions: Tensor,
    t_min: Tensor | None,
    t_max: Tensor | None,
    jitter: Tensor | None,
    boxes: Tensor,
    binaries: Tensor,
    steps: Sequence[float],
    capacity: int | None,
) -> Selected:
    """Tests every interval inside the grid, since array operations cannot skip."""
    steps, zeros = Steps(*steps), torch.zeros_like(origins[:, 0])
    near, far = zeros + steps.near_plane, zeros + steps.far_plane
    near = near if t_min is None else near.maximum(t_min)
    far = far if t_max is None else far.minimum(t_max)
    near = near if jitter is None else near + jitter * steps.step
    eps = torch.finfo(origins.dtype).eps
    slack = 8 * eps * (origins.abs() + boxes[-1, :3].abs() + boxes[-1, 3:].abs())
    enters, leaves = inside_box(origins, directions, boxes[-1] + torch.cat([-slack, slack], 1))
    enters, leaves = enters.maximum(near), leaves.minimum(far)
    intervals, hits = _Intervals(near, steps), enters < leaves
    first, end = (intervals.holding(enters) - 1).clamp(min=0), intervals.holding(leaves) + 2
    is_resolved = (leaves * steps.cone_angle).clamp(min=steps.step) >= 2 * eps * leaves.abs()
    is_sound = (origins.isfinite() & directions.isfinite()).all(1) & (directions != 0).any(1)
    is_sound &= ~near.isnan() & ~far.isnan() & (~hits | (end < _core.MAX_INTERVALS) & is_resolved)
    if capacity is None and not is_sound.all():
        raise _checks.unsound_ray(is_sound, origins, directions, t_min, t_max)

    rays = (hits & is_sound).nonzero()[:, 0]
    width = int((end - first)[rays].max()) if len(rays) else 1
    offsets = torch.arange(width + 1, device=origins.device)
    parts, n_samples = [], 0
    for some in torch.split(rays, max(1, _INTERVALS_AT_ONCE // width)):
        edges = _Intervals(near[some, None], steps).start(first[some, None] + offsets)
        starts, ends = edges[:, :-1], edges[:, 1:]
        middles = (starts + ends) / 2
        points = origins[some, None] + middles[..., None] * directions[some, None]
        chosen = _is_occupied(points, boxes, binaries) & (middles < far[some, None])
        parts.append((some[:, None].expand_as(chosen)[chosen], starts[chosen], ends[chosen]))
        n_samples += len(parts[-1][0])
        if capacity is not None and n_samples > capacity:
            break
        _checks.refuse_too_many_samples(n_samples)
    ray_indices, t_starts, t_ends = map(torch.cat, zip(*parts, strict=True))
    return _fitted(ray_indices, t_starts, t_ends, is_sound, capacity)
