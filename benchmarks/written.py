"""Times fields on a GPU that tiny-cuda-nn cannot state, beside the PyTorch that projects write."""

import argparse
import statistics
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

import in_pytorch
import tinyenc.torch
from gpu import DTYPES, EmptyModule, Step, make_step, replay_us, time_us
from models_gpu import describe_kernels
from workloads import Field, read

KINDS = "infer", "train"


@dataclass(frozen=True, kw_only=True)
class Written(Field):
    dtype: str

    def ours(self, seed: int = 1337) -> torch.nn.Module:
        return self.build(tinyenc.torch, seed=seed, dtype=DTYPES[self.dtype])

    def baseline(self) -> torch.nn.Module:
        sizes = self.n_input_dims, self.n_output_dims
        return in_pytorch.Field(*sizes, self.encoding, self.network, DTYPES[self.dtype]).cuda()


def step_of(kind: str, module: torch.nn.Module, x: torch.Tensor) -> Step:
    with torch.no_grad():
        dy = torch.randn_like(module(x)) / 64
    parameters = list(module.parameters())

    def train() -> None:
        for each in parameters:
            each.grad = None
        module(x).backward(dy)

    return train if kind == "train" else torch.no_grad()(lambda: module(x))


def training_mib(module: torch.nn.Module, x: torch.Tensor) -> float:
    """The peak of a training step, beyond the parameters and their gradient."""
    step = step_of("train", module, x)
    step()
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    step()
    return (torch.cuda.max_memory_allocated() - before) / 2**20


def main() -> None:
    known: dict[str, Any] = read("written.json", Written)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(known))
    parser.add_argument("--kernels", action="store_true", help="also each kernel's time")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - known.keys():
        parser.error(f"expected any of {', '.join(known)}, got {', '.join(sorted(unknown))}")

    empty = time_us(make_step("train", EmptyModule(), torch.rand(8192, 3, device="cuda")))
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; microseconds")
    print(f"An empty autograd function takes {empty:.0f}.")
    print(f"{'workload':12} {'step':6} {'ours':>6} {'graph':>6} {'PyTorch':>8}")
    ratios: dict[str, list[float]] = {kind: [] for kind in KINDS}
    steps = {}
    for name in arguments.workloads or known:
        x, ours, baseline = known[name].sample("cuda"), known[name].ours(), known[name].baseline()
        for kind in KINDS:
            step = steps[name, kind] = step_of(kind, ours, x)
            own, peer = time_us(step), time_us(step_of(kind, baseline, x))
            graph = replay_us(partial(step_of, kind, ours, x))
            ratios[kind].append(peer / own)
            print(f"{name:12} {kind:6} {own:6.0f} {graph:6.0f} {peer:8.0f} {peer / own:5.2f}x")
        own, peer = training_mib(ours, x), training_mib(baseline, x)
        print(f"{name:12} {'MiB':6} {own:6.0f} {'':6} {peer:8.0f}", flush=True)
    for kind in KINDS:
        print(f"geometric mean, {kind}: {statistics.geometric_mean(ratios[kind]):.2f}x")
    # The profiler slows every later launch, so it comes last.
    for (name, kind), step in steps.items() if arguments.kernels else ():
        print(f"{name} {kind}: {describe_kernels(step)}")


if __name__ == "__main__":
    main()
