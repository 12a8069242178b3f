import os
from importlib import metadata

import pytest

from tinyenc import _core


@pytest.fixture
def nvrtc():
    if not _core.cuda_info()["nvrtc_version"]:
        assert os.environ.get("CI") != "true", "CI must have NVRTC"
        pytest.skip("needs NVRTC")


@pytest.fixture
def nvrtc_12(monkeypatch):
    """Compiles with the wheel of NVRTC 12, which may lie beside a newer one."""
    try:
        wheel = metadata.distribution("nvidia-cuda-nvrtc-cu12")
    except metadata.PackageNotFoundError:
        assert os.environ.get("CI") != "true", "CI must have NVRTC 12"
        pytest.skip("needs the wheel of NVRTC 12")
    folder = wheel.locate_file("nvidia/cuda_nvrtc/" + ("bin" if os.name == "nt" else "lib"))
    monkeypatch.setenv("TINYENC_NVRTC", str(folder))
