import os

import pytest

from tinyenc import _core


@pytest.fixture
def nvrtc():
    if not _core.cuda_info()["nvrtc_version"]:
        assert os.environ.get("CI") != "true", "CI must have NVRTC"
        pytest.skip("needs NVRTC")
