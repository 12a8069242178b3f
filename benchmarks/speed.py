"""Times tinyenc beside tiny-cuda-nn on a GPU, or beside Dr.Jit on the CPU."""

import argparse
import json
from pathlib import Path

import torch

import cpu
import gpu
from workloads import WORKLOADS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    default_device = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "cuda"], default=default_device)
    parser.add_argument("--threads", type=int, help="on the CPU; by default all")
    parser.add_argument("--path", help="on the CPU: avx512, avx2 or baseline")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - WORKLOADS.keys():
        parser.error(f"expected any of {', '.join(WORKLOADS)}, got {', '.join(sorted(unknown))}")

    if arguments.device == "cuda":
        rows = gpu.run([WORKLOADS[name] for name in arguments.workloads or WORKLOADS])
    else:
        workloads = [WORKLOADS[name] for name in arguments.workloads or cpu.RECORDED_MS]
        rows = cpu.run(workloads, arguments.threads, arguments.path)
    if arguments.json:
        arguments.json.write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")


if __name__ == "__main__":
    main()
