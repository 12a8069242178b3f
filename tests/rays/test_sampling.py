"""Marching against a test of every interval, and what a capacity changes."""

import math

import pytest
import torch

import tinyenc.torch.rays as rays
from rays import reference
from rays.scenes import assert_close, random_grid, random_rays, scalar_of
from tinyenc.torch.rays import _portable


def sigma_fn(t_starts, t_ends, ray_indices):
    return 20 * (torch.sin(5 * t_starts + ray_indices) ** 8)


@pytest.mark.parametrize(
    ("resolution", "levels", "step", "cone_angle"),
    [
        ((5, 8, 7), 1, 0.011, 0),
        ((2, 3, 2), 1, 0.0013, 0),  # A whole warp jumps too.
        ((3, 2, 5), 3, 0.0031, 0),  # The boxes cut through cells.
        (32, 2, 0.13, 0),  # A step passes several cells.
        (4, 4, 0.003, 0.002),
        (16, 3, 0.01, 0.05),
    ],
)
def test_the_samples_are_those_of_testing_every_interval(
    device, route, resolution, levels, step, cone_angle
):
    grid = random_grid(device, resolution, levels)
    origins, directions = random_rays(device, dtype=torch.float64)
    t_min, t_max = torch.rand_like(origins[:, 0]) - 0.3, 1 + 15 * torch.rand_like(origins[:, 0])
    found = grid.sampling(
        origins, directions, None, None, 0.1, 12, t_min, t_max, step, cone_angle=cone_angle
    )
    planes = t_min.clamp(min=0.1), t_max.clamp(max=12)
    expected = reference.sample(grid, origins, directions, *planes, step, cone_angle)
    assert len(expected[0]) > 300
    assert torch.equal(found[0].cpu(), expected[0])
    assert_close(found[1], expected[1], 1e-12)
    assert_close(found[2], expected[2], 1e-12)


@pytest.mark.parametrize("distance", [1, 300])
@pytest.mark.parametrize("levels", [1, 2])
def test_rounding_never_makes_a_jump_too_long(device, levels, distance):
    """In float32 the portable route tests every interval, with the same roundings."""
    grid = random_grid("cpu", (4, 3, 5), levels)
    origins, directions = random_rays("cpu", 300)
    # Half of the rays graze the wall x = 0.5.
    origins[::2, 0], directions[::2, 0] = 0.5, 1e-7 * torch.randn(150)
    origins -= distance * directions
    steps = [0, math.inf, 1e-3, 0]
    expected = _portable.march(
        origins, directions, None, None, None, grid.aabbs, grid.binaries, steps, None
    )
    found = grid.to(device).sampling(origins.to(device), directions.to(device), far_plane=math.inf)
    assert all(torch.equal(a.cpu(), b) for a, b in zip(found, expected, strict=False))


@pytest.mark.parametrize(
    ("resolution", "levels", "cone_angle"),
    [(32, 1, 0), (128, 1, 0), ((33, 70, 129), 3, 0), ((65, 20, 97), 4, 0.004)],
)
def test_the_summary_of_a_sparse_grid_hides_no_sample(device, resolution, levels, cone_angle):
    grid = random_grid(device, resolution, levels, share=0.002)
    grid.binaries[:, -1, -1] = True
    origins, directions = random_rays(device, 2100)

    def sample(rows):
        return grid.sampling(origins[rows], directions[rows], **options)

    # A few rays at a time get no summary.
    options = {"render_step_size": 0.004, "cone_angle": cone_angle}
    parts = [sample(slice(first, first + 30)) for first in range(0, 2100, 30)]
    ray_indices, t_starts, _ = sample(slice(None))
    assert len(t_starts) > 500
    assert torch.equal(ray_indices % 30, torch.cat([part[0] for part in parts]))
    assert torch.equal(t_starts, torch.cat([part[1] for part in parts]))


def test_stratified_rays_start_within_one_step(device, route):
    grid = random_grid(device, share=1)
    origins, directions = torch.zeros(500, 3, device=device), random_rays(device, 500)[1]
    options = {"near_plane": 0.1, "render_step_size": 0.05, "stratified": True}
    ray_indices, t_starts, t_ends = grid.sampling(origins, directions, **options)
    shifts = (t_starts[rays.pack_info(ray_indices)[:, 0]] - 0.1) / 0.05
    assert -1e-5 < shifts.min() < 0.05 and 0.95 < shifts.max() < 1 + 1e-5
    assert_close(t_ends - t_starts, torch.full_like(t_ends, 0.05))


@pytest.mark.parametrize("mean_of_occs", [0.02, 1])
@pytest.mark.parametrize("kind", ["sigma_fn", "alpha_fn"])
def test_hidden_and_faint_samples_are_dropped(device, route, kind, mean_of_occs):
    grid, some = random_grid(device), random_rays(device, dtype=torch.float64)
    grid.occs.fill_(mean_of_occs)
    candidates = [each.cpu() for each in grid.sampling(*some, render_step_size=0.02)]
    ray_indices, t_starts, t_ends = candidates
    counts, sigmas = ray_indices.bincount().tolist(), sigma_fn(t_starts, t_ends, ray_indices)
    exact = reference.render(counts, t_starts, t_ends, sigmas, sigmas[:, None], True)
    visible = (exact["trans"] >= 0.1) & (exact["alphas"] >= min(0.05, mean_of_occs))
    field = sigma_fn if kind == "sigma_fn" else lambda *_: exact["alphas"].to(device)
    options = {"render_step_size": 0.02, "early_stop_eps": 0.1, "alpha_thre": 0.05, kind: field}
    assert 0 < visible.sum() < len(visible)
    for found, expected in zip(grid.sampling(*some, **options), candidates, strict=True):
        assert torch.equal(found.cpu(), expected[visible])


@pytest.mark.parametrize(
    ("capacity", "for_candidates"),
    [(1, None), (300, None), (50_000, None), (300, 10_000), (10_000, 300), (50_000, 50_000)],
)
def test_a_capacity_holds_whole_rays_and_says_which(device, route, capacity, for_candidates):
    grid, some = random_grid(device), random_rays(device)
    options = {"render_step_size": 0.02, "early_stop_eps": 0.1}
    candidates = grid.sampling(*some, **options)[0].bincount(minlength=60).cumsum(0)
    options["sigma_fn"] = sigma_fn if for_candidates else None
    whole = grid.sampling(*some, **options)
    *samples, kept = grid.sampling(
        *some, **options, capacity=capacity, candidate_capacity=for_candidates
    )
    fits = whole[0].bincount(minlength=60).cumsum(0) <= capacity
    assert torch.equal(kept, fits & (candidates <= (for_candidates or capacity)))
    n_used = int(kept[whole[0]].sum())
    for found, expected, unused in zip(samples, whole, [-1, 0, 0], strict=True):
        assert found.shape == (capacity,)
        assert torch.equal(found[:n_used], expected[:n_used])
        assert (found[n_used:] == unused).all()


@pytest.mark.parametrize("capacity", [None, 2000])
def test_points_and_their_gradients(device, route, capacity):
    some = random_rays(device, dtype=torch.float64)
    ray_indices, *ends = random_grid(device).sampling(
        *some, render_step_size=0.1, capacity=capacity
    )
    inputs = origins, directions, t_starts, t_ends = [
        e.requires_grad_() for e in (*some, *ends[:2])
    ]
    found = dict(enumerate(rays.sample_points(*inputs, ray_indices)))
    points = origins[ray_indices] + directions[ray_indices] * (t_starts + t_ends)[:, None] / 2
    is_used, up = ray_indices[:, None] >= 0, origins.new_tensor([0, 0, 1])
    expected = {0: points.where(is_used, 0), 1: directions[ray_indices].where(is_used, up)}
    results = [
        (*each.values(), *torch.autograd.grad(scalar_of(each), inputs))
        for each in (found, expected)
    ]
    for pair in zip(*results, strict=True):
        assert_close(*pair, 1e-12)


def test_rays_meet_boxes(device):
    origins = [
        [0, 0, -3],
        [0, 0, 0],
        [0, 0, 3],
        [1, 0, -3],
        [2, 0, -3],
        [0, 0, 0],
        [math.nan, 0, 0],
    ]
    directions = [[0, 0, 1]] * 5 + [[0, 0, 0], [1, 1, 1]]
    boxes = [[-1, -1, -1, 1, 1, 1], [-4, -4, -4, 4, 4, 4]]
    tensors = [torch.tensor(each, device=device).float() for each in (origins, directions, boxes)]
    t_mins, t_maxs, hits = rays.ray_aabb_intersect(*tensors, -0.5, 6, miss_value=9)
    assert hits.T.tolist() == [[1, 1, 0, 1, 0, 0, 0], [1, 1, 1, 1, 1, 0, 0]]
    assert t_mins.T.tolist() == [[2, -0.5, 9, 2, 9, 9, 9], [-0.5] * 5 + [9, 9]]
    assert t_maxs.T.tolist() == [[4, 1, 9, 4, 9, 9, 9], [6, 4, 1, 6, 6, 9, 9]]
