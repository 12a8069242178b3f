"""Reports memory over 10,000 eikonal training steps whose batch size keeps changing.

python benchmarks/training_memory.py
"""

import random
import resource
import sys

import torch

import tinyenc.torch as tcnn

N_STEPS = 10_000
LARGEST_BATCH = 2048


def main() -> None:
    grid = {"otype": "HashGrid", "n_levels": 8, "log2_hashmap_size": 13, "per_level_scale": 1.5}
    mlp = {"activation": "Softplus", "n_neurons": 32, "n_hidden_layers": 1}
    model = tcnn.NetworkWithInputEncoding(3, 1, grid, mlp)
    optimizer = torch.optim.Adam(model.parameters())
    device, sizes = model.params.device, random.Random(0)

    print(f"on {device}\n step  peak host MiB  peak GPU MiB  Python blocks")
    for step in range(1, N_STEPS + 1):
        n_points = LARGEST_BATCH if step <= 10 else sizes.randint(1, LARGEST_BATCH)
        x = torch.rand(n_points, 3, device=device, requires_grad=True)
        y = model(x).float()
        (normals,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        optimizer.zero_grad()
        (y.square().mean() + (normals.norm(dim=1) - 1).square().mean()).backward()
        optimizer.step()
        if step % 1000 == 0:
            host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
            gpu = torch.cuda.max_memory_allocated() / 2**20
            print(f"{step:5}  {host:13.1f}  {gpu:12.1f}  {sys.getallocatedblocks():13}")


if __name__ == "__main__":
    main()
