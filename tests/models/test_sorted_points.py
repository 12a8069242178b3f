"""A GPU may sort a large batch for a model's table. The deterministic mode never does."""

import pytest
import torch

import tinyenc.torch as tcnn
from samples import composite, domain, grid, permuto
from vectors import assert_close

pytestmark = pytest.mark.cuda

N_POINTS = 2**20 + 77
SIZES = {"n_levels": 16, "log2_hashmap_size": 19, "per_level_scale": 1.3}
ENCODINGS = {
    "grid": (3, grid(**SIZES)),
    "lattice": (3, permuto(**SIZES, n_features_per_level=4)),
    "box": (4, composite((2, {"otype": "Identity"}), (2, domain(grid(**SIZES))))),
}


@pytest.fixture
def set_deterministic():
    yield torch.use_deterministic_algorithms
    torch.use_deterministic_algorithms(False)


def results(module, x, dy):
    x = x.detach().requires_grad_()
    y = module(x)
    return y.detach(), *torch.autograd.grad(y, [x, module.params], dy)


@pytest.mark.parametrize("name", ENCODINGS)
def test_the_order_of_the_points_changes_no_result(name, set_deterministic):
    n_inputs, encoding = ENCODINGS[name]
    network = {"n_neurons": 16, "n_hidden_layers": 1, "activation": "Tanh"}
    module = tcnn.NetworkWithInputEncoding(n_inputs, 2, encoding, network, dtype=torch.float32)
    torch.manual_seed(0)
    torch.nn.init.uniform_(module.params, -0.5, 0.5)
    scattered = torch.rand(N_POINTS, n_inputs, device="cuda") * 1.5 - 0.25
    scattered[: N_POINTS // 100] = 0.3
    on_a_line = torch.linspace(0, 1, N_POINTS, device="cuda")[:, None].expand(-1, n_inputs)
    dy = torch.randn(N_POINTS, 2, device="cuda")
    for x in (scattered, on_a_line):
        set_deterministic(False)
        y, *gradients = results(module, x, dy)
        set_deterministic(True)
        expected_y, *expected = results(module, x, dy)
        assert torch.equal(y, expected_y)
        for found, wanted in zip(gradients, expected, strict=True):
            assert_close(found[-(10**6) :].cpu(), wanted[-(10**6) :].cpu(), 1e-4)
