"""Networks that outgrow a fused kernel, and float32 on the tensor cores."""

import math

import pytest
import torch

from backends import Backend, same_bits
from cases import uniform, without
from models.model_cases import FREQUENCY, GRID, LEAKY, SINE, ModelCase, mlp
from models.test_batches import tiled, tiled_results

F16, BF16, F32 = torch.float16, torch.bfloat16, torch.float32
FIRST_ORDER = ["y", "dx", "dparams"]

# name: (inputs, outputs, encoding, network)
WIDE = {
    "sines": (2, 3, None, mlp([256] * 3, SINE, use_bias=True)),
    "uneven": (3, 35, FREQUENCY, mlp([9, 141], LEAKY, "Tanh", skips=[1, 2], use_bias=True)),
    "two-passes": (3, 4, FREQUENCY, mlp([400, 40], LEAKY, use_bias=True, skips=[1])),
    "more-layers-than-a-launch": (3, 2, None, mlp([136] * 34, "Tanh", use_bias=True)),
    "many-features": (112, 100, None, mlp([192, 192], "None", "Sigmoid")),
    "table": (3, 1, GRID, mlp([256, 33], "Softplus", skips=[2])),
    "too-wide-to-stream": (3, 2, FREQUENCY, mlp([530, 140], "Tanh", use_bias=True, skips=[1])),
}


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [F16, BF16, F32], ids=str)
@pytest.mark.parametrize("name", WIDE)
def test_a_batch_with_an_uneven_last_round(name, dtype):
    case, backend = ModelCase(*WIDE[name]), Backend("cuda")
    inputs = without(case.inputs(dtype, 151), "u", "v")
    copies = 41_000 // len(inputs["x"])
    large = tiled(inputs, copies * len(inputs["x"]))
    found = backend.evaluate(case.model, large, FIRST_ORDER, network_dtype=dtype, taped=True)
    case.assert_close(found, tiled_results(case, inputs, copies), dtype)


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [F16, F32], ids=str)
@pytest.mark.parametrize("name", ["sines", "uneven"])
def test_every_derivative_has_the_same_bits_on_each_run(name, dtype):
    case = ModelCase(*WIDE[name])
    inputs = case.inputs(dtype, 151)
    copies = 41_000 // len(inputs["x"])
    large = tiled(inputs, copies * len(inputs["x"]))
    first, second = (
        Backend("cuda").evaluate(case.model, large, network_dtype=dtype, deterministic=True)
        for _ in range(2)
    )
    case.assert_close(first, tiled_results(case, inputs, copies), dtype)
    assert all(same_bits(first[result], second[result]) for result in first)


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [F16, F32], ids=str)
def test_a_batch_whose_gradients_take_several_slices(dtype):
    case = ModelCase(3, 2, FREQUENCY, mlp([256] * 4, "Tanh", use_bias=True, skips=[4]))
    inputs = without(case.inputs(dtype, 151), "u", "v")
    copies = 700_000 // dtype.itemsize // len(inputs["x"])
    large = tiled(inputs, copies * len(inputs["x"]))
    found = Backend("cuda").evaluate(case.model, large, FIRST_ORDER, network_dtype=dtype)
    case.assert_close(found, tiled_results(case, inputs, copies), dtype)


def positive_layers(width):
    """A linear network in which no term cancels another, so that no error does either."""
    model = ModelCase(16, 16, None, mlp([width, width], "None")).model
    params = uniform(model.n_params, seed=0, low=0).float() / width
    return model, params


def product_of_layers(model, params, x):
    for layer in model.layers(params):
        x = x @ layer.matrix.T
    return x


@pytest.mark.parametrize("width", [64, 256, 320])
def test_float32_keeps_its_range(backend, width):
    model, params = positive_layers(width)
    sizes = torch.tensor([1e-28, 1, 1e37, math.inf, -math.inf, math.nan])
    x = uniform(len(sizes), 16, seed=1, low=0.5).float() * sizes[:, None]
    y = backend.evaluate(model, {"x": x, "params": params, "dy": x}, ["y"])["y"]
    expected = product_of_layers(model, params.double(), x.double())
    torch.testing.assert_close(y.double(), expected, rtol=2e-6, atol=0, equal_nan=True)


@pytest.mark.cuda
@pytest.mark.parametrize("width", [64, 256, 320])
def test_long_sums_in_float32_do_not_shrink(width):
    """Tensor cores round their sums towards zero."""
    model, params = positive_layers(width)
    x, dy = uniform(2, 1 << 17, 16, seed=1, low=0).float()
    inputs = {"x": x, "params": params, "dy": dy}
    found = Backend("cuda").evaluate(model, inputs, ["dparams"])["dparams"]
    exact = params.double().cuda().requires_grad_()
    product_of_layers(model, exact, x.double().cuda()).backward(dy.double().cuda())
    torch.testing.assert_close(found.double(), exact.grad.cpu(), rtol=3e-6, atol=0)
