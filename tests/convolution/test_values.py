"""What the operators compute: against Open3D's recordings, a reference, and each other."""

import pytest
import torch

import tinyenc.torch as tcnn
import vectors
from convolution import reference
from convolution.calls import assert_close, on, operator, random_call, recorded, results
from tinyenc import _core

NAMES = vectors.names("continuous-conv")
both_operators = pytest.mark.parametrize("transposed", [False, True], ids=["conv", "transpose"])


def test_every_recording_is_there():
    assert len(NAMES) == 18


@pytest.mark.parametrize("name", NAMES)
def test_recordings(name, device):
    transposed, call, dy, expected = recorded(name)
    call = on(device, call)
    del call["max_temp_mem_MB"]
    smallest = tcnn.continuous_conv_workspace_size(**call)[0]
    workspace = torch.full((smallest,), 255, dtype=torch.uint8, device=device)
    for memory in ({}, {"max_temp_mem_MB": 0}, {"workspace": workspace}):
        assert_close(results(transposed, call | memory, dy), expected)
        assert_close(results(transposed, call | memory, dy, ["filters"]), expected[:2])
        assert_close(results(transposed, call | memory, dy, ["inp_features"]), expected[::2])


@pytest.mark.parametrize("name", NAMES)
def test_optional_arrays_may_be_left_out(name):
    transposed, call, dy, expected = recorded(name)
    absent = [key for key, v in call.items() if isinstance(v, torch.Tensor) and not v.numel()]
    call = {k: v for k, v in call.items() if k not in absent and not k.startswith("inp_neighbors")}
    assert_close(results(transposed, call, dy), expected)


@pytest.mark.parametrize("path", _core.cpu_info()["paths"])
def test_every_instruction_set(path):
    before = _core.cpu_info()["path"]
    _core.set_cpu_path(path)
    try:
        for name in NAMES:
            transposed, call, dy, expected = recorded(name)
            assert_close(results(transposed, call, dy), expected)
        call, dy = random_call(1, False, shape=[2, 3, 4, 95, 63])  # every width of a pass
        assert_close(results(False, call, dy), reference.evaluate(False, call, dy))
        call["inp_features"], dy = call["inp_features"].T.contiguous().T, dy[:, :1].expand(dy.shape)
        assert_close(results(False, call, dy), reference.evaluate(False, call, dy))
        call["inp_positions"][:] = torch.nan
        assert results(False, call, dy)[0].isnan().any()
    finally:
        _core.set_cpu_path(before)


@both_operators
@pytest.mark.parametrize("seed", range(18))
def test_random_calls_match_the_reference(seed, transposed):
    call, dy = random_call(seed, transposed)
    expected = reference.evaluate(transposed, call, dy)
    assert_close(results(transposed, call, dy), expected)
    assert_close(
        results(transposed, *random_call(seed, transposed, torch.float64)), expected, 1e-13
    )


@pytest.mark.parametrize(
    ("seed", "shape", "dtype"),
    [
        (0, [4, 4, 4, 32, 32], torch.float32),
        (1, [3, 1, 2, 70, 13], torch.float32),
        (3, [5, 6, 5, 33, 7], torch.float32),  # Fewer warps fit in a block's shared memory,
        (4, [8, 8, 8, 20, 3], torch.float32),  # and then none.
        (5, [14, 14, 14, 2, 1], torch.float32),
        (6, [1, 1, 1, 9, 40], torch.float32),
        (10, [4, 4, 4, 32, 5], torch.float64),
    ],
)
def test_each_form_of_the_kernel(seed, shape, dtype, device):
    transposed = seed % 2 == 1
    call, dy = random_call(seed, transposed, dtype, shape)
    found = results(transposed, on(device, call), dy)
    tolerance = 1e-5 if dtype == torch.float32 else 1e-13
    assert_close(found, reference.evaluate(transposed, call, dy), tolerance)
    call = on(device, call) | {"normalize": False}  # PyTorch adds up normalisers in any order.
    assert_close(results(transposed, call, dy), results(transposed, call, dy), 0)


@pytest.mark.parametrize("seed", range(18))
def test_the_adjoint_identity(seed):
    call, g = random_call(seed, False, torch.float64)
    inputs, splits = call["neighbors_index"].long(), call["neighbors_row_splits"]
    order = inputs.argsort()
    counts = inputs.bincount(minlength=len(call["inp_positions"]))
    adjoint = call | {
        "filters": call["filters"].transpose(3, 4),
        "inp_features": g,
        "inp_positions": call["out_positions"],
        "out_positions": call["inp_positions"],
        "neighbors_index": torch.repeat_interleave(splits.diff())[order],
        "neighbors_row_splits": torch.cat([splits[:1], counts.cumsum(0)]),
    }
    adjoint["out_importance"] = adjoint.pop("inp_importance", None)
    if "neighbors_importance" in call:
        adjoint["neighbors_importance"] = call["neighbors_importance"][order]
    forward = (tcnn.continuous_conv(**call) * g).sum()
    back = (tcnn.continuous_conv_transpose(**adjoint) * call["inp_features"]).sum()
    assert float(forward) == pytest.approx(float(back), rel=1e-11)


@both_operators
def test_strides_and_index_types_change_nothing(transposed, device):
    call, dy = random_call(0, transposed, shape=[4, 4, 4, 32, 32], normalize=True)
    call["neighbors_importance"] = torch.linspace(1, 2, len(call["neighbors_index"]))
    call = on(device, call)
    expected = results(transposed, call, torch.ones_like(dy))
    call["neighbors_index"] = call["neighbors_index"].long()
    call["neighbors_row_splits"] = call["neighbors_row_splits"].int()
    for key, value in call.items():
        if isinstance(value, torch.Tensor):
            call[key] = torch.stack([value, value], -1)[..., 1]
    ones = torch.ones((), device=device).expand(dy.shape)
    assert_close(results(transposed, call, ones), expected)


def test_the_number_of_threads_changes_no_patch():
    call, _ = random_call(0, False, shape=[2, 2, 2, 1, 1], extents=2, max_temp_mem_MB=64)
    call["out_positions"] = call["inp_positions"].repeat(9, 1)[:256]
    call["neighbors_row_splits"] = torch.arange(257) * len(call["neighbors_index"]) // 256
    call["filters"] = torch.eye(8).view(2, 2, 2, 1, 8)
    before = torch.get_num_threads()
    try:
        outputs = [torch.set_num_threads(n) or tcnn.continuous_conv(**call) for n in (1, 3)]
    finally:
        torch.set_num_threads(before)
    assert torch.equal(*outputs)


def test_extents_and_offsets_may_be_plain_numbers():
    call, _ = random_call(0, False, align_corners=False, offset=torch.tensor([0.5, 0, -1]))
    n_out = len(call["out_positions"])
    for plain, matrix in [
        (2, [[2.0]]),
        ((1, 2, 3), [[1.0, 2, 3]]),
        (torch.tensor(2.0), [[2.0]]),
        (torch.arange(n_out) + 1, [[i + 1.0] for i in range(n_out)]),
    ]:
        found = tcnn.continuous_conv(**call | {"extents": plain, "offset": (0.5, 0, -1)})
        assert torch.equal(found, tcnn.continuous_conv(**call | {"extents": torch.tensor(matrix)}))


def test_sums_are_in_float32_whatever_the_inputs_and_autocast(device):
    call = on(device, random_call(0, False, shape=[4, 4, 4, 32, 32])[0])
    call |= {key: call[key].bfloat16().float() for key in ("filters", "inp_features")}
    expected = tcnn.continuous_conv(**call)
    with torch.autocast(device, torch.bfloat16):
        found = tcnn.continuous_conv(**call | {"inp_features": call["inp_features"].bfloat16()})
    assert torch.equal(found, expected)
    found = tcnn.continuous_conv(**call | {"filters": call["filters"].bfloat16()})
    assert torch.equal(found, expected.bfloat16())


@both_operators
@pytest.mark.parametrize(("n_inp", "n_out"), [(0, 0), (0, 5), (5, 0), (5, 5)])
def test_no_edges_give_zeros(n_inp, n_out, transposed, device):
    call = {
        "filters": torch.ones(4, 4, 4, 32, 32),
        "inp_positions": torch.zeros(n_inp, 3),
        "inp_features": torch.ones(n_inp, 32),
        "out_positions": torch.zeros(n_out, 3),
        "extents": torch.ones(n_inp if transposed else n_out, 1),
        "neighbors_index": torch.empty(0),
        "neighbors_row_splits": torch.zeros(n_out + 1, dtype=torch.int64),
        "normalize": True,
    }
    zeros = [torch.zeros(shape) for shape in ((n_out, 32), (4, 4, 4, 32, 32), (n_inp, 32))]
    dy = torch.ones(n_out, 32)
    assert_close(results(transposed, on(device, call), dy), zeros)
    assert_close(results(transposed, on(device, call), dy, ["filters"]), zeros[:2])


@both_operators
@pytest.mark.parametrize("value", [torch.nan, torch.inf, -3e38])
@pytest.mark.parametrize("seed", [0, 4, 8])
def test_a_wild_position_spoils_only_its_own_edges(seed, value, transposed, device):
    call = on(device, random_call(seed, transposed, shape=[4, 4, 4, 32, 32], normalize=False)[0])
    expected = operator(transposed)(**call)
    call["out_positions"][::2] = value
    assert torch.equal(operator(transposed)(**call)[1::2], expected[1::2])
