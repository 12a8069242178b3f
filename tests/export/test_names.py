"""An export may be named like a function of its language, or like something inside itself."""

import os
import subprocess

import pytest

import tinyenc
from export.header import nvcc, nvrtc
from export.slangc import slangc
from samples import grid
from systems import IS_WINDOWS

NETWORK = {"n_neurons": 16, "n_hidden_layers": 1, "activation": "Sigmoid"}
MODEL = tinyenc.create_model(3, 1, {"encoding": grid(n_levels=1), "network": NETWORK})
PARAMS = MODEL.init_params()


def on_cpu(source, *_):
    if IS_WINDOWS:
        pytest.skip("uses a POSIX compiler's command line")
    flags = "-std=c++17", "-Wall", "-Werror", "-fsyntax-only", "-D__global__=", "-include", "math.h"
    subprocess.run([os.environ.get("CXX", "c++"), *flags, "-xc++", source], check=True)


@pytest.mark.parametrize("compiler", [on_cpu, nvrtc, nvcc])
def test_cuda(compiler, tmp_path):
    names = ["norm", "memcpy", "atomicAdd", "exp", "y0", "detail", "warp", "math", "short_name"]
    lines = ["#define own_macro 1", "struct OwnType {};"]
    for name in [*names, "own_macro", "OwnType"]:
        tinyenc.export.cuda(tmp_path, MODEL, PARAMS, name=name)
        lines.append(f'#include "{name}.cuh"')
    for name in [*names, "tinyenc_own_macro", "tinyenc_OwnType"]:
        lines.append(f"static_assert({name}::n_params == {MODEL.n_params});")
    lines.append("__global__ void run(const float* p, float* y) {")
    lines.append("norm::forward(p, p, y); short_name::backward(p, p, p, y, y); *y = ::exp(*y); }")
    (source := tmp_path / "user.cu").write_text("\n".join(lines))
    compiler(source, tmp_path, 90)


@pytest.mark.parametrize("name", ["floor", "Table", "ByteAddressBuffer"])
def test_slang(name, slangpy, tmp_path):
    tinyenc.export.slang(tmp_path, MODEL.encoding, PARAMS[-MODEL.encoding.n_params :], name=name)
    (source := tmp_path / "user.slang").write_text(f"""
        import {name};
        uniform {name}.Table table;
        RWStructuredBuffer<float> y;
        [shader("compute")] [numthreads(1, 1, 1)]
        void run() {{ y[0] = floor({name}.encode_frozen(table, {{ y[0], y[1], y[2] }})[0]); }}
    """)
    assert slangc(source, "-I", tmp_path, "-entry", "run", "-target", "hlsl")
