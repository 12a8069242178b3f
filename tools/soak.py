"""Mixes threads, forks, changing batch sizes, saves and interrupts: `python tools/soak.py 600`.

It fails on a wrong result, a file that does not load, a call that is slow to notice Ctrl-C, or
memory, threads or open files that keep growing. It needs Linux, and PyTorch.
"""

import argparse
import collections
import faulthandler
import multiprocessing
import os
import random
import signal
import statistics
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

import tinyenc
import tinyenc.torch as tcnn

GRID = {"otype": "HashGrid", "n_levels": 8, "log2_hashmap_size": 14, "per_level_scale": 1.5}
NETWORK = {"activation": "Softplus", "n_neurons": 32, "n_hidden_layers": 2}
ADAM = {"otype": "Adam", "learning_rate": 3e-3}
CONFIG = {
    "encoding": GRID,
    "network": NETWORK,
    "loss": {"otype": "L2"},
    "optimizer": {"otype": "EMA", "nested": ADAM},
}
# Allocators settle in the first half of a run. This is what each may add after that.
ALLOWED_GROWTH = {"host MiB": 32, "GPU MiB": 32, "threads": 2, "open files": 3}
STOP_SECONDS, HANG_SECONDS = 1, 300


def batch_size(largest: int) -> int:
    """As often tiny as large."""
    return int(largest ** random.random())


def distance(x: torch.Tensor) -> torch.Tensor:
    return (x - 0.5).norm(dim=1, keepdim=True) - 0.3


class Soak:
    """Each public method is one activity, which checks its own results."""

    def __init__(self, device: torch.device, folder: Path) -> None:
        self.device, self.folder = device, folder
        self.largest = 2**18 if device.type == "cuda" else 2**13
        self.trainer = tcnn.Trainer(3, 1, CONFIG, device=device)
        self.array_trainer = tinyenc.Trainer(3, 1, CONFIG, device=str(device))
        self.module = tcnn.NetworkWithInputEncoding(3, 1, GRID, NETWORK, device=device)
        self.optimizer = tcnn.Optimizer(self.module, ADAM)
        self.convolution = tcnn.ContinuousConv(3, 4, {"extent": 0.2}, device=device)
        self.victim = tinyenc.Trainer(3, 1, CONFIG)
        self.model, self.params = self.victim.model, self.victim.params
        self.x = np.random.default_rng(0).random((2**13, 3), np.float32)
        self.y = self.model.forward(self.x, self.params)
        self.stops: list[tuple[float, float]] = []  # By the clock, and in this process's CPU time.
        tinyenc.save(folder / "contested", self.model, self.params)

    def step_trainers(self) -> None:
        x = torch.rand(batch_size(self.largest), 3, device=self.device)
        assert self.trainer.step(x, distance(x)).isfinite()
        x = x[:4096].cpu()
        assert np.isfinite(float(self.array_trainer.step(x.numpy(), distance(x).numpy())))

    def step_module(self) -> None:
        self.module.max_level = random.choice([None, random.random()])
        x = torch.rand(batch_size(self.largest), 3, device=self.device)
        y, normals = self.module.value_and_gradient(x)
        loss = (y - distance(x)).square().mean() + (normals.norm(dim=1) - 1).square().mean() / 10
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        assert loss.isfinite()

    def convolve(self) -> None:
        x = torch.rand(batch_size(2048), 3, device=self.device)
        self.convolution.zero_grad()
        self.convolution(x, x).square().sum().backward()
        assert self.convolution.kernel.grad.isfinite().all()

    def evaluate(self) -> None:
        n_points = batch_size(len(self.x))
        y = self.model.forward(self.x[:n_points], self.params, n_threads=random.randint(1, 4))
        assert np.array_equal(y, self.y[:n_points])

    def save_and_load(self) -> None:
        """The trainer and the module are being stepped meanwhile, and a child writes too."""
        path = self.folder / "own"
        n_steps = self.trainer.n_steps
        self.trainer.save(path)
        resumed = tcnn.Trainer.load(path, device=self.device)
        assert resumed.n_steps >= n_steps and resumed.params.isfinite().all()
        for module in (self.module, self.convolution):
            module.save(path)
            assert all(each.isfinite().all() for each in tcnn.load(path, device="cpu").parameters())
        self._contest()

    def fork(self) -> None:
        """Every other child is killed while it saves."""
        is_killed = random.random() < 0.5
        child = multiprocessing.get_context("fork").Process(target=self._in_child, args=[is_killed])
        child.start()
        child.join()
        assert child.exitcode == (-signal.SIGALRM if is_killed else 0), child.exitcode
        child.close()
        assert np.array_equal(tinyenc.load_model(self.folder / "contested")[1], self.params)

    def interrupt(self) -> None:
        """Ctrl-C in a call that would take minutes. Only the main thread can do this."""
        endless = np.broadcast_to(self.x[0], (2**34, 3))
        many = torch.from_numpy(self.x).repeat(16, 1)
        everywhere = tcnn.ContinuousConvTranspose(1, 1, {"extent": 9}, device="cpu")
        call = random.choice(
            [
                lambda: self.model.backward(endless, self.params, endless[:, :1], wrt="params"),
                lambda: everywhere.find_neighbors(many),
                self._train_for_ever,
            ]
        )
        sent = []

        def press_ctrl_c() -> None:
            sent.extend([time.monotonic(), time.process_time()])
            os.kill(os.getpid(), signal.SIGINT)

        timer = threading.Timer(random.uniform(0.05, 0.4), press_ctrl_c)
        try:
            timer.start()
            call()
        except KeyboardInterrupt:
            if not sent:
                raise
            self.stops.append((time.monotonic() - sent[0], time.process_time() - sent[1]))
        else:
            raise AssertionError("the call ended before it was interrupted")
        timer.join()
        assert self.victim.n_skipped_steps == 0 and np.isfinite(self.victim.params).all()

    def _train_for_ever(self) -> None:
        while True:
            self.victim.step(self.x, self.x[:, :1])

    def _contest(self) -> None:
        tinyenc.save(self.folder / "contested", self.model, self.params)
        assert np.array_equal(tinyenc.load_model(self.folder / "contested")[1], self.params)

    def _in_child(self, is_killed: bool) -> None:
        self.evaluate()
        assert np.isfinite(tinyenc.Trainer(3, 1, CONFIG).step(self.x[:999], self.y[:999]))
        if self.device.type == "cpu":  # CUDA does not survive a fork.
            assert np.isfinite(self.array_trainer.step(self.x[:99], self.y[:99]))
        self._contest()
        if is_killed:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(0.001, 0.05))
        while is_killed:
            tinyenc.save(self.folder / "contested", self.model, self.params)


def resources(device: torch.device) -> dict[str, float]:
    n_pages = int(Path("/proc/self/statm").read_text().split()[1])
    used = {
        "host MiB": n_pages * os.sysconf("SC_PAGE_SIZE") / 2**20,
        "threads": len(list(Path("/proc/self/task").iterdir())),
        "open files": len(list(Path("/proc/self/fd").iterdir())),
    }
    if device.type == "cuda":
        # A trainer's memory is not PyTorch's, so this counts all of the GPU's, in any process.
        free, total = torch.cuda.mem_get_info(device)
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        used["GPU MiB"] = (total - free - cached) / 2**20
    return used


def run(soak: Soak, seconds: float) -> tuple[collections.Counter[str], list[dict[str, float]]]:
    """Gives how often each activity ran, and the resources in use after each round."""
    counts: collections.Counter[str] = collections.Counter()
    samples, is_over = [], threading.Event()

    def repeat(activity: Callable[[], None]) -> None:
        try:
            while not is_over.is_set():
                activity()
                counts[activity.__name__] += 1
        finally:
            is_over.set()

    threaded = soak.step_trainers, soak.step_module, soak.convolve, soak.evaluate
    threaded += (soak.save_and_load,)
    # A child that is forked during another thread's import would wait for that import for ever.
    for activity in threaded:
        activity()
    with ThreadPoolExecutor(len(threaded)) as pool:
        threads = [pool.submit(repeat, activity) for activity in threaded]
        end = time.monotonic() + seconds
        try:
            while len(samples) < 4 or (time.monotonic() < end and not is_over.is_set()):
                faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
                for activity in (soak.fork, soak.interrupt):
                    activity()
                    counts[activity.__name__] += 1
                samples.append(resources(soak.device))
        finally:
            is_over.set()
        for thread in threads:
            thread.result()
    faulthandler.cancel_dump_traceback_later()
    return counts, samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float, help="how long to run")
    parser.add_argument("--device", type=torch.device, default="cpu", help="cpu, cuda or cuda:N")
    arguments = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    warnings.filterwarnings("ignore", ".* is multi-threaded, use of fork")

    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(arguments.device, Path(folder))
        counts, samples = run(soak, arguments.seconds)
        soak.save_and_load()
        strays = {path.name for path in Path(folder).iterdir()} - {"own", "contested"}

    print(", ".join(f"{name} {count:,}" for name, count in sorted(counts.items())))
    by_clock, in_cpu_time = np.max(soak.stops, axis=0)
    print(f"{time.process_time():.0f} s of CPU time")
    print(f"slowest stop: {by_clock:.2f} s by the clock, {in_cpu_time:.2f} s of CPU time")
    faults = [f"files were left behind: {sorted(strays)}"] if strays else []
    # The clock overstates it on a busy machine, and CPU time on one with many cores.
    if max(map(min, soak.stops)) > STOP_SECONDS:
        faults.append("a call was slow to stop")
    for name in samples[0]:
        parts = np.array_split([sample[name] for sample in samples], 4)
        quarters = [statistics.median(part) for part in parts]
        print(f"{name}, median of each quarter:", *(f"{value:.0f}" for value in quarters))
        if quarters[3] - quarters[1] > ALLOWED_GROWTH[name]:
            faults.append(f"{name} grew")
    sys.exit("; ".join(faults) or None)


if __name__ == "__main__":
    main()
