"""The occupancy grid's update and its state."""

import copy
import math
import pickle

import pytest
import torch

import tinyenc.torch as tcnn
import tinyenc.torch.rays as rays
from rays.scenes import random_grid, random_rays


def ones(points):
    return torch.ones_like(points[:, :1])


def test_a_warm_up_evaluates_a_point_in_every_cell(device):
    grid, asked = random_grid(device, levels=2), []
    grid.occs.fill_(0.5)
    grid.update_every_n_steps(0, lambda x: asked.append(x) or x[:, 0], occ_thre=0.6, ema_decay=0.8)
    cells = torch.cartesian_prod(*map(torch.arange, (5, 8, 7))).to(device)
    for points, box in zip(asked, grid.aabbs, strict=True):
        offsets = (points - box[:3]) / (box[3:] - box[:3]) * grid.resolution - cells
        assert -1e-5 < offsets.min() < 0.05 and 0.95 < offsets.max() < 1 + 1e-5
    torch.testing.assert_close(grid.occs, torch.cat(asked)[:, 0].clamp(min=0.4))
    assert torch.equal(grid.binaries.flatten(), grid.occs > grid.occs.mean().clamp(max=0.6))


@pytest.mark.parametrize("share", [0, 0.1, 0.9])
def test_later_updates_choose_a_quarter_and_occupied_cells(device, share):
    grid = random_grid(device, 16, share=share)
    was_occupied, ever = grid.binaries.flatten().clone(), torch.zeros_like(grid.occs)
    for _ in range(60):
        grid.occs.fill_(0.5)
        grid.binaries.copy_(was_occupied.view_as(grid.binaries))
        grid.update_every_n_steps(256, ones)
        chosen = grid.occs == 1
        assert (chosen | (grid.occs == 0.5)).all()
        assert 1024 <= chosen.sum() <= 1024 + was_occupied.sum().clamp(max=1024)
        assert chosen[was_occupied].sum() >= was_occupied.sum().clamp(max=1024)
        ever += chosen
    assert ever.all()


@pytest.mark.parametrize("step", [0, 256])
def test_negative_cells_stay_empty_and_wild_values_do_not_last(device, step):
    grid = random_grid(device)
    grid.occs[::2] = -1
    grid.update_every_n_steps(step, lambda x: torch.where(x[:, 0] > 0, math.inf, math.nan))
    assert (grid.occs[::2] == -1).all() and not grid.binaries.flatten()[::2].any()
    assert grid.occs.isfinite().all() and grid.binaries.any()


def test_only_every_nth_step_of_training_updates():
    grid = random_grid("cpu")
    grid.update_every_n_steps(17, ones)
    assert not grid.occs.any()
    with pytest.raises(RuntimeError, match="only in training mode"):
        grid.eval().update_every_n_steps(16, ones)


def test_cells_that_no_camera_sees_are_ruled_out(device):
    grid = rays.OccGridEstimator([-1, -1, -1, 1, 1, 1], 8).to(device)
    intrinsics = torch.tensor([[[100.0, 0, 50], [0, 100, 50], [0, 0, 1]]], device=device)
    along_x = torch.tensor([[[0.0, 0, 1, -0.5], [1, 0, 0, 0], [0, 1, 0, 0]]], device=device)
    grid.mark_invisible_cells(intrinsics, along_x, 100, 100, near_plane=0.5, chunk=100)
    x, y, z = torch.cartesian_prod(*[torch.arange(8) / 4 - 0.875] * 3).T.to(device)
    assert torch.equal(grid.occs == 0, (torch.maximum(y.abs(), z.abs()) < (x + 0.5) / 2) & (x > 0))


def test_the_state_is_nerfaccs():
    state = {
        "resolution": torch.tensor([2, 3, 4], dtype=torch.int32),
        "aabbs": torch.tensor([[0.0, 0, 0, 2, 2, 4], [-1, -1, -2, 3, 3, 6]]),
        "occs": torch.rand(48),
        "binaries": torch.rand(2, 2, 3, 4) < 0.5,
    }
    grid = rays.OccGridEstimator(torch.tensor([0, 0, 0, 2, 2, 4]), [2, 3, 4], levels=2)
    assert torch.equal(grid.aabbs, state["aabbs"])
    grid.load_state_dict(state)
    torch.testing.assert_close(dict(grid.state_dict()), state, rtol=0, atol=0)


def test_a_grid_is_saved_with_its_field_and_can_be_copied(device, tmp_path):
    def field(grid):
        return torch.nn.ModuleDict({"grid": grid, "model": tcnn.Network(3, 1, {}, device=device)})

    grid, some = random_grid(device, levels=2), random_rays(device)
    tcnn.save(tmp_path / "field.safetensors", field(grid))
    loaded = rays.OccGridEstimator([0, 0, 0, 1, 1, 1], (5, 8, 7), 2).to(device)
    tcnn.load_field(tmp_path / "field.safetensors", into=field(loaded))
    assert b"_estimator" not in pickle.dumps(grid)
    for other in loaded, copy.deepcopy(grid), pickle.loads(pickle.dumps(grid)):
        assert all(map(torch.equal, other.sampling(*some), grid.sampling(*some)))
