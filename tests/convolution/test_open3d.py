"""What a layer of Open3D brings along: its state dict, its arguments and its initial values."""

import math

import pytest
import torch
from torch import nn

import tinyenc
import tinyenc.torch as tcnn
from tinyenc import schemas

DEFAULTS = {
    "kernel_size": (3, 3, 3),
    "activation": None,
    "use_bias": True,
    "align_corners": True,
    "coordinate_mapping": "ball_to_cube_radial",
    "interpolation": "linear",
    "normalize": True,
    "radius_search_ignore_query_points": False,
    "radius_search_metric": "L2",
    "offset": None,
    "window_function": None,
    "use_dense_layer_for_center": False,
}


def layer(**config):
    return tcnn.ContinuousConv(4, 8, config, device="cpu", strict=True)


def test_its_defaults_are_ours():
    expected = layer(kernel_size=3).hyperparams()
    assert layer(**DEFAULTS).hyperparams() == expected
    assert layer(**DEFAULTS | {"offset": torch.zeros(3)}).hyperparams() == expected
    assert layer(**schemas.ContinuousConv(**DEFAULTS).model_dump()).hyperparams() == expected
    assert schemas.ContinuousConv(activation="relu").activation == "ReLU"


@pytest.mark.parametrize(
    "function", [torch.relu, nn.functional.leaky_relu, nn.LeakyReLU(), nn.Tanh(), torch.sigmoid]
)
def test_an_activation_may_be_a_function(function):
    plain, activated = layer(extent=1), layer(extent=1, activation=function)
    activated.load_state_dict(plain.state_dict())
    call = torch.randn(9, 4), torch.rand(9, 3)
    torch.testing.assert_close(activated(*call), function(plain(*call)))


@pytest.mark.parametrize(
    ("key", "function", "remedy"),
    [
        ("activation", nn.LeakyReLU(0.2), "apply it to the module's output"),
        ("window_function", lambda x: 1 - x, "pass it as window_function="),
        ("kernel_initializer", nn.init.zeros_, "call it on module.kernel"),
    ],
)
def test_another_function_is_refused_with_a_remedy(key, function, remedy):
    with pytest.raises(tinyenc.ConfigError, match=f"{key}: a config cannot hold .*; {remedy}"):
        layer(**{key: function})


def test_a_seed_gives_the_values_that_it_gives_there():
    torch.manual_seed(3)
    module = layer(use_dense_layer_for_center=True)
    torch.manual_seed(3)
    torch.rand(8, 4)  # `nn.Linear` draws values of its own first.
    bound = math.sqrt(6 / (4 + 8))
    torch.testing.assert_close(module.dense.weight, torch.empty(8, 4).uniform_(-bound, bound))
    torch.testing.assert_close(module.kernel, torch.empty(4, 4, 4, 4, 8).uniform_(-0.05, 0.05))
    assert not module.bias.any()


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("offset", [[0.0, 0, 0], [0.5, -0.25, 0]])
def test_a_state_dict_brings_its_offset(offset, align_corners, tmp_path):
    config = {"extent": 1, "align_corners": align_corners, "use_dense_layer_for_center": True}
    original = layer(**config, offset=None if align_corners else offset)
    saved = {f"0.{key}": value for key, value in original.state_dict().items()}
    assert "0.offset" not in saved
    saved["0.offset"] = torch.tensor(offset)
    moved, again = nn.Sequential(layer(**config)), nn.Sequential(layer(**config))
    moved.load_state_dict(saved)
    again.load_state_dict(moved.state_dict())
    moved[0].save(tmp_path / "a")
    call = torch.randn(9, 4), torch.rand(9, 3)
    for other in (moved[0], again[0], tcnn.load(tmp_path / "a", device="cpu")):
        assert torch.equal(other(*call), original(*call))
    assert "0.offset" in saved


def test_a_bad_offset_in_a_state_dict_is_refused():
    module = layer(align_corners=False)
    with pytest.raises(tinyenc.ConfigError, match=r"offset: .* 3 numbers, got a list of 2"):
        module.load_state_dict(module.state_dict() | {"offset": torch.ones(2)})
