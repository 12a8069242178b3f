"""The PSNR that a sine network and planes with time reach, beside their forms in PyTorch."""

import argparse
import itertools
import math
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from workloads import read
from written import Written

Sample = Callable[[int], tuple[Tensor, Tensor]]
N_STEPS, BATCH = 500, 2**16


def photograph(path: str) -> Sample:
    pixels = torch.from_numpy(np.load(path)).cuda() / 255
    size = torch.tensor(pixels.shape[:2], device="cuda")

    def sample(count: int) -> tuple[Tensor, Tensor]:
        at = (torch.rand(count, 2, device="cuda") * size).long().minimum(size - 1)
        return 2 * (at + 0.5) / size - 1, pixels[at[:, 0], at[:, 1]]

    return sample


def moving_shape(count: int) -> tuple[Tensor, Tensor]:
    """The soft occupancy of a ring that circles and wobbles, with time as the last input."""
    x = torch.rand(count, 4, device="cuda")
    turn = 2 * math.pi * x[:, 3]
    a, b, c = (x[:, :3] - 0.5 - 0.12 * torch.stack([turn.cos(), turn.sin(), 0 * turn], 1)).T
    distance = torch.hypot(torch.hypot(a, b) - 0.22, c - 0.4 * a * turn.sin()) - 0.1
    return x, torch.sigmoid(-distance / 0.01)[:, None]


def psnr(module: torch.nn.Module, sample: Sample, learning_rate: float) -> float:
    optimizer = torch.optim.Adam(module.parameters(), learning_rate, eps=1e-15)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, N_STEPS)
    scaler = torch.amp.GradScaler("cuda")

    def error(count: int) -> Tensor:
        x, target = sample(count)
        return (module(x)[:, : target.shape[1]].float() - target).square().mean()

    for _ in range(N_STEPS):
        optimizer.zero_grad()
        scaler.scale(error(BATCH)).backward()
        scaler.step(optimizer)
        scaler.update()
        schedule.step()
    with torch.no_grad():
        return -10 * math.log10(error(2**20).item())


@torch.no_grad()
def start_as_a_sine_network(linears: torch.nn.ModuleList) -> None:
    for index, linear in enumerate(linears):
        reach = math.sqrt(6 / linear.in_features) / 30 if index else 1 / linear.in_features
        linear.weight.uniform_(-reach, reach)


@torch.no_grad()
def with_start_of(baseline: Any, ours: Any) -> Any:
    ours.load_layers(baseline.linears)
    levels = getattr(baseline.encoding, "levels", ())
    for index, plane in enumerate(itertools.chain(*zip(*levels, strict=True))):
        ours.level(index)[: plane[0, 0].numel()] = plane[0].flatten(1).T
    return ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", help="a .npy file of [height, width, 3] bytes")
    parser.add_argument("--runs", type=int, default=6)
    arguments = parser.parse_args()
    fields = read("written.json", Written)
    tasks = {"siren": (photograph(arguments.image), 5e-4), "hexplane": (moving_shape, 1e-2)}
    for name, task in tasks.items():
        results: dict[str, list[float]] = {"PyTorch": [], "same start": [], "own start": []}
        for seed in range(arguments.runs):
            torch.manual_seed(seed)
            ours, baseline = fields[name].ours(seed), fields[name].baseline()
            if name == "siren":
                start_as_a_sine_network(baseline.linears)
            modules = baseline, with_start_of(baseline, fields[name].ours()), ours
            for scores, module in zip(results.values(), modules, strict=True):
                torch.manual_seed(seed)
                scores.append(psnr(module, *task))
        for form, scores in results.items():
            each = ", ".join(f"{score:.2f}" for score in scores)
            print(f"{name:9} {form:10} {statistics.mean(scores):.2f} dB ({each})", flush=True)


if __name__ == "__main__":
    main()
