"""`module.layers` and `module.load_layers`, against PyTorch's own layers."""

import pytest
import torch
from torch import nn

import tinyenc.torch as tcnn
from samples import composite, grid

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.* is deprecated")

HARMONICS = {"otype": "SphericalHarmonics", "degree": 3}
PARTS = [{"otype": "Identity"}, grid(n_features_per_level=4, n_levels=2), HARMONICS]
# It is padded between its first two parts, and in front of its last.
ENCODING = composite(*((3, part, 0) for part in PARTS))
NETWORK = {"n_neurons": [7, 12], "activation": "Tanh", "use_bias": True, "skips": [2]}
NORMS = {
    "plain": lambda linear: linear,
    "older": nn.utils.weight_norm,
    "newer": nn.utils.parametrizations.weight_norm,
    "by-column": lambda linear: nn.utils.weight_norm(linear, dim=1),
}


def module_of(device="cpu", **keys):
    return tcnn.NetworkWithInputEncoding(
        3, 2, ENCODING, NETWORK | keys, dtype=torch.float32, device=device
    )


def linears_for(n_features):
    return [nn.Linear(n_features, 7), nn.Linear(7, 12, bias=False), nn.Linear(12 + n_features, 2)]


@pytest.mark.parametrize("weight_norm", [False, True])
@pytest.mark.parametrize(
    ("norm", "configs"), [*((norm, PARTS) for norm in NORMS), ("plain", [ENCODING])]
)
def test_the_module_computes_what_the_layers_computed(norm, configs, weight_norm, device):
    torch.manual_seed(0)
    module, x = module_of(device, weight_norm=weight_norm), torch.rand(20, 3)
    encodings = [tcnn.Encoding(3, config, device="cpu") for config in configs]
    with torch.no_grad():
        table = max((each.params for each in encodings), key=len).uniform_(-1, 1)
        module.params.fill_(7)[-len(table) :] = table
        features = torch.cat([each(x) for each in encodings], 1)
        first, second, last = linears = [
            NORMS[norm](each) for each in linears_for(features.shape[1])
        ]
        for params in nn.ModuleList(linears).parameters():
            params.normal_(std=0.5)

    module.load_layers(linears)
    expected = last(torch.cat([second(first(features).tanh()).tanh(), features], 1))
    torch.testing.assert_close(module(x.to(device)).cpu(), expected, rtol=1e-4, atol=1e-5)
    assert not module.layers[-1].matrix[2:].any()
    if weight_norm and norm == "older":
        assert torch.equal(module.layers[1].matrix.cpu(), second.weight_v)
        assert torch.equal(module.layers[1].gain.cpu(), second.weight_g[:, 0])


@pytest.mark.parametrize(
    ("keys", "change", "error", "message"),
    [
        (
            {},
            lambda each: each[:2],
            ValueError,
            "linears: expected 3 layers, as the module has, got 2",
        ),
        (
            {},
            lambda each: each[0],
            TypeError,
            "linears: expected a list of torch.nn.Linear, got Linear",
        ),
        ({}, lambda each: [each[0], nn.ReLU(), *each[1:]], TypeError, r"linears\[1\]: .* got ReLU"),
        (
            {},
            lambda each: [*each[:2], nn.Linear(12, 2)],
            ValueError,
            r"linears\[2\]: .* \[2, 32\], got \[2, 12\]; a skip",
        ),
        ({}, lambda each: [nn.Linear(20, 8), *each[1:]], ValueError, r"\[7, 20\], got \[8, 20\]"),
        ({"use_bias": False}, lambda each: each, ValueError, r"linears\[0\]: .* set use_bias"),
    ],
)
def test_layers_that_do_not_fit_change_nothing(keys, change, error, message):
    module = module_of(**keys)
    before = module.params.clone()
    with pytest.raises(error, match=message):
        module.load_layers(change(linears_for(20)))
    assert torch.equal(module.params, before)


def test_the_layers_are_views_that_gradients_pass_through():
    module = module_of(weight_norm=True)
    matrix, bias = last = module.layers[-1]
    assert (matrix.shape, bias.shape, last.gain.shape) == ((16, 12 + 32), (16,), (16,))
    with torch.no_grad():
        last.gain.zero_()
        bias[:2] = torch.tensor([3, 4])
    assert module(torch.rand(1, 3)).tolist() == [[3, 4]]
    module.layers[0].matrix.sum().backward()
    assert module.params.grad.nonzero().flatten().tolist() == list(range(7 * 32))
    assert tcnn.Encoding(3, ENCODING, device="cpu").layers == []
