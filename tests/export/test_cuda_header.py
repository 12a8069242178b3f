"""The exported CUDA header against the library: compiled for the CPU, and on a GPU."""

import ctypes
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import tinyenc
from cases import uniform
from export.header import HERE, Header, nvcc, nvrtc
from export.pages import blocks
from export.whole_models import MODELS, case_of, chosen
from samples import SAMPLES, domain, grid, lod
from vectors import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::tinyenc.ConfigWarning")

# The type that each form computes its network in.
FORMS = {"per_thread": torch.float32, "warp_wide": torch.float16}
ON_GPU = [pytest.param(each, marks=pytest.mark.cuda) for each in (nvrtc, nvcc)]
ON_CPU = chosen(
    "planes",
    "composite-in-domain",
    "lod-soft",
    "product",
    "empty",
    "spherical-harmonics",
    "nested-reductions",
    "overlap",
    "skips-in-units",
)
ON_BOTH = [pytest.param(None, id="cpu"), ON_GPU[0]]


def library_results(model, x, params, dy):
    x, params, dy = (each.float().numpy() for each in (x, params, dy))
    y = model.forward(x, params)
    results = {"y": y, **model.backward(x, params, dy * (1 + y / 4))._asdict()}
    return {name: torch.from_numpy(values) for name, values in results.items()}


def check(case, header, scale=1):
    for form, dtype in FORMS.items():
        inputs = case.inputs(dtype, n_points=45 if header.device == "cpu" else 300)
        x, dy = inputs["x"], scale * inputs["dy"].float()
        expected = library_results(case.model, x, inputs["params"], dy)
        case.assert_close(header(form, x, dy), expected, dtype)


@pytest.mark.parametrize(
    ("name", "compiler"),
    [
        *(pytest.param(name, None, id=f"{name}-cpu") for name in ON_CPU),
        *(pytest.param(name, nvrtc, marks=pytest.mark.cuda) for name in MODELS),
    ],
)
def test_both_forms_agree_with_the_library(name, compiler, tmp_path):
    case = case_of(name)
    check(case, Header(tmp_path, case.model, case.parameters(1), compiler))


@pytest.mark.parametrize("compiler", [*ON_BOTH, ON_GPU[1]])
@pytest.mark.parametrize("name", ["grid", "permuto"])
def test_float16_parameters_and_gradients_far_outside_float16(name, compiler, tmp_path):
    case = case_of(name)
    options = ["--use_fast_math"] if compiler is nvcc else []
    header = Header(tmp_path, case.model, case.parameters(1), compiler, torch.float16, options)
    for scale in (1e-20, 1e12):
        check(case, header, scale)


@pytest.mark.parametrize("compiler", ON_BOTH)
def test_a_wild_point_spoils_no_other_lane(compiler, tmp_path):
    case = case_of("grid-smoothstep")
    inputs = case.inputs(torch.float16, n_points=32)
    x, dy = inputs["x"], inputs["dy"].float()
    expected = library_results(case.model, x[5:], inputs["params"], dy[5:])
    x[:3, 0] = torch.tensor([torch.nan, torch.inf, -3e38])
    dy[2:5, 0] = torch.tensor([0, torch.nan, torch.inf])
    header = Header(tmp_path, case.model, inputs["params"], compiler)
    for form, dtype in FORMS.items():
        found = header(form, x, dy, wants_dparams=False)
        case.assert_close({name: values[5:] for name, values in found.items()}, expected, dtype)


@pytest.mark.parametrize("compiler", ON_BOTH)
def test_an_encoding_alone_does_not_read_a_level_that_is_off(compiler, tmp_path):
    encoding = tinyenc.create(3, lod(grid(), "Soft"))
    params = uniform(encoding.n_params, seed=1)
    params[encoding.levels[-1].offset :] = torch.nan
    x, dy = uniform(70, 3, seed=0, low=-0.2, high=0.7), uniform(70, 8, seed=2)
    header = Header(tmp_path, encoding, params, compiler)
    for form in FORMS:
        found = header(form, x, dy)
        for name, expected in library_results(encoding, x, params, dy).items():
            assert_close(found[name], expected, 2e-5, name)


@pytest.mark.parametrize(
    ("compiler", "architecture", "param"), [(nvrtc, 75, "__half"), (nvcc, 90, "float")]
)
def test_every_maths_compiles_with_no_warning(compiler, architecture, param, tmp_path):
    parts = [(2, grid(n_levels=1, hash="Rng")), (3, lod(SAMPLES["lod-soft"][1]["base"], "Soft"))]
    parts += [(3, {"otype": "SphericalHarmonics", "degree": 2}), (1, {"otype": "Identity"})]
    parts += [(1, {"otype": otype}) for otype in ("Frequency", "TriangleWave", "OneBlob")]
    parts += [(2, domain({"otype": "FourierFeatures", "n_frequencies": 2}, "Contract"))]
    nested = [{**part, "n_dims_to_encode": n, "dims_to_encode_begin": 0} for n, part in parts]
    network = {"n_neurons": 16, "n_hidden_layers": 1, "activation": "Softplus", "use_bias": True}
    network |= {"skips": [1], "output_scale": 2}
    config = {"encoding": {"otype": "Composite", "nested": nested}, "network": network}
    model = tinyenc.create_model(3, 1, config)
    tinyenc.export.cuda(tmp_path, model, np.zeros(model.n_params))
    cubin = compiler(HERE / "calls.cu", tmp_path, architecture, f"-DPARAM={param}")
    assert cubin.startswith(b"\x7fELF")


def test_the_kernels_in_the_docs_compile_beside_another_export(tmp_path):
    config = {"encoding": grid(n_levels=1), "network": {"n_neurons": 16, "n_hidden_layers": 1}}
    model = tinyenc.create_model(3, 1, config)
    for name in ("sdf", "other"):
        tinyenc.export.cuda(tmp_path, model, model.init_params(), name=name)
    source = tmp_path / "user.cu"
    source.write_text("".join(['#include "other.cuh"\n', *blocks("cuda-header.md", "cuda")]))
    assert nvrtc(source, tmp_path, 90).startswith(b"\x7fELF")


def test_threads_of_a_cpu_lose_no_part_of_a_gradient(tmp_path):
    encoding = tinyenc.create(3, grid(n_levels=1, interpolation="Nearest"))
    header = Header(tmp_path, encoding, np.zeros(encoding.n_params))
    n_points, dparams = 50_000, torch.zeros(encoding.n_params)
    x, dy = torch.zeros(n_points, 3), torch.ones(n_points, encoding.n_output_dims)

    def add(_):
        arrays = header.params, x, dy, torch.empty_like(dy), torch.empty_like(x), dparams
        fields = (ctypes.c_uint64 * 7)(*(each.data_ptr() for each in arrays), n_points)
        header.run("per_thread", fields, n_points)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(add, range(4)))
    assert dparams.sum() == 4 * dy.sum()


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("call", "is_refused"),
    [
        ("model::warp::forward(p, p, y);", False),
        ("if (threadIdx.x < 20) model::warp::forward(p, p, y);", True),
        ("model::warp::forward(p + threadIdx.x / 16 * 4, p, y);", True),
    ],
)
def test_a_broken_warp_stops_the_kernel(call, is_refused, tmp_path):
    model = tinyenc.create_model(3, 1, {"encoding": grid(n_levels=1), "network": {"n_neurons": 16}})
    tinyenc.export.cuda(tmp_path, model, model.init_params())
    (source := tmp_path / "user.cu").write_text(f"""
        #include "model.cuh"
        __device__ __align__(16) float p[model::n_params + 4], y[1];
        extern "C" __global__ void run() {{ {call} }}
    """)
    architecture = "{}{}".format(*torch.cuda.get_device_capability())
    (cubin := tmp_path / "user.cubin").write_bytes(nvrtc(source, tmp_path, architecture))
    # A kernel that stops leaves its process without a GPU.
    script = """if True:
        import ctypes, os, sys
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
        context, module, kernel = (ctypes.c_void_p() for _ in range(3))
        driver.cuInit(0)
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        driver.cuCtxSetCurrent(context)
        driver.cuModuleLoad(ctypes.byref(module), sys.argv[1].encode())
        driver.cuModuleGetFunction(ctypes.byref(kernel), module, b"run")
        assert driver.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, None, None, None) == 0
        sys.exit(2 if driver.cuCtxSynchronize() else 0)
    """
    result = subprocess.run(
        [sys.executable, "-c", script, cubin], capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 2 * is_refused, result.stderr
    assert ("needs all 32 threads" in result.stdout) == is_refused
