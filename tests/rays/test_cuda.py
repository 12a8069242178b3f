"""What only a GPU has, and that its kernels compile where there is none."""

import re

import pytest
import torch

import tinyenc.torch.rays as rays
from rays.scenes import COUNTS, indices_of, random_grid, random_rays, random_samples, render
from rays.test_pytorch_features import loss_of
from tinyenc import _core

PASSES = re.findall(
    r"^TINYENC_RAY_PASS\((\w+)", _core.embedded_files()["cuda/kernels/rays.cuh"], re.M
)


@pytest.mark.parametrize(
    ("architecture", "dtype"), [(75, _core.FLOAT64), (90, _core.FLOAT32), ("newest", _core.FLOAT32)]
)
def test_the_kernels_compile(architecture, dtype):
    if not _core.cuda_info()["nvrtc_version"]:
        pytest.skip("needs NVRTC")
    names = PASSES
    if architecture == "newest":
        architecture, names = max(_core.nvrtc_architectures()), ["march"]
    assert len(PASSES) == 11
    for name in names:
        assert _core.compile_ray_kernel(name, dtype, architecture).startswith(b"\x7fELF")


@pytest.fixture
def step():
    grid, (origins, directions) = random_grid("cuda"), random_rays("cuda")
    weight = torch.randn(3, 4, device="cuda", requires_grad=True)

    def run():
        loss = loss_of(grid, origins, directions, weight, 1000)
        return loss.detach(), *torch.autograd.grad(loss, weight)

    run.grid, run.origins = grid, origins
    run()
    return run


@pytest.mark.cuda
def test_nothing_waits_with_a_capacity(step):
    torch.cuda.set_sync_debug_mode("error")
    try:
        for number in 0, 256:
            step.grid.update_every_n_steps(number, lambda x: x[:, 0])
        step()
        ray_indices, t_starts, *_ = step.grid.sampling(step.origins, step.origins, capacity=100)
        rays.render_weight_from_alpha(t_starts, rays.pack_info(ray_indices, 60))
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.cuda
def test_a_graph_follows_new_rays_and_a_captured_update(step):
    graph, update = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = step()
    with torch.cuda.graph(update):
        step.grid.update_every_n_steps(256, lambda x: x[:, 0])
    losses = set()
    for change in lambda: None, lambda: step.origins.mul_(0.9), update.replay:
        change()
        graph.replay()
        assert all(map(torch.equal, replayed, step()))
        losses.add(replayed[0].item())
    assert len(losses) == 3


@pytest.mark.cuda
@pytest.mark.parametrize("index", [2**40, -7, 0])
def test_bad_indices_in_a_replay_give_nan(index):
    inputs = [each.float().cuda() for each in random_samples(True)]
    ray_indices, graph = indices_of(COUNTS, "cuda"), torch.cuda.CUDAGraph()
    render(ray_indices, len(COUNTS), *inputs, True)
    with torch.cuda.graph(graph):
        results = render(ray_indices, len(COUNTS), *inputs, True)
    ray_indices[100] = index
    graph.replay()
    assert all(each.isnan().all() for each in results.values())
