"""Times `tinyenc.torch.Optimizer.step` beside PyTorch's fused Adam, on one CPU thread.

Four one-level modules have so few parameters that this mostly measures the work around the update.
The two take turns, and each gets its fastest round, so that other programs disturb neither.
"""

import time

import torch

import tinyenc.torch as tcnn

GRID = {"otype": "HashGrid", "n_levels": 1}
N_ROUNDS, N_STEPS = 50, 20


def four_modules() -> torch.nn.ModuleList:
    return torch.nn.ModuleList(tcnn.Encoding(3, GRID, device="cpu") for _ in range(4))


def seconds_per_step(
    modules: torch.nn.ModuleList, optimizer: torch.optim.Optimizer, n_points: int
) -> float:
    """Each step follows a backward pass, which makes new gradients and cools the caches."""
    x, total = torch.rand(n_points, 3), 0.0
    for _ in range(N_STEPS):
        optimizer.zero_grad()
        torch.stack([module(x).sum() for module in modules]).sum().backward()  # type: ignore[no-untyped-call]
        started = time.perf_counter()
        optimizer.step()
        total += time.perf_counter() - started
    return total / N_STEPS


def main() -> None:
    torch.set_num_threads(1)
    ours, theirs = four_modules(), four_modules()
    runs = {
        "tinyenc.torch.Optimizer": (ours, tcnn.Optimizer(ours, {"otype": "Adam"})),
        "torch.optim.Adam(fused=True)": (theirs, torch.optim.Adam(theirs.parameters(), fused=True)),
    }
    for n_points in 1, 1024:
        rounds = [
            [seconds_per_step(*run, n_points) for run in runs.values()] for _ in range(N_ROUNDS)
        ]
        best = [min(times) for times in zip(*rounds, strict=True)]
        shown = (f"{name} {seconds * 1e6:.0f} µs" for name, seconds in zip(runs, best, strict=True))
        print(f"a batch of {n_points}: {', '.join(shown)}, ratio {best[0] / best[1]:.2f}")


if __name__ == "__main__":
    main()
