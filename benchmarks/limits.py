"""Compares the times of `models.py --json` with an H100's limits: `limits.py RESULTS.json`."""

import json
import sys
from pathlib import Path

import tinyenc
from workloads import FIELDS, Field

# Each rate is for a microsecond. The tensor cores' is NVIDIA's figure, and the others are measured.
OPERATIONS = 989e6
BYTES = 3.0e6
SECTORS_IN_L2 = {"reads": 138e3, "atomics": 90e3}
SECTORS_IN_MEMORY = {"reads": 53e3, "atomics": 24e3}
# What `sectors.py` counts for each table.
SECTORS = {
    "ngp": {"reads": 18.9e6, "atomics": 18.8e6},
    "nerf-base": {"reads": 13.3e6, "atomics": 13.3e6},
    "proposal": {"reads": 10.7e6, "atomics": 10.8e6},
    "image": {"reads": 7.1e6, "atomics": 7.6e6},
    "big-table": {"reads": 25.9e6, "atomics": 26.0e6},
}


def limits_us(field: Field, trains: bool) -> dict[str, float]:
    """The time that each resource would take alone."""
    config = {"encoding": field.encoding, "network": field.network}
    model = tinyenc.create_model(field.n_input_dims, field.n_output_dims, config)
    n_table_params = model.encoding.n_params
    n_products = 3 if trains else 1
    operations = 2 * n_products * (model.n_params - n_table_params) * field.n_points
    n_input_passes = 1 + trains + (trains and field.input_gradient)
    point_bytes = 4 * field.n_input_dims * n_input_passes + 2 * field.n_output_dims * (1 + trains)
    limits = {
        "tensor cores": operations / OPERATIONS,
        "memory": point_bytes * field.n_points / BYTES,
    }
    if counts := SECTORS.get(field.name):
        rates = SECTORS_IN_MEMORY if field.name == "big-table" else SECTORS_IN_L2
        n_gathers = 1 + (trains and field.input_gradient)
        limits["sectors"] = n_gathers * counts["reads"] / rates["reads"]
        if trains:
            limits["sectors"] += counts["atomics"] / rates["atomics"] + 4 * n_table_params / BYTES
    return limits


def main(path: str) -> None:
    print(f"{'workload':10} {'step':6} {'bound by':13} {'limit':>6} {'graph':>6} {'over':>5}")
    for row in json.loads(Path(path).read_bytes()):
        name, kind, us = row["workload"], row["step"], row["graph_us"]
        if kind in ("infer", "train") and name != "small":
            limits = limits_us(FIELDS[name], kind == "train")
            bound = max(limits, key=limits.get)
            over = us / limits[bound]
            print(f"{name:10} {kind:6} {bound:13} {limits[bound]:6.0f} {us:6.0f} {over:5.1f}")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
