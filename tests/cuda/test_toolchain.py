"""A driver, an NVRTC and a GPU that do not go together give a message that says what to install."""

import subprocess
import sys

import numpy as np
import pytest

import tinyenc
from tinyenc import _core

CUDA_12 = [50, 70, 75, 80, 86, 89, 90]
CUDA_13 = [75, 80, 86, 89, 90, 100, 120]


@pytest.mark.parametrize(
    ("gpu", "driver", "nvrtc", "supported", "expected"),
    [
        (90, 13000, 13000, CUDA_13, "sm_90"),
        (86, 13000, 13020, CUDA_13, "sm_86"),
        (70, 13000, 12010, CUDA_12, "sm_70"),
        (120, 13000, 12010, CUDA_12, "compute_90"),
    ],
)
def test_the_target_is_the_gpu_or_the_nearest_below(gpu, driver, nvrtc, supported, expected):
    assert _core.choose_target(gpu, driver, nvrtc, supported) == expected


@pytest.mark.parametrize(
    ("gpu", "driver", "nvrtc", "supported", "message"),
    [
        (90, 12040, 13000, CUDA_13, r"NVRTC 13\.0 .* CUDA 12\.4.* nvidia-cuda-nvrtc-cu12"),
        (70, 13000, 13000, CUDA_13, r"no longer compiles .*sm_70.* nvidia-cuda-nvrtc-cu12"),
        (80, 11080, 12010, CUDA_12, r"CUDA 11\.8 at most: install driver 525"),
        (80, 12040, 11080, CUDA_12, r"NVRTC 11\.8 is too old: pip install"),
        (61, 12040, 12010, CUDA_12, r"sm_61, and tinyenc needs sm_70"),
    ],
)
def test_a_mismatch_names_its_remedy(gpu, driver, nvrtc, supported, message):
    with pytest.raises(_core.CudaError, match=message):
        _core.choose_target(gpu, driver, nvrtc, supported)


def test_a_call_with_no_driver_says_to_install_one():
    if _core.cuda_info()["driver_version"]:
        pytest.skip("needs a machine with no driver")
    x = np.zeros((1, 1), np.float32)
    view = (x.ctypes.data, _core.FLOAT32, 1, 1, 1, 1)
    call = (0, 0, None, False, 0, _core.FLOAT32, 1)
    native = tinyenc.create(1, {"otype": "Identity"})._native
    with pytest.raises(RuntimeError, match=r"no NVIDIA driver was found.*install one"):
        native.forward(view, (0, _core.FLOAT32, 0), view, None, call, None)


def test_a_missing_nvrtc_says_what_to_install():
    program = (
        "import sys; sys.modules['cuda'] = None\n"
        "from tinyenc import _core; _core.nvrtc_architectures()"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    if result.returncode == 0:
        pytest.skip("needs a machine whose loader finds no NVRTC")
    assert "was not found: pip install nvidia-cuda-nvrtc" in result.stderr
