"""Sampling and rendering as their definitions read: dense, in float64, and one ray at a time."""

import numpy as np
import torch


def render_ray(t_starts, t_ends, matter, rgbs, is_density):
    alphas = 1 - torch.exp(-matter * (t_ends - t_starts)) if is_density else matter
    is_before = torch.ones(len(alphas), len(alphas), dtype=torch.bool).tril(-1)
    trans = torch.where(is_before, 1 - alphas, 1).prod(1)
    weights, middles = trans * alphas, (t_starts + t_ends) / 2
    pairs = weights[:, None] * weights * (middles[:, None] - middles).abs()
    return {
        "weights": weights,
        "trans": trans,
        "alphas": alphas,
        "colors": (weights @ rgbs)[None],
        "opacities": weights.sum().view(1, 1),
        "depths": (weights @ middles).view(1, 1),
        "distortion": (pairs.sum() + (weights**2 * (t_ends - t_starts)).sum() / 3).view(1, 1),
    }


def render(counts, t_starts, t_ends, matter, rgbs, is_density):
    parts = (each.split(counts) for each in (t_starts, t_ends, matter, rgbs))
    each_ray = [render_ray(*ray, is_density) for ray in zip(*parts, strict=True)]
    return {name: torch.cat([ray[name] for ray in each_ray]) for name in each_ray[0]}


def intervals(near, far, step, cone_angle):
    edges = [near]
    while edges[-1] < far:
        edges.append(edges[-1] + max(step, edges[-1] * cone_angle))
    starts, ends = np.array(edges[:-1]), np.array(edges[1:])
    return starts[(starts + ends) / 2 < far], ends[(starts + ends) / 2 < far]


def is_occupied(grid, points):
    found, is_settled = np.zeros(len(points), bool), np.zeros(len(points), bool)
    for box, cells in zip(
        grid.aabbs.double().cpu().numpy(), grid.binaries.cpu().numpy(), strict=True
    ):
        unit = (points - box[:3]) / (box[3:] - box[:3])
        is_here = ((unit >= 0) & (unit <= 1)).all(1) & ~is_settled
        at = np.minimum((unit[is_here] * cells.shape).astype(int), np.array(cells.shape) - 1)
        found[is_here] = cells[tuple(at.T)]
        is_settled |= is_here
    return found


def sample(grid, origins, directions, nears, fars, step, cone_angle):
    """Tests every interval."""
    found = []
    rows = (each.double().cpu().numpy() for each in (origins, directions, nears, fars))
    for ray, (origin, direction, near, far) in enumerate(zip(*rows, strict=True)):
        starts, ends = intervals(near, far, step, cone_angle)
        chosen = is_occupied(grid, origin + (starts + ends)[:, None] / 2 * direction)
        found.append((np.full(chosen.sum(), ray), starts[chosen], ends[chosen]))
    return [torch.from_numpy(np.concatenate(each)) for each in zip(*found, strict=True)]
