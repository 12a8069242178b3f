"""The exported CUDA header against the library: compiled for the CPU, and on a GPU."""

import numpy as np
import pytest
import torch

import tinyenc
from cases import uniform
from export.header import HERE, Header, nvcc, nvrtc
from export.pages import blocks
from export.whole_models import MODELS, case_of, chosen
from samples import SAMPLES, grid, lod
from vectors import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::tinyenc.ConfigWarning")

# The type that each form computes its network in.
FORMS = {"per_thread": torch.float32, "warp_wide": torch.float16}
ON_GPU = [pytest.param(each, marks=pytest.mark.cuda) for each in (nvrtc, nvcc)]
ON_CPU = chosen(
    "lod-soft", "product", "empty", "spherical-harmonics", "nested-reductions", "overlap"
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
    nested = [{**part, "n_dims_to_encode": n, "dims_to_encode_begin": 0} for n, part in parts]
    network = {"n_neurons": 16, "n_hidden_layers": 1, "activation": "Softplus", "use_bias": True}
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
