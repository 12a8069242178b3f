"""What holds for every encoding in the registry."""

import pytest
import torch

import vectors
from backends import RESULTS
from cases import Case, assert_all_close, uniform, without
from samples import SAMPLES


def held_inputs(config, n_inputs):
    """A mask of the inputs whose derivatives are zero by definition."""
    held = torch.zeros(n_inputs, dtype=torch.bool)
    if config["otype"] == "MultiLevelEncodingLoD":
        held[:-1], held[-1] = held_inputs(config["base"], n_inputs - 1), True
    held[config.get("max_input_grad_dims", n_inputs) :] = True
    return held


def test_agrees_with_the_reference(backend, case, dtype):
    case.check(backend, case.inputs(dtype=dtype))


def test_inputs_outside_the_unit_cube_are_not_clamped(backend, case):
    case.check(backend, case.inputs(low=-1.5, high=2.5))


@pytest.mark.parametrize("n_points", [0, 1, 255, 257])
def test_batch_size(backend, case, n_points):
    case.check(backend, case.inputs(n_points))


def test_finite_differences(backend, case):
    enc, inputs, step = case.enc, case.inputs(dtype=torch.float64), 1e-7
    inputs["v"][:, held_inputs(enc.hyperparams(), enc.n_input_dims)] = 0
    found = backend.evaluate(enc, inputs)

    def moved(by):
        x, params = inputs["x"] + by * inputs["v"], inputs["params"] + by * inputs["w"]
        return backend.evaluate(enc, {**inputs, "x": x, "params": params}, ["y", "dx", "dparams"])

    # The Hessian is symmetric, so the second derivatives are also how the first change.
    ahead, behind = moved(step), moved(-step)
    for name, of in {"tangent": "y", "ddy": "y", "ddx": "dx", "ddparams": "dparams"}.items():
        vectors.assert_close(found[name], (ahead[of] - behind[of]) / (2 * step), 1e-6, name)


@pytest.mark.parametrize("name", ["permuto", "lod-hard", "lod-soft"])
def test_held_inputs_have_exactly_zero_derivatives(backend, name, dtype):
    case = Case(*SAMPLES[name])
    inputs, held = case.inputs(dtype=dtype), held_inputs(SAMPLES[name][1], SAMPLES[name][0])
    assert held.any()
    for gradient in backend.evaluate(case.enc, inputs, ["dx", "ddx"]).values():
        assert not gradient[:, held].any() and gradient[:, ~held].any()

    inputs["v"][:, ~held] = 0
    along_held = backend.evaluate(case.enc, without(inputs, "w"))
    assert not any(along_held[name].any() for name in ("tangent", "ddx", "ddparams", "ddy"))


def test_jvp_is_the_adjoint_of_backward(backend, case):
    inputs = case.inputs(dtype=torch.float64)
    found = backend.evaluate(case.enc, inputs, ["tangent", "dx", "dparams"])
    terms = inputs["dy"] * found["tangent"]
    pulled_back = (inputs["v"] * found["dx"]).sum() + inputs["w"] @ found["dparams"]
    assert abs(terms.sum() - pulled_back) <= 1e-13 * terms.abs().sum()


def test_each_result_can_be_asked_for_alone(backend, case):
    inputs = case.inputs()
    alone = {name: backend.evaluate(case.enc, inputs, [name])[name] for name in RESULTS}
    assert_all_close(alone, case.expected(inputs))


@pytest.mark.parametrize("left_out", ["v", "w", "vw"])
def test_a_direction_that_is_left_out_is_zero(backend, case, left_out):
    case.check(backend, without(case.inputs(), *left_out))


@pytest.mark.parametrize("n_points", [0, 67])
def test_parameter_gradients_accumulate(backend, case, n_points):
    inputs, before = case.inputs(n_points), uniform(case.enc.n_params, seed=5).float()
    expected = case.expected(inputs)
    for name in ("dparams", "ddparams"):
        expected[name] = expected[name] + before
    assert_all_close(backend.evaluate(case.enc, inputs, add_to=before), expected)


@pytest.mark.parametrize("name", SAMPLES)
def test_alignment_pads_the_output(backend, name):
    case = Case(*SAMPLES[name], alignment=16)
    assert case.enc.n_output_dims % 16 == 0
    case.check(backend)


@pytest.mark.parametrize("seed", [0, 1337, 2**64 - 1])
def test_initial_values(case, seed):
    vectors.assert_close(case.enc.init_params(seed), case.reference.init_params(seed), 1e-6)
