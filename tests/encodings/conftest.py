import pytest
import torch

from backends import backend, one_torch_thread
from cases import Case
from samples import SAMPLES

__all__ = ["backend", "one_torch_thread"]


@pytest.fixture(params=SAMPLES)
def case(request):
    """Each member of the family in turn."""
    return Case(*SAMPLES[request.param])


@pytest.fixture(params=[torch.float32, torch.float64], ids=["float32", "float64"])
def dtype(request):
    """Each type that a call computes in."""
    return request.param
