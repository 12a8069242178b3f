"""`tinyenc info`."""

from __future__ import annotations

import argparse
import json
import platform
from importlib import metadata

from tinyenc import _core, _devices
from tinyenc.cli._common import format_bytes, print_facts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=["text", "json"], default="text")


def run(arguments: argparse.Namespace) -> int:
    versions = {"tinyenc": _core.__version__, "python": platform.python_version()}
    versions |= {name: _version_of(name) for name in ("numpy", "torch")}
    devices = _devices.devices()
    if arguments.format == "json":
        print(json.dumps({"versions": versions, **devices}, indent=2))
        return 0

    cpu, cuda = devices["cpu"], devices["cuda"]
    print("versions")
    print_facts({**versions, "platform": platform.platform()})
    print("CPU")
    path = f"{cpu['path']} (of {', '.join(cpu['paths'])})"
    print_facts({"path": path, "threads": cpu["n_threads"]})
    print("CUDA")
    print_facts(
        {
            "status": f"cannot be used: {cuda['problem']}" if cuda["problem"] else "ready",
            "driver": cuda["driver_version"] or "not found",
            "NVRTC": cuda["nvrtc_version"] or "not found",
            "kernel cache": cuda["cache_directory"] or "none",
        }
    )
    for i, gpu in enumerate(cuda["gpus"]):
        print(f"GPU {i}: {gpu['name']}")
        free, total = format_bytes(gpu["free_memory"]), format_bytes(gpu["total_memory"])
        print_facts(
            {
                "compute capability": "{}.{}".format(*divmod(gpu["compute_capability"], 10)),
                "memory": f"{free} free of {total}",
                "shared memory": f"{format_bytes(gpu['shared_memory'])} a block",
            }
        )
    return 0


def _version_of(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"
