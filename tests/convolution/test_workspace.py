"""The contract of the scratch memory."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import tinyenc.torch as tcnn
from convolution.calls import assert_close, on, random_call, results
from tinyenc.torch._convolution import kernels

SHAPE = [4, 4, 4, 32, 32]
ROW_BYTES = 4 * 64 * 32


@pytest.mark.parametrize(
    ("n_points", "sizes"), [(0, (63, 63)), (5, (383, 383)), (100, (1983, 6079))]
)
def test_sizes(n_points, sizes):
    filters, points = torch.empty(1, 3, 1, 5, 7), torch.empty(n_points, 3)
    assert tcnn.continuous_conv_workspace_size(filters, points) == sizes


@pytest.mark.parametrize("start", [0, 1, 7, 63])
def test_the_minimum_serves_at_any_address_and_nothing_around_it_is_touched(start, device):
    call, dy = random_call(0, False, shape=SHAPE)
    call = on(device, call)
    end = start + tcnn.continuous_conv_workspace_size(**call)[0]
    memory = torch.full((end + 99,), 255, dtype=torch.uint8, device=device)
    found = results(False, call | {"workspace": memory[start:end]}, dy)
    assert_close(found, results(False, call, dy))
    assert (memory[:start] == 255).all() and (memory[end:] == 255).all()
    assert (memory != 255).any()


def test_storage_that_is_itself_unaligned():
    call, dy = random_call(0, False, shape=SHAPE)
    memory = bytearray(tcnn.continuous_conv_workspace_size(**call)[0] + 1)
    workspace = torch.frombuffer(memory, dtype=torch.uint8, offset=1)
    assert_close(results(False, call | {"workspace": workspace}, dy), results(False, call, dy))


def test_a_workspace_of_any_type_counts_in_bytes():
    call, dy = random_call(0, False, shape=SHAPE)
    workspace = torch.empty(32, ROW_BYTES // 4)
    assert_close(results(False, call | {"workspace": workspace}, dy), results(False, call, dy))


@pytest.mark.parametrize("size", [0, 32 * ROW_BYTES - 1])
def test_a_short_workspace_is_refused_with_both_sizes(size, device):
    call = on(device, random_call(0, False, shape=SHAPE)[0])
    minimum, maximum = tcnn.continuous_conv_workspace_size(**call)
    with pytest.raises(ValueError, match=rf"workspace: .* {minimum} .* {maximum} .* got {size}$"):
        tcnn.continuous_conv(**call, workspace=torch.empty(size, dtype=torch.uint8, device=device))


class Allocations(TorchDispatchMode):
    """The size of each piece of memory that PyTorch's operators hand out."""

    def __init__(self):
        super().__init__()
        self.sizes = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        is_view = "view" in operator.name() or any(r.alias_info for r in operator._schema.returns)
        if isinstance(result, torch.Tensor) and not is_view:
            self.sizes.append(result.untyped_storage().nbytes())
        return result


@pytest.mark.parametrize("transposed", [False, True])
def test_all_that_is_allocated_fits_the_budget(transposed):
    n_points, budget = 4000, 2
    points, splits = torch.rand(n_points, 3), torch.arange(n_points + 1)
    graph = (points, points, torch.ones(1, 1), None, splits[:-1].int(), splits, *[None] * 5)
    options = (transposed, "identity", "linear", False, False, False, budget, None)
    filters, features = torch.rand(SHAPE), torch.rand(n_points, 32)
    with Allocations() as forward:
        y = kernels.convolve(filters, features, *graph, *options)
    assert sum(forward.sizes) - y.nbytes == pytest.approx(budget << 20, abs=2 * n_points)
    with Allocations() as backward:
        gradients = kernels.backward(filters, features, y, *graph, *options, (True, True))
    regrouping = 64 * n_points
    assert sum(backward.sizes) - sum(g.nbytes for g in gradients) <= (budget << 20) + regrouping
