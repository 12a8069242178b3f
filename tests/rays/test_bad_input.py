"""Each bad input gets the right result, or an error that names it."""

import math

import pytest
import torch

import tinyenc.torch.rays as rays
from rays.scenes import random_grid, random_rays, render

INF, NAN = math.inf, math.nan


@pytest.mark.parametrize(
    ("origin", "direction", "t_min", "message"),
    [
        ([0, NAN, 0], [1, 0, 0], 0, r"rays_o\[3\]: expected a finite point"),
        ([-INF, 0, 0], [1, 0, 0], 0, r"rays_o\[3\]: expected a finite point"),
        ([0, 0, 0], [0, 0, 0], 0, r"rays_d\[3\]: expected a finite direction, not 0"),
        ([0, 0, 0], [1, NAN, 0], 0, r"rays_d\[3\]"),
        ([0, 0, 0], [INF, 1, 0], 0, r"rays_d\[3\]"),
        ([0, 0, 0], [1, 0, 0], NAN, r"t_min\[3\]: expected a number"),
        ([0, 0, 0], [1e-20, 0, 0], 0, "render_step_size: ray 3"),
        ([0, 0, 0], [1e-44, 0, 0], 0, "render_step_size: ray 3"),
        ([-1e6, 0, 0], [1, 0, 0], 0, "render_step_size: ray 3"),
        ([-1e6, 0, 0], [1, 0, 0], 1e6 - 5, "render_step_size: ray 3"),
    ],
)
def test_a_bad_ray_is_named_or_not_kept(device, route, origin, direction, t_min, message):
    grid, (origins, directions) = random_grid(device), random_rays(device, 8)
    options = {"render_step_size": 0.01, "far_plane": INF, "t_min": torch.zeros(8, device=device)}
    before = grid.sampling(origins, directions, **options)
    origins[3], directions[3] = origins.new_tensor(origin), origins.new_tensor(direction)
    options["t_min"][3] = t_min
    with pytest.raises(ValueError, match=message):
        grid.sampling(origins, directions, **options)
    for field in None, lambda t_starts, *_: torch.zeros_like(t_starts):
        *samples, kept = grid.sampling(origins, directions, field, **options, capacity=2000)
        assert kept.tolist() == [ray != 3 for ray in range(8)]
        assert torch.equal(samples[1][samples[0] >= 0], before[1][before[0] != 3])


@pytest.mark.parametrize(
    "options",
    [
        {"render_step_size": 0},
        {"render_step_size": -1},
        {"render_step_size": NAN},
        {"render_step_size": INF},
        {"render_step_size": 1e-12},
        {"render_step_size": 1e-60},
        {"near_plane": NAN},
        {"far_plane": NAN},
        {"cone_angle": -0.1},
        {"cone_angle": NAN},
        {"early_stop_eps": NAN},
        {"capacity": 0},
        {"capacity": 2**31},
        {"candidate_capacity": 10},
        {"t_max": torch.zeros(2)},
        {"sigma_fn": lambda *_: torch.zeros(3)},
        {"sigma_fn": print, "alpha_fn": print},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_bad_option_is_named(route, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        random_grid("cpu").sampling(*random_rays("cpu"), **options)


def test_too_many_samples_are_refused_before_they_are_made(device):
    origins, directions = torch.zeros(10_000, 3, device=device), random_rays(device, 10_000)[1]
    with pytest.raises(ValueError, match="the limit is 2,147,483,647"):
        random_grid(device, share=1).sampling(origins, directions, render_step_size=1e-6)


@pytest.mark.parametrize("cone_angle", [0, 0.01])
def test_infinite_planes(device, route, cone_angle):
    grid, some = random_grid(device, levels=2), random_rays(device)
    options = {"render_step_size": 0.01, "cone_angle": cone_angle}
    unbounded = grid.sampling(*some, far_plane=INF, **options)
    assert all(map(torch.equal, unbounded, grid.sampling(*some, far_plane=100, **options)))
    missed = torch.full([60], INF, device=device)
    assert len(grid.sampling(*some, t_min=missed, t_max=missed, far_plane=INF, **options)[0]) == 0
    assert len(grid.sampling(*some, near_plane=5, far_plane=1, **options)[0]) == 0


@pytest.mark.parametrize("capacity", [None, 700])
@pytest.mark.parametrize("n_rays", [0, 5])
def test_no_rays_or_no_samples_give_nothing(device, route, n_rays, capacity):
    grid, some = random_grid(device, share=0), random_rays(device, n_rays)
    ray_indices, t_starts, t_ends, *_ = grid.sampling(*some, lambda t, *_: t + 1, capacity=capacity)
    assert ray_indices.tolist() == [-1] * (capacity or 0)
    points, _ = rays.sample_points(*some, t_starts, t_ends, ray_indices)
    points.requires_grad_()
    results = render(ray_indices, n_rays, t_starts, t_ends, points[:, 0] + 1, points + 1, True)
    assert results["colors"].shape == (n_rays, 3)
    assert not any(each.any() for each in results.values())
    assert not torch.autograd.grad(results["colors"].sum(), points)[0].any()
    assert rays.pack_info(ray_indices).shape == (0, 2)


@pytest.mark.parametrize(
    ("indices", "message"),
    [
        ([0, 2, 1], r"ray_indices\[2\]: expected samples in order of ray"),
        ([-1, 0, 1], r"ray_indices\[1\]: expected samples in order of ray"),
        ([0, 1, 3], r"ray_indices\[2\]: .* which is 3, got 3"),
        ([0, 1, -2], r"ray_indices\[2\]: .* got -2"),
        ([2**62, 0, 0], r"ray_indices\[0\]"),
    ],
)
def test_bad_ray_indices_are_named(device, route, indices, message):
    indices, t = torch.tensor(indices, device=device), torch.ones(3, device=device)
    for call in [
        lambda: rays.pack_info(indices, 3),
        lambda: rays.accumulate_along_rays(t, None, indices, 3),
        lambda: rays.render_weight_from_alpha(t, None, indices, 3),
        lambda: rays.distortion(t, t, t, indices, 3),
        lambda: rays.sample_points(t.diag(), t.diag(), t, t, indices),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_indices_that_were_changed_after_sampling_are_checked_again(device):
    ray_indices, *_ = random_grid(device).sampling(*random_rays(device))
    with pytest.raises(ValueError, match="less than n_rays"):
        rays.pack_info(ray_indices, 10)
    ray_indices[0] = 59
    with pytest.raises(ValueError, match="in order of ray"):
        rays.pack_info(ray_indices, 60)


@pytest.mark.parametrize("second", [[1, 1], [2, 2], [2, -1], [-5, 1], [2, 2**63 - 1]])
def test_bad_packed_info_is_named(device, route, second):
    packed_info = torch.tensor([[0, 2], second], device=device)
    with pytest.raises(ValueError, match=r"packed_info\[1\]: expected the start 2"):
        rays.render_weight_from_alpha(torch.ones(3, device=device), packed_info)


def test_wrong_shapes_and_types_are_named():
    t, indices, grid = torch.ones(3), torch.arange(3), random_grid("cpu")
    for error, message, call in [
        (ValueError, "rays_o: expected the shape", lambda: grid.sampling(t, t)),
        (ValueError, "rays_d: expected the shape", lambda: grid.sampling(t.diag(), t[None])),
        (TypeError, "rays_o: expected a floating", lambda: grid.sampling([[0, 0, 0]], t[None])),
        (ValueError, "rays_o: .* on cpu", lambda: grid.sampling(t.diag().to("meta"), t.diag())),
        (ValueError, "t_ends: expected the shape", lambda: rays.distortion(t, t, t[:2])),
        (TypeError, "ray_indices: expected a tensor of int", lambda: rays.pack_info(t)),
        (ValueError, "ray_indices: expected the", lambda: rays.distortion(t, t, t, indices[1:], 3)),
        (ValueError, "n_rays: expected the", lambda: rays.accumulate_along_rays(t, None, indices)),
        (ValueError, "n_rays: expected an integer", lambda: rays.pack_info(indices, -1)),
        (ValueError, "values: expected the shape", lambda: rays.accumulate_along_rays(t, t)),
        (ValueError, "one of rgb_sigma_fn", lambda: rays.rendering(t, t)),
        (ValueError, "sigmas", lambda: rays.rendering(t, t, None, 1, lambda *_: (t.diag(), t[1:]))),
        (ValueError, "occ_eval_fn", lambda: grid.update_every_n_steps(0, lambda x: x)),
        (ValueError, "roi_aabb", lambda: rays.OccGridEstimator([0, 0, 0, 1, 0, 1])),
        (ValueError, "roi_aabb", lambda: rays.OccGridEstimator([0, 0, 0, 1, INF, 1])),
        (ValueError, "roi_aabb", lambda: rays.OccGridEstimator([0, 0, 0, 1, NAN, 1])),
        (ValueError, "resolution", lambda: rays.OccGridEstimator([0, 0, 0, 1, 1, 1], 0)),
        (ValueError, "cells", lambda: rays.OccGridEstimator([0, 0, 0, 1, 1, 1], 2048)),
        (ValueError, "levels", lambda: rays.OccGridEstimator([0, 0, 0, 1, 1, 1], 8, 0)),
    ]:
        with pytest.raises(error, match=message):
            call()
    grid.binaries = torch.ones(2, 5, 8, 7, dtype=torch.bool)
    with pytest.raises(ValueError, match="aabbs: expected the shape"):
        grid.sampling(t.diag(), t.diag())


@pytest.mark.parametrize("corner", [NAN, INF, 0, -5, 1e38])
def test_a_damaged_box_reads_no_cell_outside_the_grid(device, corner):
    grid = random_grid(device, levels=2)
    grid.aabbs[:, ::3] = corner
    ray_indices, *_ = grid.sampling(*random_rays(device), render_step_size=0.05, capacity=5000)
    assert ray_indices.max() < 60


def test_bad_cameras_are_named_and_rule_out_no_cell():
    grid, intrinsics, poses = random_grid("cpu"), torch.eye(3)[None], torch.eye(4).expand(3, 4, 4)
    for name, arguments in [
        ("c2w", (intrinsics, poses[:, :2], 9, 9)),
        ("c2w", (intrinsics, torch.ones(1, 5, 4), 9, 9)),
        ("K", (intrinsics.expand(2, 3, 3), poses, 9, 9)),
        ("width", (intrinsics, poses, -1, 9)),
        ("height", (intrinsics, poses, 9, 0)),
        ("near_plane", (intrinsics, poses, 9, 9, NAN)),
    ]:
        with pytest.raises(ValueError, match=f"{name}: expected"):
            grid.mark_invisible_cells(*arguments)
    assert not grid.occs.any()
