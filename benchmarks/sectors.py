"""Counts, with Nsight Compute, the 32-byte sectors that one training step touches in L2."""

import csv
import subprocess
import sys
from collections import Counter

READS = "lts__t_sectors_srcunit_tex_op_read.sum"
ATOMICS = "lts__t_sectors_srcunit_tex_op_red.sum"
TIME = "gpu__time_duration.sum"
DRAM = "dram__bytes.sum"
FORWARD_KERNELS = ("gather", "order_by_point", "evaluate")


def step_through(names: list[str]) -> None:
    import torch

    import gpu
    import tinyenc.torch
    from workloads import WORKLOADS

    for name in names:
        module = gpu.build(tinyenc.torch, WORKLOADS[name], torch.float16)
        step = gpu.make_step("train", module, WORKLOADS[name].sample("cuda"))
        step()
        torch.cuda.profiler.start()
        step()
        torch.cuda.profiler.stop()


def profile(names: list[str]) -> None:
    command = ["ncu", "--csv", "--print-units=base", "--profile-from-start=off"]
    command += ["--clock-control=none", "--kernel-name=regex:tinyenc"]
    command += [f"--metrics={READS},{ATOMICS},{TIME},{DRAM}", sys.executable, __file__, "child"]
    output = subprocess.run([*command, *names], check=True, capture_output=True, text=True).stdout

    passes: list[Counter[str]] = []
    for row in csv.DictReader(line for line in output.splitlines() if line.startswith('"')):
        is_forward = any(entry in row["Kernel Name"] for entry in FORWARD_KERNELS)
        if is_forward != len(passes) % 2:
            passes.append(Counter())
        passes[-1][row["Metric Name"]] += int(float(row["Metric Value"].replace(",", "")))

    print(f"{'workload':12} {'pass':8} {'us':>6} {'M reads':>8} {'M atomics':>9} {'DRAM MB':>8}")
    labels = [(name, kind) for name in names for kind in ("forward", "backward")]
    for (name, kind), counts in zip(labels, passes, strict=True):
        print(
            f"{name:12} {kind:8} {counts[TIME] / 1e3:6.0f} {counts[READS] / 1e6:8.1f} "
            f"{counts[ATOMICS] / 1e6:9.1f} {counts[DRAM] / 1e6:8.0f}"
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["child"]:
        step_through(sys.argv[2:])
    else:
        profile(sys.argv[1:] or ["ngp"])
