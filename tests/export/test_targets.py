"""One module with every shader in it, compiled for each target."""

import re
import struct
import sys

import pytest

import tinyenc
from export.shader import HERE
from export.slangc import slangc
from samples import SAMPLES, composite, domain, grid, lod, permuto

FIXED = ["identity", "frequency", "triangle-wave", "one-blob", "spherical-harmonics"]
EVERYTHING = composite(
    (2, grid(hash="Rng", n_levels=2, log2_hashmap_size=4, interpolation="Smoothstep"), 0),
    (3, lod(permuto(n_levels=2), "Soft"), 0),
    (3, composite((1, {"otype": "Identity"}), (2, {"otype": "Empty"})), 0),
    (2, domain(SAMPLES["fourier-features"][1], "Contract"), 0),
    *((3 if "sph" in name else 1, SAMPLES[name][1], 0) for name in FIXED),
)


@pytest.fixture(scope="module")
def compile_for(slangpy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("everything")
    network = {"n_neurons": 16, "n_hidden_layers": 1, "activation": "Sine", "use_bias": True}
    model = tinyenc.create_model(3, 2, {"encoding": EVERYTHING, "network": network})
    tinyenc.export.slang(folder, model, model.init_params())
    arguments = [HERE / "calls.slang", "-I", folder, "-DWHOLE_MODEL", "-warnings-as-errors", "all"]
    return lambda *target: slangc(*arguments, "-entry", "trainable", "-target", *target)


@pytest.mark.parametrize(
    ("target", "atomic"),
    [("hlsl", b"InterlockedCompareExchange"), ("metal", b"atomic_fetch_add")],
)
def test_compiles_to_source(compile_for, target, atomic):
    assert atomic in compile_for(target)


@pytest.mark.skipif(sys.platform != "linux", reason="needs NVRTC")
def test_compiles_through_cuda_to_ptx(compile_for):
    nvrtc = tinyenc.devices()["cuda"]["nvrtc_path"]
    assert re.search(rb"(atom|red)\S*\.add\.f32", compile_for("ptx", "-nvrtc-path", nvrtc))


def test_asks_vulkan_for_no_optional_feature(compile_for):
    op_capability, shader = 2 << 16 | 17, 1
    # The capabilities are the first instructions, after a header of five words.
    instructions = struct.iter_unpack("<2I", compile_for("spirv")[20:100])
    assert [value for op, value in instructions if op == op_capability] == [shader]
