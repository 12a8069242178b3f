import pytest
import torch

from backends import Backend
from cases import Case
from samples import SAMPLES
from tinyenc import _core

CPU_PATHS = _core.cpu_info()["paths"]


@pytest.fixture(autouse=True, scope="package")
def one_torch_thread():
    """The reference works on tiny tensors, where PyTorch's threads only get in the way."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(params=[*CPU_PATHS, pytest.param("cuda", marks=pytest.mark.cuda)])
def backend(request):
    before = _core.cpu_info()["path"]
    if request.param in CPU_PATHS:
        _core.set_cpu_path(request.param)
    yield Backend(request.param)
    _core.set_cpu_path(before)


@pytest.fixture(params=SAMPLES)
def case(request):
    """Each member of the family in turn."""
    return Case(*SAMPLES[request.param])


@pytest.fixture(params=[torch.float32, torch.float64], ids=["float32", "float64"])
def dtype(request):
    """Each type that a call computes in."""
    return request.param
