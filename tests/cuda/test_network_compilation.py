"""Which kernels a network takes on each architecture, and that they compile."""

import pytest

import tinyenc
from models.model_cases import SHAPES
from tinyenc import _core

pytestmark = pytest.mark.usefixtures("nvrtc")

F16, BF16, F32, F64 = _core.FLOAT16, _core.BFLOAT16, _core.FLOAT32, _core.FLOAT64
FUSED = {"fused_forward", "fused_backward"}
STREAMED = {"streamed_forward", "streamed_backward", "matrix_gradients"}
GENERAL = {"layer_forward", "last_layer_gradient", "features_backward", "matrix_gradient"}


def network_kernels(name, architecture, dtype):
    if architecture == "newest":
        architecture = _core.nvrtc_architectures()[-1]
    n_inputs, n_outputs, encoding, network = SHAPES[name]
    model = tinyenc.create_model(n_inputs, n_outputs, {"encoding": encoding, "network": network})
    real = F64 if dtype == F64 else F32
    kernels = _core.compile_kernels(model._native, architecture, real, real, dtype, False)
    assert all(image.startswith(b"\x7fELF") for _, image in kernels)
    return {entry for entry in FUSED | STREAMED | GENERAL for name, _ in kernels if entry in name}


@pytest.mark.parametrize(
    ("name", "architecture", "dtype"),
    [
        ("sdf", 75, F16),
        ("sdf", 90, BF16),
        ("bare", 90, F16),
        ("narrow", "newest", BF16),
        ("skips-in-units", 90, F16),
        ("gains", 80, F16),
        ("gains", 90, F32),
        ("narrow", 86, F32),
    ],
)
def test_a_small_network_is_one_kernel_each_way(name, architecture, dtype):
    assert network_kernels(name, architecture, dtype) == FUSED


@pytest.mark.parametrize(
    ("name", "architecture", "dtype"),
    [
        ("no-hidden-layer", 75, BF16),
        ("no-hidden-layer", 75, F32),
        ("no-hidden-layer", 80, F64),
        ("wide-ends", 90, F16),
    ],
)
def test_other_networks_take_a_layer_at_a_time(name, architecture, dtype):
    assert network_kernels(name, architecture, dtype) == GENERAL


@pytest.mark.parametrize(
    ("name", "architecture", "expected"),
    [("sdf", 90, FUSED), ("no-hidden-layer", 70, GENERAL)],
)
def test_nvrtc_12_compiles_them_too(nvrtc_12, name, architecture, expected):
    assert network_kernels(name, architecture, F16) == expected


@pytest.mark.parametrize("dtype", [BF16, F32])
def test_hopper_streams_a_wide_network(nvrtc_12, dtype):
    assert network_kernels("wide", 90, dtype) >= STREAMED
