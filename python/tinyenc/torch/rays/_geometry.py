"""Where rays and their samples are."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from tinyenc.torch._native.registration import Operator, Rules
from tinyenc.torch.rays import _checks, _kernels, _portable, _routes, _sums


@torch.no_grad()
def ray_aabb_intersect(
    rays_o: Tensor,
    rays_d: Tensor,
    aabbs: Tensor,
    near_plane: float = -math.inf,
    far_plane: float = math.inf,
    miss_value: float = math.inf,
) -> tuple[Tensor, Tensor, Tensor]:
    """Finds where each ray enters and leaves each of some axis-aligned boxes.

    A ray misses a box that lies behind its origin. One that is NaN or has no direction misses all.

    Args:
        rays_o: The origins, as [rays, 3].
        rays_d: The directions, as [rays, 3].
        aabbs: The boxes, as [boxes, 6]: the least x, y and z, and then the greatest.
        near_plane: Both distances are at least this.
        far_plane: Both distances are at most this.
        miss_value: Both distances of a ray that misses.

    Returns:
        The t of entering, the t of leaving, and whether the ray hits, each as [rays, boxes].

    Examples:
        >>> origin, direction = torch.tensor([[0.0, 0, -3]]), torch.tensor([[0.0, 0, 1]])
        >>> rays.ray_aabb_intersect(origin, direction, torch.tensor([[-1.0, -1, -1, 1, 1, 1]]))
        (tensor([[2.]]), tensor([[4.]]), tensor([[True]]))
    """
    _checks.reals("rays_o", rays_o, ["rays", 3])
    _checks.reals("rays_d", rays_d, rays_o.shape, rays_o)
    _checks.reals("aabbs", aabbs, ["boxes", 6], rays_o)
    planes = _checks.number("near_plane", near_plane), _checks.number("far_plane", far_plane)
    rays_o, rays_d, aabbs = _checks.in_one_type(rays_o, rays_d, aabbs)
    enters, leaves = _portable.inside_box(rays_o[:, None], rays_d[:, None], aabbs)
    hits = (enters < leaves) & (leaves > 0) & (rays_d != 0).any(1, keepdim=True)
    t_mins, t_maxs = [t.clamp(*planes).where(hits, miss_value) for t in (enters, leaves)]
    return t_mins, t_maxs, hits


class SamplePoints(Rules):
    @staticmethod
    def backward(ctx: Any, d_points: Tensor | None, d_directions: Tensor | None) -> Any:
        origins, directions, t_starts, t_ends, ray_indices = ctx.saved_tensors
        if d_points is None:
            d_points = t_starts.new_zeros(t_starts.shape[0], 3)
        along = d_points * ((t_starts + t_ends) / 2)[:, None]
        terms = torch.cat([d_points, along if d_directions is None else along + d_directions], 1)
        splits = _routes.find_splits(ray_indices, origins.shape[0])
        sums = _sums.accumulate(torch.ones_like(t_starts), None, None, terms, splits)
        d_end = None
        if any(ctx.needs_input_grad[4:6]):
            _, forwards = _place(origins, directions, t_starts, t_ends, ray_indices)
            d_end = ((d_points * forwards).sum(1) / 2).where(ray_indices >= 0, 0)
        return None, None, sums[:, :3], sums[:, 3:], d_end, d_end, None


_place = Operator(
    SamplePoints,
    *_routes.by_name(
        "ray_sample_points(Tensor origins, Tensor directions, Tensor t_starts, Tensor t_ends,"
        " Tensor ray_indices) -> (Tensor, Tensor)",
        _kernels.place_samples,
        _kernels.empty_points,
    ),
)


def sample_points(
    rays_o: Tensor, rays_d: Tensor, t_starts: Tensor, t_ends: Tensor, ray_indices: Tensor
) -> tuple[Tensor, Tensor]:
    """Gives the middle of each packed sample, and the direction of its ray, in one kernel.

    Both have derivatives, so camera poses can be trained. The unused end gets the point (0, 0, 0)
    and the direction (0, 0, 1).

    Args:
        rays_o: The origins, as [rays, 3].
        rays_d: The directions, as [rays, 3].
        t_starts: Where each sample starts, as [samples].
        t_ends: Where each sample ends.
        ray_indices: The ray of each sample, in order.

    Returns:
        The points and the directions, each as [samples, 3].

    Raises:
        TypeError: A tensor has the wrong type.
        ValueError: A shape or a device is wrong, or the indices are out of order or out of range.

    Examples:
        >>> origin, direction = torch.zeros(1, 3), torch.tensor([[0.0, 1.0, 0.0]])
        >>> samples = torch.tensor([2.0]), torch.tensor([3.0]), torch.tensor([0])
        >>> points, directions = rays.sample_points(origin, direction, *samples)
        >>> points.tolist()
        [[0.0, 2.5, 0.0]]
    """
    _checks.reals("rays_o", rays_o, ["rays", 3])
    _checks.reals("rays_d", rays_d, rays_o.shape, rays_o)
    _checks.reals("t_starts", t_starts, ["samples"], rays_o)
    _checks.reals("t_ends", t_ends, t_starts.shape, rays_o)
    ray_indices = _checks.indices("ray_indices", ray_indices, t_starts.shape, rays_o)
    tensors = *_checks.in_one_type(rays_o, rays_d, t_starts, t_ends), ray_indices
    if _routes.is_portable(rays_o):
        _routes.find_splits(ray_indices, rays_o.shape[0])  # It checks them.
        return _portable.place_samples(*tensors)
    points, directions = _place(*tensors)
    return points, directions
