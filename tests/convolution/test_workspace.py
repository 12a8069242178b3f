"""The contract of the scratch memory."""

import itertools

import pytest
import torch

import tinyenc.torch as tcnn
from convolution.calls import assert_close, on, random_call, results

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


def start_of(event):
    return event.start_ns() if hasattr(event, "start_ns") else event.start_us()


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


def scratch_bytes(run):
    """The peak of PyTorch's memory on the CPU, less what `run` returns."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        _kept = run()
    events = sorted(profile.kineto_results.events(), key=start_of)
    held = list(itertools.accumulate(e.nbytes() for e in events if e.name() == "[memory]"))
    return max(held) - held[-1]


def many_points(n_points):
    torch.manual_seed(0)
    points, splits = torch.rand(n_points, 3), torch.arange(n_points + 1)
    return {
        "filters": torch.randn(SHAPE),
        "inp_features": torch.randn(n_points, 32),
        "inp_positions": points,
        "out_positions": points.roll(1, 0),
        "extents": 2,
        "neighbors_index": splits[:-1],
        "neighbors_row_splits": splits,
    }


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("budget", [2, 16])
def test_the_budget_holds_all_scratch(budget, transposed):
    call = many_points(3000) | {"max_temp_mem_MB": budget}
    peak = scratch_bytes(lambda: results(transposed, call, call["inp_features"]))
    assert 32 * ROW_BYTES < peak <= budget << 20


def test_a_workspace_takes_the_place_of_the_budget():
    call = many_points(3000) | {"workspace": torch.empty(1 << 22)}
    assert scratch_bytes(lambda: tcnn.continuous_conv(**call)) < 1 << 14


@pytest.mark.parametrize("leaves", [["filters"], ["filters", "inp_features"]])
def test_large_chunks_give_what_small_ones_do(leaves, device):
    call = on(device, many_points(5000))
    dy = torch.ones((), device=device).expand(5000, 32)
    expected = results(False, call | {"max_temp_mem_MB": 0}, dy, leaves)
    with torch.autocast(device, torch.bfloat16):
        assert_close(results(False, call, dy, leaves), expected)
