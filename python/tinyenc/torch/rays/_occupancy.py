"""The update of an occupancy grid. Every shape here is known beforehand, so nothing waits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from tinyenc.torch.rays import _checks


def points_in(cells: Tensor, offsets: Tensor, box: Tensor, sizes: Sequence[int]) -> Tensor:
    """The points that lie at `offsets`, from 0 to 1 on each axis, in some cells of one level."""
    _, size_y, size_z = sizes
    corners = cells // (size_y * size_z), cells // size_z % size_y, cells % size_z
    axes = [(corners[axis] + offsets[axis]) / sizes[axis] for axis in range(3)]
    return torch.addcmul(box[:3], torch.stack(axes, 1), box[3:] - box[:3])


def _some_cells(is_occupied: Tensor) -> tuple[Tensor, Tensor]:
    """A quarter of a level's cells and up to as many occupied ones, and which of these count.

    Both are drawn evenly and in order. No cell then comes twice in a draw, and the field reads its
    table in a coherent order.
    """
    n_cells, device = is_occupied.shape[0], is_occupied.device
    slots = torch.arange(n_drawn := (n_cells + 3) // 4, device=device)
    anywhere = (4 * slots + torch.randint(4, [n_drawn], device=device)).clamp(max=n_cells - 1)
    n_up_to = is_occupied.cumsum(0)
    n_spread = n_up_to[-1].clamp(min=n_drawn)
    shift = torch.randint(2**62, [], device=device) % n_spread
    ranks = (slots * n_spread + shift) // n_drawn
    occupied = torch.searchsorted(n_up_to, ranks, right=True).clamp(max=n_cells - 1)
    counts = torch.cat([torch.ones_like(slots, dtype=torch.bool), ranks < n_up_to[-1]])
    return torch.cat([anywhere, occupied]), counts


def update_level(
    occs: Tensor,
    binaries: Tensor,
    box: Tensor,
    evaluate: Callable[[Tensor], Tensor],
    decay: float,
    takes_all: bool,
) -> None:
    """Changes the flat `occs` of one level in place."""
    if takes_all:
        cells, counts = torch.arange(occs.shape[0], device=occs.device), None
    else:
        cells, counts = _some_cells(binaries.flatten())
    offsets = torch.rand(3, cells.shape[0], dtype=box.dtype, device=box.device)
    found = evaluate(points_in(cells, offsets, box, binaries.shape))
    found = _checks.reals("occ_eval_fn's result", found, None, occs)
    found = found[:, 0] if found.shape[1:] == (1,) else found
    found = _checks.reals("occ_eval_fn's result", found, cells.shape).to(occs.dtype)
    # A NaN or an infinity would never decay.
    found = found.nan_to_num(0).clamp(min=0)
    if counts is not None:
        # A slot that does not count still gets a place of its own, lest all queue on one address.
        places = cells.where(counts, torch.arange(cells.shape[0], device=cells.device) % len(occs))
        unchosen = torch.full_like(occs, -1)
        found = unchosen.scatter_reduce_(0, places, found.where(counts, -1), "amax")
    occs.copy_(torch.maximum(occs * decay, found).where(torch.minimum(occs, found) >= 0, occs))


def mean_of_visible(occs: Tensor) -> Tensor:
    return occs.float().clamp(min=0).sum() / (occs >= 0).sum().clamp(min=1)


def seen_by_cameras(
    points: Tensor, projections: Tensor, width: float, height: float, near_plane: float
) -> Tensor:
    """Which points are in some camera's picture, and too near to none. A projection is [3, 4]."""
    projected = (projections[:, None, :, :3] * points[:, None]).sum(-1) + projections[:, None, :, 3]
    u, v, depth = projected.unbind(-1)
    is_framed = (u >= 0) & (u < width * depth) & (v >= 0) & (v < height * depth)
    return is_framed.any(0) & ~(is_framed & (depth < near_plane)).any(0)


def nested_boxes(roi: Tensor, n_levels: int) -> Tensor:
    """Each level's box, twice as large as the one before."""
    corners = roi.tolist()
    centre, half = (roi[:3] + roi[3:]) / 2, (roi[3:] - roi[:3]) / 2
    larger = [torch.cat([centre - half * 2**i, centre + half * 2**i]) for i in range(1, n_levels)]
    boxes = torch.stack([roi, *larger])
    if not (half > 0).all() or not math.isfinite(float((boxes[-1, 3:] - boxes[-1, :3]).max())):
        raise ValueError(
            f"roi_aabb: expected a finite box, as the least x, y and z and then greater ones, got "
            f"{corners}"
        )
    return boxes
