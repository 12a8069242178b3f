"""Times sampling and rendering at the usual number of samples, and at ten times as many.

python benchmarks/volume_rendering.py [--device cpu]
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from torch.nn.functional import normalize

import tinyenc.torch.rays as rays
from gpu import replay_us

N_RAYS, STEP = 2**14, 3**0.5 / 1024


def hollow_ball(device: str) -> rays.OccGridEstimator:
    """About 2% of its 128³ cells are occupied, much as in a trained scene."""
    grid = rays.OccGridEstimator([0, 0, 0, 1, 1, 1]).to(device)
    grid.update_every_n_steps(0, lambda x: (((x - 0.5).norm(dim=1) - 0.3).abs() < 0.009).float())
    return grid


def cost(call: Callable[[], object], device: str) -> str:
    """The median microseconds on a CPU. On a GPU, those of a graph's replay, and the peak MB."""
    call()
    if device == "cpu":
        times = []
        for _ in range(5):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return f"{1e6 * statistics.median(times):10.0f} {'':>7}"
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    megabytes = (torch.cuda.max_memory_allocated() - before) / 1e6
    return f"{replay_us(lambda: call):10.0f} {megabytes:7.1f}"


def measure(name: str, device: str, n_rays: int, step: float, room: int = 1) -> None:
    torch.manual_seed(0)
    grid = hollow_ball(device)
    origins = 0.5 + 1.3 * normalize(torch.randn(n_rays, 3, device=device))
    directions = normalize(0.5 + 0.3 * torch.randn_like(origins) - origins)
    n_samples = len(grid.sampling(origins, directions, render_step_size=step)[0])

    def sample() -> tuple[torch.Tensor, ...]:
        return grid.sampling(origins, directions, render_step_size=step, capacity=room * n_samples)

    ray_indices, t_starts, t_ends, _ = sample()
    rgbs, sigmas = torch.rand(len(t_starts), 3, device=device), 20 * torch.rand_like(t_starts)

    def render() -> object:
        field = rgbs.detach().requires_grad_(), sigmas.detach().requires_grad_()
        colors = rays.rendering(t_starts, t_ends, ray_indices, n_rays, lambda *_: field)[0]
        return torch.autograd.grad(colors.square().sum(), field)

    print(f"{name:<20} {n_samples:>10,} {cost(sample, device)} {cost(render, device)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    device = parser.parse_args().device
    print("Rendering includes its backward pass.")
    print(f"{'':<20} {'samples':>10} {'sample, µs':>10} {'MB':>7} {'render, µs':>10} {'MB':>7}")
    measure("usual", device, N_RAYS, STEP)
    measure("10 times the rays", device, 10 * N_RAYS, STEP)
    measure("a tenth of the step", device, N_RAYS, STEP / 10)
    measure("nine tenths unused", device, N_RAYS, STEP, room=10)


if __name__ == "__main__":
    main()
