"""Times each kernel's first use on a GPU, with an empty disk cache and then with a full one."""

import os
import subprocess
import sys
import tempfile
import time

ENCODINGS = ("ngp", "permuto-5d", "permuto-16d", "sh", "frequency")
MODELS = ("nerf-base", "nerf-head", "image", "oneblob", "nrc", "wide", "deep-128")


def time_first_calls() -> None:
    import torch

    import tinyenc.torch
    from workloads import FIELDS, OTHER_FIELDS, WORKLOADS

    def timed(step):
        torch.cuda.synchronize()
        start = time.perf_counter()
        result = step()
        torch.cuda.synchronize()
        print(f" {time.perf_counter() - start:6.3f}", end="")
        return result

    def report(name, module, x):
        print(f"  {name:12}", end="")
        y = timed(lambda: module(x))
        dy = torch.ones_like(y)
        timed(lambda: y.backward(dy))
        print()

    # PyTorch's own start-up is not ours to count.
    warm_up = torch.ones(2, device="cuda", requires_grad=True)
    (warm_up * warm_up).backward(torch.ones_like(warm_up))
    for workload in map(WORKLOADS.get, ENCODINGS):
        module = tinyenc.torch.Encoding(workload.n_input_dims, workload.config)
        x = workload.sample("cuda").requires_grad_(module.params.numel() == 0)
        report(workload.name, module, x)
    for field in map((FIELDS | OTHER_FIELDS).get, MODELS):
        x = field.sample("cuda").requires_grad_(field.input_gradient)
        report(field.name, field.build(tinyenc.torch), x)


if __name__ == "__main__":
    if sys.argv[1:] == ["child"]:
        time_first_calls()
    else:
        with tempfile.TemporaryDirectory() as cache:
            for state in ("empty", "full"):
                print(f"{state} cache: seconds for the first forward and backward", flush=True)
                # NVRTC has a cache of its own, which would hide the compilation.
                environment = {**os.environ, "TINYENC_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
                subprocess.run([sys.executable, __file__, "child"], env=environment, check=True)
