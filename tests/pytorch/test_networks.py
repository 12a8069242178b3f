import json

import numpy as np
import pytest
import torch
from torch.autograd import grad

import tinyenc
import tinyenc.torch as tcnn
import vectors
from pytorch import common
from pytorch.common import assert_close, points
from reference.network import ACTIVATIONS


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("name", vectors.names("networks"))
def test_recorded_networks(name, dtype, device):
    meta, arrays = vectors.load(name, "networks")
    sizes, options = (
        (meta["n_input_dims"], meta["n_output_dims"]),
        {"dtype": dtype, "device": device},
    )
    if meta["encoding"] is None:
        module = tcnn.Network(*sizes, meta["network"], **options)
    else:
        module = tcnn.NetworkWithInputEncoding(*sizes, meta["encoding"], meta["network"], **options)
    assert module.params.shape == (meta["n_params"],)
    initial = module.params.detach().cpu().numpy()[arrays["init_index"]]
    np.testing.assert_array_equal(initial, arrays["init_value"])

    y = common.filled(module)(torch.from_numpy(arrays["x"]).to(device))
    assert y.dtype == dtype
    assert_close(y, torch.from_numpy(arrays["y"]), meta["tolerance"])


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_a_recorded_state_dict_loads_unchanged(dtype, device):
    folder = vectors.DATA / "checkpoint"
    config = json.loads((folder / "config.json").read_text())
    module = tcnn.NetworkWithInputEncoding(
        2, 1, config["encoding"], config["network"], dtype=dtype, device=device
    )
    module.load_state_dict(torch.load(folder / "state_dict.pt", map_location=device))
    with np.load(folder / "expected.npz") as expected:
        x, y = torch.from_numpy(expected["x"]), torch.from_numpy(expected["y"])
    torch.testing.assert_close(module(x.to(device)).float().cpu(), y.float(), rtol=0, atol=5e-3)


def activation(name, dtype, device):
    """A network that is nothing but its output activation."""
    config = {"n_hidden_layers": 0, "output_activation": name}
    module = tcnn.Network(1, 1, config, dtype=dtype, device=device).requires_grad_(False)
    module.params.zero_()[0] = 1
    return module


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_and_their_slopes(name, device):
    x = (torch.arange(-24, 25, dtype=torch.float64, device=device) / 8)[:, None].requires_grad_()
    y, expected = activation(name, torch.float64, device)(x), ACTIVATIONS[name](x)
    assert_close(y, expected, 1e-12)
    assert_close(grad(y.sum(), x), grad(expected.sum(), x), 1e-12)


@pytest.mark.parametrize(("dtype", "large"), [(torch.float16, 6e4), (torch.float32, 3e38)])
@pytest.mark.parametrize("name", ["SiLU", "Softplus", "Squareplus"])
def test_activations_do_not_overflow(name, dtype, large, device):
    x = torch.tensor([[-large], [large]], device=device, requires_grad=True)
    y = activation(name, dtype, device)(x)
    assert_close(y, x.relu(), 1e-3)
    assert_close(grad(y.sum(), x)[0], x > 0, 1e-3)


def test_any_width_works(device):
    config = {"otype": "FullyFusedMLP", "n_neurons": 5, "n_hidden_layers": 1}
    module = tcnn.Network(17, 19, config, dtype=torch.float32, device=device)
    first, last = module.params.view(2, -1)
    x = points(7, 17, device=device)
    padded = torch.cat([x, x.new_ones(7, 15)], 1)
    assert_close(module(x), (padded @ first.view(5, 32).T).relu() @ last.view(32, 5)[:19].T)


@pytest.mark.parametrize("n_outputs", [3, 16])
def test_float16_gradients_of_a_large_mean_do_not_underflow(n_outputs, device):
    grid = {"otype": "HashGrid", "n_levels": 8, "log2_hashmap_size": 14, "per_level_scale": 1.5}
    mlp = {"otype": "FullyFusedMLP", "n_neurons": 16, "n_hidden_layers": 2}
    module = tcnn.NetworkWithInputEncoding(3, n_outputs, grid, mlp, device=device)
    x = points(2**18, 3, device=device)
    errors = 0.03 * torch.randn(2**18, n_outputs, generator=torch.Generator().manual_seed(1))
    upstream = (2 * errors / errors.numel()).to(device, torch.float16)

    def gradients(dtype, loss_scale=None):
        module.dtype = dtype
        if loss_scale:
            module.loss_scale = loss_scale
        (gradient,) = grad(module(x), module.params, upstream.to(dtype))
        return gradient.tensor_split([module.levels[0].offset])

    exact = gradients(torch.float32)
    for found, expected in zip(gradients(torch.float16), exact, strict=True):
        assert (found - expected).norm() < 0.05 * expected.norm()
    if device == "cuda":  # Only a GPU keeps gradients in float16.
        assert (gradients(torch.float16, loss_scale=1)[1] - exact[1]).norm() > 0.3 * exact[1].norm()


def test_float16_gradients_of_a_large_sum_do_not_overflow(device):
    x = points(2**14, 3, device=device)
    half, single = (common.model(device, dtype) for dtype in (torch.float16, torch.float32))
    assert_close(grad(half(x).sum(), half.params), grad(single(x).sum(), single.params), 1e-2)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 2e-2), (torch.bfloat16, 1e-1)])
@pytest.mark.parametrize("make", [common.network, common.model])
def test_the_loss_scale_cancels_at_the_second_order(make, dtype, tolerance, device):
    def derivatives(module):
        inputs = points(64, 3, device=device).requires_grad_(), module.params
        y = module(inputs[0]).float()
        dx, dparams = grad(y.square().mean(), inputs, create_graph=True)
        loss = y.mean() + dx.square().sum() + dparams.square().sum()
        return y, dx, dparams, *grad(loss, inputs)

    assert_close(derivatives(make(device, dtype)), derivatives(make(device)), tolerance)


@pytest.mark.parametrize("order", [1, 2])
def test_a_float16_overflow_reaches_the_gradient_scaler(order, device):
    module, x = common.model(device, torch.float16), points(64, 3, device=device)
    before = module.params.detach().clone()
    optimizer = torch.optim.SGD(module.parameters(), lr=1)
    scaler = common.gradient_scaler(device, init_scale=2.0**40)
    y = module(x) if order == 1 else module.value_and_gradient(x)[0]
    scaler.scale(y.float().sum()).backward()
    assert not module.params.grad.isfinite().all()
    scaler.step(optimizer)
    scaler.update()
    assert torch.equal(module.params, before)
    assert scaler.get_scale() == 2.0**39


@pytest.mark.cuda
def test_an_overflow_inside_a_float16_network_is_not_hidden():
    module, x = common.model("cuda", torch.float16), points(64, 3, device="cuda")
    y = module(x)
    (found,) = grad(
        y, module.params, torch.full_like(y, 6e4)
    )  # Times the loss scale, it overflows.
    assert not found.isfinite().all()


def test_a_network_past_the_parameter_limit_is_refused():
    with pytest.raises(tinyenc.ConfigError, match=r"4294967295|4,294,967,295|2\^32"):
        tcnn.Network(3, 2**25, {}, device="cpu")


def test_a_network_config_is_checked():
    with pytest.raises(tinyenc.ConfigError, match=r"network\.n_neurons"):
        tcnn.Network(3, 1, {"n_neurons": 0})
    with pytest.warns(tinyenc.ConfigWarning, match="n_neurons") as caught:
        tcnn.Network(3, 1, {"n_neuron": 16})
    assert caught[0].filename == __file__
    with pytest.raises(tinyenc.ConfigError, match="n_neuron"):
        tcnn.Network(3, 1, {"n_neuron": 16}, strict=True)
    with pytest.raises(ValueError, match="n_output_dims: expected an integer from 1"):
        tcnn.Network(3, 0, {})
