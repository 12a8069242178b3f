"""Time and memory of saving and loading a 1 GB table, and the memory of `tinyenc encode`.

Each measurement runs in a process of its own, so that its peak memory is its own. The best
time counts, since a virtual machine's fresh pages can make one write take several times another.
Linux only.
"""

import argparse
import multiprocessing
import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import safetensors.numpy

import tinyenc
from tinyenc.cli import main as run_command

GIGABYTE_TABLE = {"otype": "Permuto", "n_levels": 16, "log2_hashmap_size": 23}
SMALL_GRID = {"otype": "HashGrid", "n_levels": 2}


def peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def save_with_safetensors(path: Path, _: tinyenc.Encoding, params: np.ndarray) -> None:
    safetensors.numpy.save_file({"params": params}, path)
    with path.open("rb") as file:
        os.fsync(file.fileno())


SAVERS = {"safetensors": save_with_safetensors, "tinyenc": tinyenc.save}
LOADERS = {"safetensors": safetensors.numpy.load_file, "tinyenc": tinyenc.load}


def measure(library: str, operation: str, path: Path) -> tuple[float, int]:
    """The seconds and the added peak memory of one call, after a small one has done the imports."""
    small = tinyenc.create(3, SMALL_GRID)
    SAVERS[library](path.with_name("small"), small, small.init_params())
    LOADERS[library](path.with_name("small"))
    function, arguments = LOADERS[library], ()
    if operation == "save":
        encoding = tinyenc.create(3, GIGABYTE_TABLE)
        params = np.random.default_rng(0).random(encoding.n_params, np.float32)
        function, arguments = SAVERS[library], (encoding, params)
        path.unlink(missing_ok=True)
    before, start = peak_bytes(), time.perf_counter()
    _kept = function(path, *arguments)
    return time.perf_counter() - start, peak_bytes() - before


def measure_encode(*paths: Path) -> tuple[float, int]:
    start = time.perf_counter()
    if run_command(["encode", *map(str, paths)]):
        raise RuntimeError("tinyenc encode failed")
    return time.perf_counter() - start, peak_bytes()


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def compare_with_safetensors(folder: Path, repeats: int) -> None:
    print(f"A 1 GiB table; best of {repeats}, loading from the page cache")
    for operation in ("save", "load"):
        runs = {library: [] for library in SAVERS}
        for _ in range(repeats):
            for library, results in runs.items():
                results.append(in_new_process(measure, library, operation, folder / library))
        best = {}
        for library, results in runs.items():
            times, memories = zip(*results, strict=True)
            best[library] = min(times)
            print(
                f"  {operation} {library:<12}{min(times):6.2f} s (worst {max(times):5.2f})"
                f"{max(memories) / 2**20:+7.0f} MiB"
            )
        print(f"  {operation} ratio       {best['tinyenc'] / best['safetensors']:6.2f}")


def encode_more_and_more(folder: Path) -> None:
    print("tinyenc encode, 3 inputs to 4 outputs; peak memory of the process")
    checkpoint, points, output = folder / "grid", folder / "points.npy", folder / "out.npy"
    encoding = tinyenc.create(3, SMALL_GRID)
    tinyenc.save(checkpoint, encoding, encoding.init_params())
    for millions in (10, 100):
        array = np.lib.format.open_memmap(points, "w+", np.float32, (millions * 10**6, 3))
        array.reshape(millions, -1)[:] = np.random.default_rng(0).random(3 * 10**6, np.float32)
        array.flush()
        seconds, memory = in_new_process(measure_encode, checkpoint, points, output)
        print(f"  {millions:>3} million points {seconds:6.1f} s {memory / 2**20:6.0f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="where to write 5 GB of temporary files")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        compare_with_safetensors(Path(name), options.repeats)
        encode_more_and_more(Path(name))
