"""Times whole models on the CPU, beside our encoding followed by `torch.nn.Linear` layers."""

import dataclasses
import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

import tinyenc.torch
from tinyenc import _core
from workloads import Field

MAX_POINTS = 1 << 18
N_ROUNDS = 5
ACTIVATIONS = {
    "None": torch.nn.Identity,
    "ReLU": torch.nn.ReLU,
    "Sigmoid": torch.nn.Sigmoid,
    "Softplus": lambda: torch.nn.Softplus(10),
}


def baseline_of(field: Field) -> torch.nn.Sequential:
    model, width = torch.nn.Sequential(), field.n_input_dims
    if field.encoding:
        model.append(tinyenc.torch.Encoding(width, field.encoding, device="cpu"))
        width = model[0].n_output_dims
    hidden = [field.network["n_neurons"]] * field.network["n_hidden_layers"]
    for sizes in itertools.pairwise([width, *hidden, field.n_output_dims]):
        model.append(torch.nn.Linear(*sizes, bias=False))
        model.append(ACTIVATIONS[field.network["activation"]]())
    model[-1] = ACTIVATIONS[field.network["output_activation"]]()
    return model


def step_of(kind: str, field: Field, module: torch.nn.Module) -> Callable[[], None]:
    x = field.sample("cpu").requires_grad_(field.input_gradient)
    dy = torch.randn(len(x), field.n_output_dims)

    def infer() -> None:
        with torch.no_grad():
            module(x)

    def train() -> None:
        module.zero_grad()
        x.grad = None
        module(x).backward(dy)

    return infer if kind == "infer" else train


def times_ms(*steps: Callable[[], object]) -> list[float]:
    """The steps take turns, so that a machine whose speed drifts treats them alike."""

    def once(step: Callable[[], object]) -> float:
        start = time.perf_counter()
        step()
        return 1000 * (time.perf_counter() - start)

    rounds = [[once(step) for step in steps] for _ in range(1 + N_ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def with_threads(count: int, step: Callable[[], None]) -> Callable[[], None]:
    return lambda: (torch.set_num_threads(count), step())[1]


def product_rate() -> float:
    """GFLOP/s of a large float32 product in PyTorch."""
    a = torch.rand(2048, 2048)
    return 2 * len(a) ** 3 / times_ms(lambda: a @ a)[0] / 1e6


def run(fields: list[Field], n_threads: int | None, path: str | None) -> list[dict[str, Any]]:
    n_threads = n_threads or _core.cpu_info()["n_threads"]
    torch.set_num_threads(n_threads)
    if path:
        _core.set_cpu_path(path)
    rate = product_rate()
    print(f"{_core.cpu_info()['path']}, {n_threads} threads, torch.mm at {rate:.0f} GFLOP/s; ms")
    print("workload     step     ours  Linear  speed-up  of mm  threads  tenfold")
    rows = []
    for field in (each for each in fields if not each.eikonal):
        field = dataclasses.replace(field, n_points=min(field.n_points, MAX_POINTS))
        tenth = dataclasses.replace(field, n_points=field.n_points // 640 * 64)
        module, baseline = field.build(tinyenc.torch, device="cpu"), baseline_of(field)
        n_weights = sum(each.weight.numel() for each in baseline if hasattr(each, "weight"))
        for kind, n_products in ("infer", 1), ("train", 3):
            step = step_of(kind, field, module)
            single, ours, linear, small = times_ms(
                with_threads(1, step),
                with_threads(n_threads, step),
                step_of(kind, field, baseline),
                step_of(kind, tenth, module),
            )
            row = {"workload": field.name, "step": kind, "ms": ours, "baseline_ms": linear}
            row["share"] = 2 * n_products * n_weights * field.n_points / ours / 1e6 / rate
            row["threads"] = single / ours
            row["tenfold"] = ours / small * 10 * tenth.n_points / field.n_points
            rows.append(row)
            print(
                f"{field.name:12} {kind:5} {ours:7.1f} {linear:7.1f} {linear / ours:8.2f}x "
                f"{row['share']:6.0%} {row['threads']:7.2f}x {row['tenfold']:7.1f}x",
                flush=True,
            )
    for kind in ("infer", "train"):
        ratios = [row["baseline_ms"] / row["ms"] for row in rows if row["step"] == kind]
        print(f"geometric mean, {kind}: {statistics.geometric_mean(ratios):.2f}x")
    return rows
