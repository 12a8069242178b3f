"""Times one step of the trainer on a GPU, beside tiny-cuda-nn's C++ trainer.

python benchmarks/step.py [--kernels] [WORKLOAD ...]
"""

import argparse
import functools
import statistics

import torch

import tinyenc.torch as tcnn
from gpu import Step, replay_us, time_us
from models_gpu import describe_kernels
from workloads import FIELDS, RECORDED

TRAINING = {
    "loss": {"otype": "L2"},
    "optimizer": {"otype": "Adam", "learning_rate": 1e-3, "beta2": 0.99, "epsilon": 1e-15},
}


def make_step(name: str) -> tuple[tcnn.Trainer, Step]:
    field = FIELDS[name]
    config = {"encoding": field.encoding, "network": field.network, **TRAINING}
    trainer = tcnn.Trainer(field.n_input_dims, field.n_output_dims, config, device="cuda")
    x = field.sample("cuda")
    target = torch.rand(field.n_points, field.n_output_dims, device="cuda")
    return trainer, functools.partial(trainer.step, x, target)


def main() -> None:
    names = [name for name, field in FIELDS.items() if "step" in field.baseline_us]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(names))
    parser.add_argument("--kernels", action="store_true", help="also time each kernel")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(names):
        parser.error(f"unknown workloads: {', '.join(unknown)}")
    chosen, ratios = arguments.names or names, []

    print(f"Microseconds on {torch.cuda.get_device_name()}. The baseline is {RECORDED}.")
    print(f"{'workload':<10} {'step':>7} {'graph':>7} {'baseline':>9} {'ratio':>6}")
    for name in chosen:
        trainer, step = make_step(name)
        eager, replayed = time_us(step), replay_us(lambda step=step: step)
        if trainer.n_skipped_steps:
            raise SystemExit(f"{name}: skipped steps would make the time meaningless")
        baseline = FIELDS[name].baseline_us["step"]
        ratios.append(baseline / eager)
        print(f"{name:<10} {eager:7.0f} {replayed:7.0f} {baseline:9.0f} {ratios[-1]:6.2f}")
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")
    # The profiler slows down every later launch, so it comes last.
    for name in chosen if arguments.kernels else ():
        _, step = make_step(name)
        time_us(step)
        print(f"{name}: {describe_kernels(step)}")


if __name__ == "__main__":
    main()
