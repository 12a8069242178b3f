"""`tinyenc info`."""

from __future__ import annotations

import argparse
import json
import platform
from importlib import metadata
from typing import Any

from tinyenc import _core, _devices
from tinyenc.cli._common import format_bytes, print_facts
from tinyenc.config._diagnostics import printable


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
            "status": _status(cuda),
            "driver": cuda["driver_version"] or "not found",
            "NVRTC": _nvrtc(cuda),
            "kernel cache": cuda["cache_directory"] or "none",
        }
    )
    if not cuda["gpus"]:
        _print_problem(cuda)
    for i, gpu in enumerate(cuda["gpus"]):
        print(f"GPU {i}: {gpu['name']}")
        free, total = format_bytes(gpu["free_memory"]), format_bytes(gpu["total_memory"])
        print_facts(
            {
                "status": _status(gpu),
                "compute capability": "{}.{}".format(*divmod(gpu["compute_capability"], 10)),
                "memory": f"{free} free of {total}",
                "shared memory": f"{format_bytes(gpu['shared_memory'])} a block",
                "NVRTC": _nvrtc(gpu),
                "compiled for": gpu["target"] or "nothing",
            }
        )
        _print_problem(gpu)
    return 0


def _status(facts: dict[str, Any]) -> str:
    return "cannot be used" if facts["problem"] else "ready"


def _print_problem(facts: dict[str, Any]) -> None:
    for line in facts["problem"].splitlines():
        print(printable(f"  {line}"))


def _nvrtc(facts: dict[str, Any]) -> str:
    version = facts["nvrtc_version"]
    return f"{version} ({facts['nvrtc_path']})" if version else "none that suits"


def _version_of(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"
