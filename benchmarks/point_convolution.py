"""Time and scratch memory of the continuous convolution and its transpose.

The cloud is uniform and in random order, with about 32 neighbours a point, a 4 x 4 x 4 filter and
32 channels in and out. The CPU is timed beside Open3D, and a GPU beside the same patch method in
vectorised PyTorch. Every baseline's results are checked against ours.
"""

import argparse
import functools
import importlib.util
import itertools
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor

SIZE, CHANNELS, NEIGHBORS, BUDGET_MB = 4, 32, 32, 64
NAMES = ("continuous_conv", "continuous_conv_transpose")
Call = dict[str, Any]
Timings = dict[tuple[str, str], tuple[float, float, list[Tensor]]]
"""For an operator and a pass: the wall time, the CPU time and the results."""


def make_calls(n_points: int, device: str, n_copies: int = 1) -> dict[str, Call]:
    """Each operator's arguments, in full as Open3D wants them."""
    points, extent, index, splits = make_cloud(n_points, device)
    starts = torch.arange(n_copies, device=device)[:, None]
    points = points.repeat(n_copies, 1)
    splits = torch.cat([splits[:1], (splits[1:] + starts * len(index)).flatten()])
    index = (index + (starts * n_points).int()).flatten()
    absent = torch.empty(0, device=device)
    both = {
        "filters": torch.randn(SIZE, SIZE, SIZE, CHANNELS, CHANNELS, device=device),
        "inp_features": torch.randn(len(points), CHANNELS, device=device),
        "inp_positions": points,
        "out_positions": points,
        "extents": torch.full((1, 1), extent, device=device),
        "offset": torch.zeros(3, device=device),
        "neighbors_index": index,
        "neighbors_row_splits": splits,
        "neighbors_importance": absent,
        "max_temp_mem_MB": BUDGET_MB,
    }
    by_input = {  # The edges are symmetric.
        "inp_neighbors_index": index,
        "inp_neighbors_row_splits": splits,
        "inp_neighbors_importance_sum": absent,
    }
    return {
        NAMES[0]: both | {"inp_importance": absent},
        NAMES[1]: both | by_input | {"out_importance": absent},
    }


@functools.cache
def make_cloud(n_points: int, device: str) -> tuple[Tensor, float, Tensor, Tensor]:
    from tinyenc.torch import ContinuousConv

    torch.manual_seed(0)
    points = torch.rand(n_points, 3).to(device)
    extent = 2 * (NEIGHBORS / n_points * 3 / (4 * math.pi)) ** (1 / 3)
    edges = ContinuousConv(1, 1, device=device).find_neighbors(points, points, extent)
    return points, extent, edges["neighbors_index"], edges["neighbors_row_splits"]


def patch_chunks(features: Tensor, call: Call, index: Tensor, splits: Tensor, sign: int) -> Any:
    """Yields rows and their patches, for the default options."""
    points, n_cells = call["out_positions"], SIZE**3
    step = (BUDGET_MB << 20) // (4 * n_cells * CHANNELS)
    firsts = [*range(0, len(points), step), len(points)]
    corners = torch.tensor(list(itertools.product((0, 1), repeat=3)), device=points.device)
    strides = torch.tensor([1, SIZE, SIZE**2], device=points.device)
    corner_cells, scale = (corners * strides).sum(1), sign * 2 / call["extents"]
    bounds = zip(firsts, splits[firsts].tolist(), strict=True)
    for (first, begin), (last, end) in itertools.pairwise(bounds):
        rows = torch.repeat_interleave(splits[first : last + 1].diff(), output_size=end - begin)
        sources = index[begin:end]
        v = (points[sources] - points[first:last][rows]) * scale
        u = v * (v.norm(dim=1) / v.abs().amax(1).clamp(min=1e-8))[:, None]
        t = (u * (SIZE / 2) + (SIZE - 1) / 2).clamp(0, SIZE - 1)
        cell = t.floor().clamp(max=SIZE - 2)
        past = (t - cell)[:, None]
        weights = torch.where(corners == 1, past, 1 - past).prod(2)
        targets = (rows * n_cells + (cell.long() * strides).sum(1))[:, None] + corner_cells
        terms = weights[:, :, None] * features[sources][:, None]
        patches = features.new_zeros((last - first) * n_cells, CHANNELS)
        patches.index_add_(0, targets.flatten(), terms.flatten(0, 1))
        yield slice(first, last), patches.view(last - first, -1)


class PatchMethod(torch.autograd.Function):
    """Like ours, it takes both gradients from one set of patches."""

    @staticmethod
    def forward(ctx: Any, filters: Tensor, features: Tensor, call: Call, sign: int) -> Tensor:
        ctx.arguments = filters, features, call, sign
        y, edges = (
            torch.empty_like(features),
            (call["neighbors_index"], call["neighbors_row_splits"]),
        )
        for rows, patches in patch_chunks(features, call, *edges, sign):
            torch.mm(patches, filters.flatten(0, 3), out=y[rows])
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        filters, features, call, sign = ctx.arguments
        inputs, order = call["neighbors_index"].sort(stable=True)
        index = torch.repeat_interleave(call["neighbors_row_splits"].diff())[order]
        splits = torch.searchsorted(inputs, torch.arange(len(dy) + 1, device=dy.device).int())
        matrix = filters.transpose(3, 4).flatten(0, 3)
        total, dfeatures = torch.zeros_like(matrix), torch.empty_like(features)
        for rows, patches in patch_chunks(dy, call, index, splits, -sign):
            torch.mm(patches, matrix, out=dfeatures[rows])
            total.addmm_(patches.T, features[rows])
        return total.view(filters.shape).transpose(3, 4), dfeatures, None, None


class Vectorised:
    @staticmethod
    def continuous_conv(**call: Any) -> Any:
        return PatchMethod.apply(call["filters"], call["inp_features"], call, 1)

    @staticmethod
    def continuous_conv_transpose(**call: Any) -> Any:
        return PatchMethod.apply(call["filters"], call["inp_features"], call, -1)


def forward(operator: Callable[..., Tensor], call: Call) -> list[Tensor]:
    return [operator(**call)]


def with_gradients(operator: Callable[..., Tensor], call: Call) -> list[Tensor]:
    leaves = {key: call[key].detach().requires_grad_() for key in ("filters", "inp_features")}
    y = operator(**call | leaves)
    return [y.detach(), *torch.autograd.grad(y, list(leaves.values()), call["inp_features"])]


def measure(library: Any, calls: dict[str, Call], n_runs: int) -> Timings:
    """The best of `n_runs`, after one to warm up."""
    timings = {}
    for (name, call), step in itertools.product(calls.items(), (forward, with_gradients)):
        walls, cpus = [], []
        for _ in range(n_runs + 1):
            wall, cpu = time.perf_counter(), time.process_time()
            results = step(getattr(library, name), call)
            if results[0].is_cuda:
                torch.cuda.synchronize()
            walls.append(time.perf_counter() - wall)
            cpus.append(time.process_time() - cpu)
        timings[name, step.__name__] = min(walls[1:]), min(cpus[1:]), results
    return timings


def measure_open3d(python: str, calls: dict[str, Call], n_runs: int) -> Timings:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "exchange.pt"
        torch.save(calls, file)
        command = [python, __file__, "--runs", str(n_runs), "--as-open3d", str(file)]
        subprocess.run(command, check=True)
        return torch.load(file)


def report(ours: Timings, baseline: Timings | None, baseline_name: str) -> None:
    for (name, step), (wall, cpu, results) in ours.items():
        line = f"{name:26}{step.replace('_', ' '):16}{wall * 1e3:8.1f} ms"
        if baseline:
            other_wall, other_cpu, others = baseline[name, step]
            pairs = zip(results, others, strict=True)
            error = max(float((a - b).abs().max() / b.abs().max()) for a, b in pairs)
            line += f"   {baseline_name}{other_wall * 1e3:8.1f} ms   {other_wall / wall:5.1f}x"
            line += f" ({other_cpu / cpu:.1f}x in CPU time)" * results[0].is_cpu
            line += f"   differs by {error:.0e}"
            if not error < 1e-4:
                raise SystemExit(f"{line}\nThe results disagree.")
        print(line)


def scratch_mib(run: Callable[[], Any], device: str) -> float:
    """The peak of what PyTorch has allocated, less what `run` returns. The core allocates none."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        _results = run()
        return (torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()) / 2**20
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        _results = run()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    held = list(itertools.accumulate(e.nbytes() for e in events if e.name() == "[memory]"))
    return (max(held) - held[-1]) / 2**20


def report_memory(library: Any, calls: dict[str, Call], device: str) -> None:
    from tinyenc.torch._convolution import functions, graph

    for name, call in calls.items():
        edges = functions.graph_of(call, call["filters"])
        regrouped = edges.reversed(transposed=name == NAMES[1], normalize=False)
        with mock.patch.object(graph.Graph, "reversed", return_value=regrouped):
            peaks = [
                scratch_mib(functools.partial(step, getattr(library, name), call), device)
                for step in (forward, with_gradients)
            ]
        print(f"{name:26}forward {peaks[0]:.2f} MiB, with gradients {peaks[1]:.2f} MiB")
    kept = (regrouped.neighbors_index.nbytes + regrouped.neighbors_row_splits.nbytes) / 2**20
    sorting = scratch_mib(lambda: edges.reversed(transposed=True, normalize=False), device)
    print(f"regrouped edges, for the features' gradient: {kept:.0f} MiB, and {sorting:.0f} to sort")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--points", type=int, help="by default 50,000, or 500,000 on a GPU")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--open3d-python", metavar="PYTHON", help="an interpreter that has Open3D")
    parser.add_argument("--as-open3d", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    device, n_runs, python = arguments.device, arguments.runs, arguments.open3d_python
    if file := arguments.as_open3d:
        from open3d.ml.torch import ops

        torch.save(measure(ops, torch.load(file), n_runs), file)
        return

    import tinyenc.torch as library

    n_points = arguments.points or (50_000 if device == "cpu" else 500_000)
    calls = make_calls(n_points, device)
    machine = (
        f"{torch.get_num_threads()} threads" if device == "cpu" else torch.cuda.get_device_name()
    )
    n_edges = len(calls[NAMES[0]]["neighbors_index"])
    print(f"{n_points:,} points, {n_edges / n_points:.1f} neighbours each, on {machine}")
    ours = measure(library, calls, n_runs)
    if device == "cuda":
        report(ours, measure(Vectorised, calls, n_runs), "PyTorch")
    elif python or importlib.util.find_spec("open3d"):
        report(ours, measure_open3d(python or sys.executable, calls, n_runs), "Open3D")
    else:
        report(ours, None, "")
        print("Open3D is not installed here; --open3d-python names an interpreter that has it.")

    print(f"\npeak scratch at {10 * n_points:,} points, with a budget of {BUDGET_MB} MiB")
    report_memory(library, make_calls(n_points, device, 10), device)


if __name__ == "__main__":
    main()
