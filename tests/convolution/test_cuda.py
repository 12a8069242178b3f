"""What only a GPU has, and that its kernels compile where there is none."""

import pytest
import torch

import tinyenc.torch as tcnn
import vectors
from convolution.calls import assert_close, on, random_call, results
from tinyenc import _core
from tinyenc.torch._convolution.kernels import Sampling

SHAPE = [4, 4, 4, 32, 32]


@pytest.mark.parametrize("architecture", [75, 90, "newest"])
def test_the_kernels_compile(architecture):
    if not _core.cuda_info()["nvrtc_version"]:
        pytest.skip("needs NVRTC")
    if architecture == "newest":
        architecture = max(_core.nvrtc_architectures())
    for sampling, dtype, n_channels in [
        ((4, 4, 4, 0, 0, True), _core.FLOAT32, 32),
        ((2, 2, 20, 1, 1, False), _core.FLOAT64, 16),  # The most shared memory.
        ((16, 16, 16, 2, 2, False), _core.FLOAT32, 3),
    ]:
        image = _core.compile_patch_kernel(Sampling(*sampling), dtype, n_channels, architecture)
        assert image.startswith(b"\x7fELF")


@pytest.mark.cuda
@pytest.mark.parametrize("global_precision", ["highest", "high"])
def test_only_allow_tf32_rounds_the_products(global_precision):
    call, dy = random_call(0, False, shape=SHAPE, max_temp_mem_MB=64)
    expected = results(False, call, dy)
    torch.set_float32_matmul_precision(global_precision)
    try:
        exact = results(False, on("cuda", call), dy)
        rounded = results(False, on("cuda", call) | {"allow_tf32": True}, dy)
        assert torch.get_float32_matmul_precision() == global_precision
        assert torch.backends.cuda.matmul.allow_tf32 == (global_precision == "high")
    finally:
        torch.set_float32_matmul_precision("highest")
    assert_close(exact, expected)
    assert_close(rounded, expected, 3e-3)
    if global_precision == "highest":
        assert_close(rounded, expected)
    elif torch.cuda.get_device_capability() >= (8, 0):
        assert not all(map(torch.equal, exact, rounded))


@pytest.mark.cuda
def test_a_cuda_graph_replays_and_survives_bad_edges():
    call = on("cuda", random_call(0, False, shape=SHAPE)[0]) | {"extents": 1.5}
    expected = tcnn.continuous_conv(**call)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = tcnn.continuous_conv(**call)
    call["inp_features"] *= 2
    graph.replay()
    vectors.assert_close(y.cpu(), 2 * expected.cpu(), 1e-5)

    call["neighbors_index"][0] = 2**31 - 1
    call["neighbors_row_splits"][0] = -(2**40)
    call["neighbors_row_splits"][-1] = 2**40
    graph.replay()
    assert y.isnan().any(1).sum() == 1


@pytest.mark.cuda
def test_a_tensor_on_another_device_is_named():
    call = on("cuda", random_call(0, False)[0])
    for name in ("inp_positions", "neighbors_index"):
        with pytest.raises(ValueError, match=f"{name}: expected a tensor on cuda:0"):
            tcnn.continuous_conv(**call | {name: call[name].cpu()})
    with pytest.raises(ValueError, match="workspace: expected a tensor on cuda:0"):
        tcnn.continuous_conv(**call, workspace=torch.empty(1 << 20))
