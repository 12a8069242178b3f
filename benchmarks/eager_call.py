"""Times what an eager call costs the host: forward and backward of one point, on one thread."""

import time

import torch

import tinyenc.torch as tcnn
from gpu import EmptyModule, make_step

N_ROUNDS, N_CALLS = 1000, 10
GRID = {"otype": "HashGrid", "n_levels": 1, "log2_hashmap_size": 8}
NETWORK = {"n_neurons": 16, "n_hidden_layers": 1}


def main() -> None:
    torch.set_num_threads(1)
    modules = {
        "an empty autograd function": EmptyModule("cpu"),
        "an encoding of one level": tcnn.Encoding(3, GRID, device="cpu"),
        "that with a network": tcnn.NetworkWithInputEncoding(3, 1, GRID, NETWORK, device="cpu"),
    }
    steps = {name: make_step("train", each, torch.rand(1, 3)) for name, each in modules.items()}
    best = dict.fromkeys(steps, float("inf"))
    for _ in range(N_ROUNDS):  # They take turns, so that a busy machine slows them all alike.
        for name, step in steps.items():
            start = time.perf_counter()
            for _ in range(N_CALLS):
                step()
            best[name] = min(best[name], (time.perf_counter() - start) * 1e6 / N_CALLS)
    empty = next(iter(best.values()))
    for name, microseconds in best.items():
        print(f"{name:28} {microseconds:6.1f} µs {microseconds / empty:5.2f}x")


if __name__ == "__main__":
    main()
