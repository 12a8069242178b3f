"""Times whole models through the PyTorch module: on a GPU beside tiny-cuda-nn, and on the CPU
beside our own encoding followed by `torch.nn.Linear` layers.
"""

import argparse
import json
from pathlib import Path

import torch

import models_cpu
import models_gpu
from workloads import FIELDS, OTHER_FIELDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = FIELDS | OTHER_FIELDS
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(known))
    default_device = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "cuda"], default=default_device)
    parser.add_argument("--others", action="store_true", help="a wider range of shapes")
    parser.add_argument("--kernels", action="store_true", help="on a GPU: each kernel's time")
    parser.add_argument("--threads", type=int, help="on the CPU; by default all")
    parser.add_argument("--path", help="on the CPU: avx512, avx2 or baseline")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - known.keys():
        parser.error(f"expected any of {', '.join(known)}, got {', '.join(sorted(unknown))}")

    names = arguments.workloads or (OTHER_FIELDS if arguments.others else FIELDS)
    fields = [known[name] for name in names]
    if arguments.device == "cuda":
        rows = models_gpu.run(fields, arguments.kernels)
    else:
        rows = models_cpu.run(fields, arguments.threads, arguments.path)
    if arguments.json:
        arguments.json.write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")


if __name__ == "__main__":
    main()
