"""Times workloads on the CPU, on 2^18 uniform points in float32, beside Dr.Jit."""

import dataclasses
import importlib.util
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import tinyenc
import tinyenc.torch
from workloads import Workload

CALLS_PER_ROUND = 3
N_POINTS = 2**18
# Milliseconds on two 2 GHz AVX-512 cores. Hosts differ twofold, so these only give a scale.
RECORDED_MS = {
    "ngp": {"forward": 175, "train": 1127},
    "permuto-5d": {"forward": 311, "train": 1682},
}

Steps = dict[str, Callable[[], object]]


def time_ms(steps: Steps, n_rounds: int = 3) -> dict[str, float]:
    """Medians. The steps take turns, so that a busy host slows them alike."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(n_rounds):
        for name, step in steps.items():
            step()  # While the last step's threads may still spin.
            for _ in range(CALLS_PER_ROUND):
                start = time.perf_counter()
                step()
                times[name].append((time.perf_counter() - start) * 1000)
    return {name: statistics.median(calls) for name, calls in times.items()}


def our_steps(workload: Workload, n_threads: int) -> Steps:
    x = workload.sample("cpu")
    encoding = tinyenc.create(workload.n_input_dims, workload.config)
    params = encoding.init_params()
    module = tinyenc.torch.Encoding(workload.n_input_dims, workload.config, device="cpu")
    dy = torch.randn(len(x), module.n_output_dims)

    def train() -> None:
        torch.set_num_threads(n_threads)
        module.zero_grad()
        module(x).backward(dy)

    return {
        "forward": lambda: encoding.forward(x.numpy(), params, n_threads=n_threads),
        "train": train,
    }


def drjit_steps(workload: Workload, n_threads: int) -> Steps:
    import drjit as dr
    from drjit.llvm.ad import ArrayXf, Float

    dr.set_thread_count(n_threads)
    config = workload.config
    kind = dr.nn.PermutoEncoding if config["otype"] == "Permuto" else dr.nn.HashGridEncoding
    encoding = kind(
        Float,
        workload.n_input_dims,
        n_levels=config["n_levels"],
        n_features_per_level=config["n_features_per_level"],
        hashmap_size=2 ** config["log2_hashmap_size"],
        base_resolution=int(config.get("base_resolution") or config["base_scale"]),
        per_level_scale=config["per_level_scale"],
    )
    x = ArrayXf(np.ascontiguousarray(workload.sample("cpu").numpy().T))
    dy = ArrayXf(
        torch.randn(config["n_levels"] * config["n_features_per_level"], workload.n_points).numpy()
    )
    dr.enable_grad(encoding.params)

    def forward() -> None:
        with dr.suspend_grad():
            dr.eval(encoding(x))
        dr.sync_thread()

    def train() -> None:
        dr.clear_grad(encoding.params)
        y = encoding(x)
        dr.set_grad(y, dy)
        dr.enqueue(dr.ADMode.Backward, y)
        dr.traverse(dr.ADMode.Backward)
        dr.eval(y, dr.grad(encoding.params))
        dr.sync_thread()

    return {"forward": forward, "train": train}


def measure(workload: Workload, n_threads: int) -> list[dict[str, Any]]:
    workload = dataclasses.replace(workload, n_points=N_POINTS, points="uniform")
    variants = {"ms": our_steps(workload, n_threads), "one_thread_ms": our_steps(workload, 1)}
    has_peer = importlib.util.find_spec("drjit") and "n_levels" in workload.config
    if has_peer:
        variants["baseline_ms"] = drjit_steps(workload, n_threads)
    rows = [
        {
            "workload": workload.name,
            "step": step,
            "baseline": "measured" if has_peer else "recorded",
            "baseline_ms": RECORDED_MS.get(workload.name, {}).get(step, float("nan")),
            **time_ms({name: steps[step] for name, steps in variants.items()}),
        }
        for step in ("forward", "train")
    ]
    # Apart, since freeing its large arrays slows whatever allocates next.
    tenfold = our_steps(dataclasses.replace(workload, n_points=10 * N_POINTS), n_threads)
    return [row | time_ms({"tenfold_ms": tenfold[row["step"]]}, n_rounds=1) for row in rows]


def run(workloads: list[Workload], n_threads: int | None, path: str | None) -> list[dict[str, Any]]:
    if path:
        tinyenc._core.set_cpu_path(path)
    cpu = tinyenc._core.cpu_info()
    n_threads = n_threads or cpu["n_threads"]
    print(f"{cpu['path']}, {n_threads} threads of {os.cpu_count()}; milliseconds")
    print(f"{'workload':12} {'step':8} {'ours':>7} {'Dr.Jit':>7}  speed-up")
    rows = []
    for workload in workloads:
        for row in measure(workload, n_threads):
            rows.append(row)
            print(
                f"{row['workload']:12} {row['step']:8} {row['ms']:7.1f} {row['baseline_ms']:7.1f}  "
                f"{row['baseline_ms'] / row['ms']:5.2f}x {row['baseline']}; "
                f"{row['one_thread_ms'] / row['ms']:.2f}x one thread; "
                f"ten times the points in {row['tenfold_ms'] / row['ms']:.1f}x the time",
                flush=True,
            )
    return rows
