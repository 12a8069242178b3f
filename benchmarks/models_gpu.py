"""Times whole models on a GPU, eagerly and as CUDA graphs, beside tiny-cuda-nn."""

import contextlib
import importlib
import math
import statistics
from collections.abc import Iterator
from typing import Any

import torch

import tinyenc.torch
from gpu import EmptyModule, Step, has_peer, make_step, replay_us, scratch_bytes, time_us
from workloads import RECORDED, Field


def field_step(kind: str, field: Field, module: Any, points: torch.Tensor) -> Step:
    leaf = points.detach().requires_grad_(field.input_gradient or kind == "eikonal")
    with torch.no_grad():
        dy = torch.randn_like(module(points)) / 64
    first_output = torch.zeros_like(dy)
    first_output[:, 0] = 1

    def infer() -> object:
        with torch.no_grad():
            return module(points)

    def train() -> None:
        module.params.grad = leaf.grad = None
        # A view costs no kernel, and makes the input an operation's result, as in a real model.
        module(leaf.view_as(leaf) if field.input_gradient else leaf).backward(dy)

    def eikonal_gradient(y: torch.Tensor, normal: torch.Tensor) -> object:
        loss = (normal.norm(dim=1) - 1).square().mean() + y.float().square().mean()
        return torch.autograd.grad(loss, module.params)

    def eikonal() -> object:
        y = module(leaf)
        return eikonal_gradient(y, *torch.autograd.grad(y, leaf, first_output, create_graph=True))

    def one_call() -> object:
        return eikonal_gradient(*module.value_and_gradient(points))

    return {"infer": infer, "train": train, "eikonal": eikonal, "one-call": one_call}[kind]


def peer_us(kind: str, field: Field, points: torch.Tensor) -> float | None:
    """tiny-cuda-nn's time in this run, the better of its JIT on and off."""
    if kind not in ("infer", "train") or not has_peer():
        return None
    times = []
    for jit_fusion in (False, True) if field.network["n_neurons"] <= 128 else (False,):
        with contextlib.suppress(RuntimeError):  # Its JIT lacks some shapes.
            module = field.build(importlib.import_module("tinycudann"))
            module.jit_fusion = jit_fusion
            times.append(time_us(field_step(kind, field, module, points)))
    return min(times, default=None)


def kernel_times(step: Step, n_calls: int = 5) -> dict[str, float]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(n_calls):
            step()
        torch.cuda.synchronize()
    return {each.key: each.device_time_total / n_calls for each in profile.key_averages()}


def describe_kernels(step: Step) -> str:
    times = kernel_times(step).items()
    return ", ".join(f"{key.removeprefix('tinyenc_')[:28]} {us:.0f}" for key, us in times if us > 2)


def measure(field: Field) -> Iterator[tuple[dict[str, Any], Step]]:
    points, module = field.sample("cuda"), field.build(tinyenc.torch)
    for kind in ("eikonal", "one-call") if field.eikonal else ("infer", "train"):
        step, peer = field_step(kind, field, module, points), peer_us(kind, field, points)
        recorded = field.baseline_us.get("eikonal" if field.eikonal else kind, math.nan)
        row = {
            "workload": field.name,
            "step": kind,
            "us": time_us(step),
            "graph_us": replay_us(lambda kind=kind: field_step(kind, field, module, points)),
            "recorded_us": recorded,
            "measured_us": peer or math.nan,
        }
        if kind == "train":
            row["bytes_per_point"] = scratch_bytes(step, module) / len(points)
        yield row, step


def run(fields: list[Field], shows_kernels: bool) -> list[dict[str, Any]]:
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; microseconds")
    empty = time_us(make_step("train", EmptyModule(), torch.rand(8192, 3, device="cuda")))
    print(f"An empty autograd function takes {empty:.0f}. Recorded: {RECORDED}.")
    print(f"{'workload':14} {'step':8} {'ours':>6} {'graph':>6} {'recorded':>14} {'this run':>14}")
    rows, steps = [], []
    for field in fields:
        for row, step in measure(field):
            rows.append(row | {"empty_function_us": empty})
            steps += [step] * shows_kernels
            peers = (f"{row[key]:7.0f} {row[key] / row['us']:5.2f}x" for key in list(row)[4:6])
            memory = f"  {row['bytes_per_point']:.0f} B/point" if "bytes_per_point" in row else ""
            times = f"{row['us']:6.0f} {row['graph_us']:6.0f}"
            print(f"{field.name:14} {row['step']:8} {times}", *peers, memory, flush=True)
    for kind in ("infer", "train"):
        own = [row for row in rows if row["step"] == kind and row["workload"] != "small"]
        for key in ("recorded_us", "measured_us"):
            if ratios := [row[key] / row["us"] for row in own if not math.isnan(row[key])]:
                mean = statistics.geometric_mean(ratios)
                print(f"geometric mean of {len(ratios)}, {kind}, {key[:-3]}: {mean:.2f}x")
    # The profiler slows every later launch, so it comes last.
    for row, step in zip(rows, steps, strict=False):
        print(f"{row['workload']} {row['step']}: {describe_kernels(step)}")
    return rows
