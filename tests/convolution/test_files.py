"""Modules in checkpoints."""

import pytest
import torch

import tinyenc
import tinyenc.torch as tcnn
import vectors
from tinyenc.checkpoint import _container
from tinyenc.cli import main

VERSION_1 = vectors.DATA / "continuous-conv" / "version-1.safetensors"
CONFIG = {"extent": 3, "kernel_size": [1, 2, 3], "use_dense_layer_for_center": True}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "convolution.safetensors"


@pytest.mark.parametrize("kind", [tcnn.ContinuousConv, tcnn.ContinuousConvTranspose])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_a_module_comes_back(kind, dtype, path, device):
    module = kind(2, 3, CONFIG | {"use_bias": dtype != torch.float64}, device=device).to(dtype)
    module.save(path)
    state = torch.get_rng_state()
    loaded = tcnn.load(path, device=device)
    assert torch.equal(state, torch.get_rng_state())
    assert type(loaded) is kind and loaded.hyperparams() == module.hyperparams()
    torch.testing.assert_close(loaded.state_dict(), module.state_dict(), atol=0, rtol=0)
    assert all(parameter.requires_grad for parameter in loaded.parameters())
    call = torch.rand(9, 2, device=device), torch.rand(9, 3, device=device)
    torch.testing.assert_close(loaded(*call), module(*call))


def test_a_file_of_version_1_keeps_its_meaning():
    module = tcnn.load(VERSION_1, device="cpu")
    assert type(module) is tcnn.ContinuousConvTranspose
    assert torch.equal(module.kernel, torch.arange(12.0).view(1, 2, 3, 2, 1))
    # Two points, each alone and so at the filter's centre: the mean of cells (2, 3) and (8, 9).
    y = module(torch.eye(2), torch.tensor([[0.0, 0, 0], [9, 9, 9]]))
    assert y.flatten().tolist() == [5 + 10 + 0.5, 6 + 20 + 0.5]


def test_any_damage_is_found(path):
    whole = VERSION_1.read_bytes()
    for i in range(0, len(whole), 7):
        for damaged in (whole[:i], whole[:i] + bytes([whole[i] ^ 4]) + whole[i + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(tinyenc.CheckpointError):
                tcnn.load(path, device="cpu")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"in_channels": 2**20}, "the sizes disagree with the config"),
        ({"config": {"dilation": 2}}, "the config in the file is not valid"),
        ({"groups": 2}, "header.groups"),
    ],
)
def test_a_header_that_does_not_fit(change, message, path):
    header = {"kind": "convolution", "in_channels": 1, "out_channels": 1, "config": {}}
    _container.write(path, header | {"metadata": {}} | change, {})
    with pytest.raises(tinyenc.CheckpointError, match=message):
        tcnn.load(path)


def test_it_is_not_taken_for_an_encoding():
    with pytest.raises(tinyenc.CheckpointError, match="got the kind 'convolution'"):
        tinyenc.load(VERSION_1)
    with pytest.raises(tinyenc.CheckpointError, match="takes no n_input_dims="):
        tcnn.load(VERSION_1, n_input_dims=3)


def test_a_bias_or_a_dense_map_can_be_added_and_taken_away(path):
    module = tcnn.ContinuousConv(2, 3, {"extent": 1}, device="cpu")
    module.bias, module.dense = None, torch.nn.Linear(2, 3, bias=False)
    module.save(path)
    loaded, call = tcnn.load(path, device="cpu"), (torch.rand(9, 2), torch.rand(9, 3))
    assert loaded.bias is None and loaded.hyperparams()["use_dense_layer_for_center"]
    assert torch.equal(loaded(*call), module(*call))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("kernel", torch.nn.Parameter(torch.ones(4, 4, 4, 3, 2)), r"shape \[4, 4, 4, 2, 3\], got"),
        ("kernel", None, "kernel: expected a floating-point tensor, got NoneType"),
        ("bias", torch.nn.Parameter(torch.ones(1)), r"bias: expected the shape \[3\], got \[1\]"),
        ("dense", torch.nn.Linear(3, 2, bias=False), "dense.weight: expected the shape"),
        ("dense", torch.nn.Linear(2, 3), "dense: expected a linear map with no bias"),
        ("in_channels", 5, "in_channels: this cannot change"),
        ("out_channels", "3", "out_channels: this cannot change"),
    ],
)
def test_what_could_not_be_saved_is_refused_when_it_is_set(name, value, message, path):
    module = tcnn.ContinuousConv(2, 3, device="cpu")
    with pytest.raises((TypeError, ValueError, AttributeError), match=message):
        setattr(module, name, value)
    module.save(path)


def test_parameters_that_the_config_does_not_describe_are_not_saved(path):
    module = tcnn.ContinuousConv(2, 3, device="cpu")
    module.bias.data = torch.zeros(4)
    with pytest.raises(ValueError, match="parameters: expected the shapes"):
        module.save(path)
    assert not path.exists()


def test_the_commands_read_it(path, capsys):
    for command in ("validate", "inspect", "canonicalize"):
        assert main([command, str(VERSION_1)]) == 0
        assert "ContinuousConvTranspose" in capsys.readouterr().out
    path.write_bytes(VERSION_1.read_bytes()[:-1] + b"\xff")
    assert main(["validate", str(path)]) == 1
    assert "the file is damaged" in capsys.readouterr().out
