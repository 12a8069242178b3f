"""Measures CPU time and memory at a usual size and at ten times it, on one thread. It needs Linux.

python benchmarks/scaling.py [WORD ...]   # the words pick rows
"""

import multiprocessing
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

import tinyenc
import tinyenc.torch as tcnn

GRID = {"otype": "HashGrid", "n_levels": 16, "log2_hashmap_size": 19, "per_level_scale": 1.4}
SMALL_GRID = GRID | {"n_levels": 4, "log2_hashmap_size": 12}
NETWORK = {"n_neurons": 64, "n_hidden_layers": 2}
N_RUNS = 3

# Each case takes its size, sets itself up, and gives the work to measure.
Work = Callable[[], object]


def points(n_points: int) -> np.ndarray:
    return np.random.default_rng(0).random((n_points, 3), np.float32)


def trainer_of(encoding: dict, network: dict = NETWORK) -> tinyenc.Trainer:
    config = {"encoding": encoding, "network": network, "loss": {}, "optimizer": {}}
    return tinyenc.Trainer(3, 3, config, n_threads=1)


def training_points(n_points: int) -> Work:
    trainer, x = trainer_of(GRID), points(n_points)
    return lambda: trainer.step(x, x)


def eikonal_points(n_points: int) -> Work:
    network = NETWORK | {"activation": "Softplus"}
    module = tcnn.NetworkWithInputEncoding(3, 1, GRID, network, device="cpu")
    x = torch.from_numpy(points(n_points))
    return lambda: sum(each.square().mean() for each in module.value_and_gradient(x)).backward()


def layers(n_layers: int) -> Work:
    trainer, x = trainer_of(SMALL_GRID, NETWORK | {"n_hidden_layers": n_layers}), points(2**15)
    return lambda: trainer.step(x, x)


def steps(n_steps: int) -> Work:
    trainer, x = trainer_of(SMALL_GRID), points(128)
    return lambda: sum(trainer.step(x, x) for _ in range(n_steps))


def product_parts(n_parts: int) -> Work:
    part = {"otype": "Identity", "scale": 0.01, "offset": 1}
    part |= {"n_dims_to_encode": 3, "dims_to_encode_begin": 0}
    config = {"otype": "Composite", "reduction": "Product", "nested": [part] * n_parts}
    product, x = tinyenc.create(3, config), points(2**15)
    return lambda: product.double_backward(x, None, x, x, n_threads=1)


def cloud(n_points: int, shape: tuple[float, ...] = (1, 1, 1)) -> tuple[torch.Tensor, list[float]]:
    """Points, and extents of this shape whose ball holds about 32 of them."""
    diameter = (32 * 6 / np.pi / n_points / np.prod(shape)) ** (1 / 3)
    return torch.from_numpy(points(n_points)), [float(diameter * side) for side in shape]


def search_points(n_points: int) -> Work:
    module, (x, extents) = tcnn.ContinuousConv(1, 1, device="cpu"), cloud(n_points, (1, 1, 20))
    return lambda: module.find_neighbors(x, x, extents)


def convolution_points(n_points: int) -> Work:
    module, (x, extents) = tcnn.ContinuousConv(3, 8, device="cpu"), cloud(n_points)
    edges = module.find_neighbors(x, x, extents)
    return lambda: module(x, x, x, extents, **edges).sum().backward()


def table_of(n_mib: int) -> dict:
    """Each level takes 4 MiB."""
    return GRID | {"n_levels": n_mib // 4, "base_resolution": 128, "per_level_scale": 1.01}


def model_file(n_mib: int) -> Work:
    model = tinyenc.create_model(3, 1, {"encoding": table_of(n_mib), "network": NETWORK})
    params = model.init_params()
    return lambda: (tinyenc.save("file", model, params), tinyenc.load_model("file"))


def trainer_file(n_mib: int) -> Work:
    """Adam keeps three values beside each parameter."""
    trainer = trainer_of(table_of(n_mib // 4))
    return lambda: (trainer.save("file"), tinyenc.Trainer.load("file"))


def plain_file(n_mib: int) -> Work:
    """What the operating system alone takes to write and read as many bytes."""
    values = np.ones(n_mib << 20, np.uint8)

    def write_and_read() -> object:
        with Path("new").open("wb") as file:
            file.write(values)
            os.fsync(file.fileno())
        return np.fromfile(Path("new").replace("file"), np.uint8)

    return write_and_read


CASES = {
    "points of a trainer's step": (training_points, 2**18),
    "points of an eikonal step in PyTorch": (eikonal_points, 2**16),
    "hidden layers of a trainer's step": (layers, 6),
    "steps of a trainer": (steps, 1000),
    "parts of a Product's double backward": (product_parts, 100),
    "points of a search, with extents 1:1:20": (search_points, 50_000),
    "points of a convolution and its gradient": (convolution_points, 50_000),
    "MiB of a model's file, saved and loaded": (model_file, 48),
    "MiB of a trainer's file, saved and loaded": (trainer_file, 48),
    "MiB of plain bytes, written and read": (plain_file, 48),
}


def status_mib(name: str) -> float:
    return int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 2**10


def measure(case: Callable[[int], Work], size: int) -> tuple[float, float]:
    """The least CPU time of the work, and the peak memory of the whole case."""
    before = status_mib("VmRSS")
    work, seconds = case(size), []
    for _ in range(N_RUNS):
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    return min(seconds), status_mib("VmHWM") - before


def main() -> None:
    torch.set_num_threads(1)
    print(
        "| what grows | size | CPU seconds | ratio | peak MiB | ratio |", "|---" * 6 + "|", sep="\n"
    )
    for name, (case, size) in CASES.items():
        if not all(word in name for word in sys.argv[1:]):
            continue
        results = []
        for scaled in (size, 10 * size):  # A process for each, since a peak never falls.
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
                results.append(process.submit(measure, case, scaled).result())
        (seconds, mib), (more_seconds, more_mib) = results
        print(
            f"| {name} | {size:,} → {10 * size:,} | {seconds:.2f} → {more_seconds:.2f} "
            f"| {more_seconds / seconds:.1f} | {mib:,.0f} → {more_mib:,.0f} "
            f"| {more_mib / mib:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
