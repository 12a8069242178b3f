"""Times the sphere tracer of examples/cuda beside the same march as a loop of module calls."""

import argparse
import runpy
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import tinyenc.torch as tcnn
from gpu import time_us

EXAMPLE = Path(__file__).parents[1] / "examples/cuda/sphere_trace.py"
WIDTH, HEIGHT = 1920, 1080


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", nargs="?", type=Path, help="by default the example's field")
    checkpoint = parser.parse_args().checkpoint
    example = SimpleNamespace(**runpy.run_path(str(EXAMPLE)))
    with tempfile.TemporaryDirectory() as folder:
        if checkpoint is None:
            example.train(checkpoint := Path(folder, "rings.safetensors"), example.TRAINING_STEPS)
        tracer, module = example.Tracer(checkpoint, Path(folder)), tcnn.load(checkpoint)

    rays = example.camera_rays(WIDTH, HEIGHT)
    ways = {
        "one kernel, warp-wide": partial(tracer, rays, True),
        "one kernel, per thread": partial(tracer, rays, False),
    }
    # Dropping the rays that have stopped saves work, but waits for the GPU.
    for steps in (1, 4, 8):
        loop = partial(example.trace_with_module, module, rays, steps)
        ways[f"module calls, {steps} between checks"] = loop
    expected = example.trace_with_module(module, rays)
    print(f"{WIDTH} x {HEIGHT} pixels: time, mean difference of 255, pixels that differ by over 8")
    for name, draw in ways.items():
        mean, share = example.differences(draw(), expected)
        print(f"  {name:<32} {time_us(draw) / 1000:7.2f} ms  {mean:.3f}  {share:.3%}", flush=True)


if __name__ == "__main__":
    main()
