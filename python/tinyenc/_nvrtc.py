"""Where Python's packages put NVRTC. The core chooses among the copies that it finds there."""

import os
import sys
from pathlib import Path

# The wheels for CUDA 13, those for 12 and 11, and PyTorch for Windows, which has its own copy.
_IN_PACKAGES = (
    "nvidia/cu13/lib",
    "nvidia/cu13/bin/x86_64",
    "nvidia/cuda_nvrtc/lib",
    "nvidia/cuda_nvrtc/bin",
    "torch/lib",
)
_IN_CONDA = ("lib", "bin", "Library/bin", "Library/bin/x64")


def folders() -> list[str]:
    """The environment's own packages come first, so that PyTorch and tinyenc load one copy."""
    prefixes = filter(None, [sys.prefix, sys.base_prefix, os.environ.get("CONDA_PREFIX")])
    return [
        *(str(Path(entry, folder)) for entry in sys.path for folder in _IN_PACKAGES),
        *(str(Path(prefix, folder)) for prefix in prefixes for folder in _IN_CONDA),
    ]
