"""Every first and second derivative of a model, against the float64 reference."""

import pytest
import torch

import vectors
from backends import LAYOUTS, RESULTS
from cases import uniform, without
from models.model_cases import GRID, SHAPES, ModelCase, mlp
from reference.network import ACTIVATIONS
from samples import NESTED, SAMPLES, domain, grid

F16, BF16, F32, F64 = torch.float16, torch.bfloat16, torch.float32, torch.float64
ENCODINGS = SAMPLES | {
    **{name: NESTED[name] for name in ("lod-in-domain", "domains-in-composite")},
    "inputs-in-domain": (3, domain({"otype": "Identity"})),
    "wide-rows": (2, grid(n_levels=2, n_features_per_level=32)),
}


def types(*dtypes):
    return pytest.mark.parametrize("dtype", dtypes, ids=str)


@types(F16, F32)
@pytest.mark.parametrize("name", vectors.names("networks"))
def test_recorded_networks(backend, name, dtype):
    meta, arrays = vectors.load(name, "networks")
    sizes = meta["n_input_dims"], meta["n_output_dims"]
    model = ModelCase(*sizes, meta["encoding"], meta["network"]).model
    assert model.n_params == meta["n_params"]
    assert (model.init_params()[arrays["init_index"]] == arrays["init_value"]).all()

    params = torch.from_numpy(vectors.params(model.n_params)) / 2
    like = torch.from_numpy(arrays["y"]).to(dtype)
    inputs = {"x": torch.from_numpy(arrays["x"]), "params": params, "dy": like}
    y = backend.evaluate(model, inputs, ["y"], network_dtype=dtype)["y"]
    vectors.assert_close(y.double(), arrays["y"], meta["tolerance"])


@types(F16, F32)
@pytest.mark.parametrize("name", SHAPES)
def test_shapes_with_and_without_a_tape(backend, name, dtype):
    case = ModelCase(*SHAPES[name])
    inputs = case.inputs(dtype)
    case.check(backend, dtype, inputs)
    case.check(backend, dtype, inputs, taped=True)


@types(BF16, F64)
@pytest.mark.parametrize(
    "name", ["sdf", "narrow", "uneven", "skips-in-units", "wide-skips", "gains"]
)
def test_the_other_types(backend, name, dtype):
    ModelCase(*SHAPES[name]).check(backend, dtype, taped=True)


@types(F16, F32)
@pytest.mark.parametrize(
    "name", ["sdf", "narrow", "uneven", "skips-in-units", "wide-skips", "gains"]
)
def test_a_direction_in_the_parameters(backend, name, dtype):
    case = ModelCase(*SHAPES[name])
    inputs = case.inputs(dtype, moves_params=True)
    case.check(backend, dtype, inputs, taped=True)
    case.check(backend, dtype, without(inputs, "v"))


@types(F16, F32)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation(backend, activation, dtype):
    ModelCase(3, 2, None, mlp([16], activation, activation)).check(backend, dtype)


@types(F16, F32)
@pytest.mark.parametrize("name", [name for name in ENCODINGS if name != "empty"])
def test_every_encoding(backend, name, dtype):
    n_inputs, encoding = ENCODINGS[name]
    ModelCase(n_inputs, 2, encoding, mlp([16], "Tanh")).check(backend, dtype, taped=True)


@types(F16, F32)
@pytest.mark.parametrize("name", ["narrow", "bare", "wide", "skips-in-units", "gains"])
def test_each_result_can_be_asked_for_alone(backend, name, dtype):
    case = ModelCase(*SHAPES[name])
    inputs = case.inputs(dtype)
    alone = {
        result: backend.evaluate(case.model, inputs, [result], network_dtype=dtype)[result]
        for result in RESULTS
    }
    case.assert_close(alone, case.expected(inputs), dtype)


@types(F16, F32)
@pytest.mark.parametrize("left_out", ["v", "u", "uv"])
def test_a_direction_that_is_left_out_is_zero(backend, left_out, dtype):
    case = ModelCase(*SHAPES["sdf"])
    case.check(backend, dtype, without(case.inputs(dtype), *left_out))


@types(F16, F32)
@pytest.mark.parametrize("name", ["ngp", "no-hidden-layer"])
def test_any_layout(backend, name, dtype):
    case = ModelCase(*SHAPES[name])
    inputs = case.inputs(dtype)
    for layout in ("columns", "unaligned", "reversed"):
        case.check(backend, dtype, inputs, layouts=[layout])
    case.check(backend, dtype, inputs, layouts=list(LAYOUTS))


@pytest.mark.parametrize(("params_dtype", "output_dtype"), [(F16, F32), (BF16, F16)], ids=str)
@pytest.mark.parametrize("name", ["sdf", "gains"])
def test_the_stored_types_are_free(backend, name, params_dtype, output_dtype):
    case = ModelCase(*SHAPES[name])
    inputs = case.inputs(F16)
    inputs |= {"params": inputs["params"].to(params_dtype), "dy": inputs["dy"].to(output_dtype)}
    case.check(backend, F16, inputs)


@types(F16, F32)
@pytest.mark.parametrize("max_level", [0.0, 0.4])
def test_max_level(backend, max_level, dtype):
    ModelCase(*SHAPES["sdf"]).check(backend, dtype, max_level=max_level, taped=True)


@types(F16, F32)
@pytest.mark.parametrize("shape", ["sdf", "gains"])
def test_parameter_gradients_accumulate(backend, shape, dtype):
    case = ModelCase(*SHAPES[shape])
    inputs, before = case.inputs(dtype), uniform(case.model.n_params, seed=5).float()
    expected = case.expected(inputs)
    for name in ("dparams", "ddparams"):
        expected[name] = expected[name] + before
    found = backend.evaluate(case.model, inputs, add_to=before, network_dtype=dtype)
    case.assert_close(found, expected, dtype)


@pytest.mark.parametrize("name", ["sdf", "uneven"])
def test_a_tiny_direction_does_not_underflow_in_float16(backend, name):
    """An eikonal loss that is a mean over a large batch has such a direction."""
    case = ModelCase(*SHAPES[name])
    inputs = case.inputs(F16)
    inputs |= {"v": inputs["v"] * 1e-8, "u": inputs["u"].float() * 1e-8}
    case.check(backend, F16, inputs, wanted=["ddx", "ddparams"])


@pytest.mark.parametrize("n_bins", [16, 64])
def test_a_network_reads_every_bin_of_one_blob_near_the_ends_and_beyond(backend, n_bins):
    """A fused kernel evaluates only the bins that it expects not to be zero."""
    case = ModelCase(1, 4, {"otype": "OneBlob", "n_bins": n_bins}, mlp([]))
    x = torch.cat([torch.arange(-2.5, 3.5, 1 / 256), torch.tensor([-1e6, 1e6])])[:, None]
    inputs = {"x": x, "params": case.parameters(1).float(), "dy": x.new_ones(len(x), 4)}
    found = backend.evaluate(case.model, inputs, ["y", "dparams"])
    case.assert_close(found, case.expected(inputs), F32)


def test_a_row_of_zeros_has_no_weights_and_no_gradient(backend):
    case = ModelCase(*SHAPES["gains"])
    inputs = case.inputs(F32, moves_params=True)
    case.model.layers(inputs["params"])[0].matrix[3] = 0
    found = case.check(backend, F32, inputs)
    for name in ("dparams", "ddparams"):
        first = case.model.layers(found[name])[0]
        assert not first.matrix[3].any()
        assert first.gain[3] == 0


@pytest.mark.parametrize("scale", [1e-9, 1e9, [1e-9, 1.0] * 40], ids=["small", "large", "uneven"])
def test_no_output_scale_takes_a_gradient_out_of_float16s_range(backend, scale):
    case = ModelCase(3, 80, None, mlp([16], "Tanh", output_scale=scale))
    inputs = without(case.inputs(F16), "u", "v")
    inputs["dy"] = inputs["dy"].float()
    found = case.check(backend, F16, inputs, wanted=["y", "dx", "dparams"])
    row, exact = (
        case.model.layers(each["dparams"])[1].matrix[0] for each in (found, case.expected(inputs))
    )
    vectors.assert_close(row.double(), exact, 1e-2)


def test_a_direction_in_dy_reaches_an_encoding_alone(backend):
    case = ModelCase(3, 1, GRID, mlp([]))
    case.model, case.reference = case.model.encoding, case.reference.encoding
    x = uniform(67, 3, seed=0, low=0)
    dy, u = uniform(2, 67, 16, seed=1)
    inputs = {"x": x, "params": uniform(case.model.n_params, seed=2), "dy": dy, "u": u, "v": x}
    found, expected = backend.evaluate(case.model, inputs), case.expected(inputs)
    for name in ("ddx", "ddparams"):
        vectors.assert_close(found[name], expected[name], 1e-10, name)
