"""Times the workloads on a GPU through the PyTorch module, beside tiny-cuda-nn."""

import contextlib
import importlib
import importlib.util
import math
import statistics
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import torch

import tinyenc.torch
from workloads import RECORDED, Workload

N_ROUNDS, N_CALLS = 7, 10
DTYPES = {"float16": torch.float16, "float32": torch.float32}
STEPS = ("infer", "train", "eikonal")

Step = Callable[[], object]


def has_peer() -> bool:
    """Whether tiny-cuda-nn itself is installed, and not the shim that has its name."""
    if not importlib.util.find_spec("tinycudann"):
        return False
    return not issubclass(importlib.import_module("tinycudann").Encoding, tinyenc.torch.Module)


def time_us(step: Step) -> float:
    """The median of the rounds after one to warm up, each of calls back to back."""
    times = []
    for _ in range(1 + N_ROUNDS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(N_CALLS):
            step()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000 / N_CALLS)
    return statistics.median(times[1:])


def captured(make_step: Callable[[], Step]) -> Step:
    """The same step as a CUDA graph, which leaves the host out."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step = make_step()
        step()
        with torch.cuda.graph(graph, stream=stream):
            step()
    torch.cuda.synchronize()
    # The graph reads the step's tensors, so it must not outlive the step.
    return lambda _step=step: graph.replay()


def replay_us(make_step: Callable[[], Step]) -> float:
    return time_us(captured(make_step))


def make_step(kind: str, module: Any, points: torch.Tensor) -> Step:
    x = points.detach().requires_grad_(kind == "eikonal" or module.params.numel() == 0)
    with torch.no_grad():
        dy = torch.randn_like(module(x))

    def infer() -> object:
        with torch.no_grad():
            return module(x)

    def train() -> None:
        module.params.grad = x.grad = None
        module(x).backward(dy)

    def eikonal() -> object:
        (gradient,) = torch.autograd.grad(module(x), x, dy, create_graph=True)
        return torch.autograd.grad(gradient.square().sum(), module.params)

    return {"infer": infer, "train": train, "eikonal": eikonal}[kind]


def build(library: ModuleType, workload: Workload, dtype: torch.dtype) -> Any:
    return library.Encoding(workload.n_input_dims, workload.config, dtype=dtype)


class EmptyModule(torch.nn.Module):
    """What any custom autograd function costs on this host, with no kernel."""

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
            ctx.save_for_backward(x, params)
            return x.new_empty(len(x), 32)

        @staticmethod
        def backward(ctx: Any, dy: torch.Tensor) -> Any:
            x, params = ctx.saved_tensors
            if torch.is_grad_enabled():
                return EmptyModule.Gradient.apply(x, params), None
            return None, torch.empty_like(params)

    class Gradient(Function):
        @staticmethod
        def forward(ctx: Any, x: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
            ctx.save_for_backward(x, params)
            return torch.empty_like(x)

    def __init__(self, device: str = "cuda") -> None:
        super().__init__()
        self.params = torch.nn.Parameter(torch.empty(1024, device=device))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.Function.apply(x, self.params)


def peer_us(workload: Workload, dtype: str, kind: str, points: torch.Tensor) -> float | None:
    """tiny-cuda-nn's time in this run, the better of its JIT on and off, if it has the encoding."""
    if not has_peer():
        return None
    times = []
    for jit_fusion in (False, True):
        with contextlib.suppress(RuntimeError):  # It lacks some encodings, and its JIT some shapes.
            module = build(importlib.import_module("tinycudann"), workload, DTYPES[dtype])
            module.jit_fusion = jit_fusion
            times.append(time_us(make_step(kind, module, points)))
    return min(times, default=None)


def scratch_bytes(step: Step, module: Any) -> int:
    """The peak of a training step, beyond its output and gradients."""
    step()
    gradient_bytes = module.params.numel() * 4
    module.params.grad = None
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    step()
    return torch.cuda.max_memory_allocated() - before - gradient_bytes


def measure(workload: Workload) -> Iterator[dict[str, Any]]:
    points = workload.sample("cuda")
    baselines = workload.baseline_us or {kind: dict.fromkeys(DTYPES, math.nan) for kind in STEPS}
    for dtype in baselines["infer"]:
        module = build(tinyenc.torch, workload, DTYPES[dtype])
        for kind, recorded in baselines.items():
            peer = peer_us(workload, dtype, kind, points)
            row = {
                "workload": workload.name,
                "dtype": dtype,
                "step": kind,
                "us": time_us(make_step(kind, module, points)),
                "graph_us": replay_us(lambda k=kind, m=module: make_step(k, m, points)),
                "baseline_us": peer or recorded[dtype],
                "baseline": "measured" if peer else "recorded" if workload.baseline_us else "none",
            }
            if workload.name == "ngp-small":
                row["empty_function_us"] = time_us(make_step(kind, EmptyModule(), points))
            if workload.name == "ngp" and kind == "train":
                step = make_step(kind, module, points)
                output_bytes = len(points) * module.n_output_dims * DTYPES[dtype].itemsize
                row["scratch_bytes_per_point"] = (scratch_bytes(step, module) - output_bytes) / len(
                    points
                )
                torch.use_deterministic_algorithms(True)
                torch.utils.deterministic.fill_uninitialized_memory = False
                row["deterministic_us"] = time_us(step)
                torch.use_deterministic_algorithms(False)
            yield row


def run(workloads: list[Workload]) -> list[dict[str, Any]]:
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; microseconds")
    print(f"A recorded baseline is {RECORDED}.")
    print(f"{'workload':12} {'output':8} {'step':8} {'ours':>7} {'graph':>7} {'tcnn':>7}  speed-up")
    rows = []
    for workload in workloads:
        for row in measure(workload):
            rows.append(row)
            notes = "".join(f", {key} {row[key]:.1f}" for key in list(row)[7:])
            print(
                f"{row['workload']:12} {row['dtype']:8} {row['step']:8} {row['us']:7.0f} "
                f"{row['graph_us']:7.0f} {row['baseline_us']:7.0f}  "
                f"{row['baseline_us'] / row['us']:5.2f}x {row['baseline']}{notes}",
                flush=True,
            )
    in_mean = {w.name for w in workloads if "eikonal" in w.baseline_us} - {"ngp-small"}
    for dtype in DTYPES if in_mean else ():
        for kind in STEPS:
            mean = statistics.geometric_mean(
                row["baseline_us"] / row["us"]
                for row in rows
                if row["workload"] in in_mean and (row["dtype"], row["step"]) == (dtype, kind)
            )
            print(f"geometric mean of {len(in_mean)} tables, {dtype} {kind}: {mean:.2f}x")
    return rows
