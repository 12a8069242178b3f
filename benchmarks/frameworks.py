"""Times `ngp`, as an encoding and as a whole model, on both routes in PyTorch and in JAX.

On a GPU, PyTorch's native time is that of a CUDA graph. JAX's calls are under `jit`.
"""

import argparse
import functools
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import torch

import tinyenc
import tinyenc.jax
import tinyenc.torch
from gpu import N_ROUNDS, Step, captured, make_step
from workloads import FIELDS, WORKLOADS

ROUND_SECONDS = 0.02


def time_us(step: Step, wait: Callable[[Any], object]) -> float:
    """The median of rounds of calls back to back, by the host's clock."""

    def seconds_per_call(n_calls: int) -> float:
        start = time.perf_counter()
        for _ in range(n_calls):
            result = step()
        wait(result)
        return (time.perf_counter() - start) / n_calls

    seconds_per_call(1)
    n_calls = max(1, round(ROUND_SECONDS / seconds_per_call(1)))
    return 1e6 * statistics.median(seconds_per_call(n_calls) for _ in range(N_ROUNDS))


def torch_us(kind: str, module: Any, points: torch.Tensor, portable: bool) -> float:
    module.portable = portable
    make = functools.partial(make_step, kind, module, points)
    if not points.is_cuda:
        return time_us(make(), lambda _: None)
    step = make() if portable else captured(make)
    return time_us(step, lambda _: torch.cuda.synchronize())


def jax_step(kind: str, module: Any, points: torch.Tensor, portable: bool) -> Step:
    dtype = str(module.dtype).removeprefix("torch.")
    apply = functools.partial(tinyenc.jax.apply, module._model, dtype=dtype, portable=portable)

    def train(x: jax.Array, params: jax.Array, dy: jax.Array) -> Any:
        y, pull_back = jax.vjp(functools.partial(apply, x), params)
        return y, pull_back(dy)

    arrays = [points.cpu().numpy(), module.params.detach().cpu().numpy()]
    if kind == "train":
        arrays.append((torch.randn(len(points), module.n_output_dims) / 64).numpy().astype(dtype))
    arrays = jax.device_put(arrays, jax.devices(points.device.type)[0])
    compiled = jax.jit(train if kind == "train" else apply).lower(*arrays).compile()
    return functools.partial(compiled, *arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default_device = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "cuda"], default=default_device)
    parser.add_argument("--points", type=int, help="at most this many; by default 2^18")
    arguments = parser.parse_args()
    device = arguments.device
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

    encoding, field = WORKLOADS["ngp"], FIELDS["ngp"]
    modules = {
        "encoding": tinyenc.torch.Encoding(encoding.n_input_dims, encoding.config, device=device),
        "model": field.build(tinyenc.torch, device=device),
    }
    points = field.sample(device)[: arguments.points]
    rows = [(name, kind) for name in modules for kind in ("infer", "train")]
    with ThreadPoolExecutor() as compilers:
        jax_steps = {
            (name, kind, portable): compilers.submit(
                jax_step, kind, modules[name], points, portable
            )
            for name, kind in rows
            for portable in (False, True)
        }

    print(f"{jax.devices(device)[0].device_kind}, {len(points)} points; microseconds")
    print(f"PyTorch {torch.__version__}, JAX {jax.__version__}")
    print(f"{'':14} {'PyTorch':>9} {'JAX':>9} {'ratio':>6} | portable {'PyTorch':>9} {'JAX':>9}")
    for name, kind in rows:
        (in_torch, in_jax), (portable_torch, portable_jax) = (
            (
                torch_us(kind, modules[name], points, portable),
                time_us(jax_steps[name, kind, portable].result(), jax.block_until_ready),
            )
            for portable in (False, True)
        )
        print(
            f"{name:8} {kind:5} {in_torch:9.0f} {in_jax:9.0f} {in_jax / in_torch:6.2f} | "
            f"{'':8} {portable_torch:9.0f} {portable_jax:9.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
