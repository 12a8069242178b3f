import os

import pytest
import torch

# JAX reads these when it starts. It would otherwise take most of a GPU away from PyTorch's tests.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")


@pytest.fixture(autouse=True)
def one_thread():
    """Between thousands of small operators, PyTorch's other threads would only spin."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def pytest_runtest_setup(item):
    if item.get_closest_marker("exhaustive") and os.environ.get("TINYENC_EXHAUSTIVE") != "1":
        pytest.skip("spends its time in other people's compilers; TINYENC_EXHAUSTIVE=1 runs it")
