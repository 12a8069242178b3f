"""What `tinyenc.Model` adds to the calls that it shares with an encoding."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

import reference
import samples
import tinyenc
import vectors

NETWORK = {"n_neurons": [24, 8], "activation": "Tanh", "use_bias": True}
CONFIG = {"encoding": samples.grid(interpolation="Smoothstep"), "network": NETWORK}


@pytest.fixture
def model():
    return tinyenc.create_model(3, 2, CONFIG)


def test_every_call_agrees_with_the_reference(model):
    generator = np.random.default_rng(0)
    (x, v), dy = generator.random((2, 4, 5, 3)), generator.random((4, 5, 2))
    params = vectors.params(model.n_params).astype(np.float64) / 2
    function = reference.build_model(3, 2, CONFIG)
    expected = reference.evaluate(function, *map(torch.from_numpy, (x, params, dy, v)))
    found = [
        model.forward(x, params),
        *model.backward(x, params, dy),
        *model.double_backward(x, params, dy, v),
    ]
    for result, (name, exact) in zip(found, expected.items(), strict=True):
        vectors.assert_close(result, exact, 1e-9, name)
    vectors.assert_close(model.jvp(x, params, dx=v), expected["ddy"], 1e-9)


def test_the_layers_and_the_encoding_make_up_the_model(model):
    params, x = vectors.params(model.n_params), np.random.default_rng(0).random((7, 3))
    layers = model.layers(params)
    assert [layer.matrix.shape for layer in layers] == [(24, 16), (8, 24), (16, 8)]
    assert all(np.shares_memory(values, params) for layer in layers for values in layer)

    y = model.encoding.forward(x, params[model.levels[0].offset :])
    for matrix, bias in layers[:-1]:
        y = np.tanh(y @ matrix.T + bias)
    y = y @ layers[-1].matrix.T + layers[-1].bias
    vectors.assert_close(model.forward(x, params), y[:, :2], 1e-9)


def test_a_bare_network_has_an_identity_encoding_and_no_biases():
    model = tinyenc.create_model(3, 1, {"encoding": None, "network": {}}, strict=True)
    assert model.encoding == tinyenc.create(3, {"otype": "Identity"}, alignment=16)
    assert [layer.bias for layer in model.layers(model.init_params())] == [None] * 6


def test_a_model_is_a_value(model):
    twins = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    twins.append(tinyenc.create_model(3, 2, model.hyperparams(), strict=True))
    assert {model, *twins} == {model}
    assert model not in (tinyenc.create_model(3, 1, CONFIG), model.encoding)
    assert repr(model).startswith("<tinyenc.Model Grid, CutlassMLP: 3 -> 2, ")


def test_mistakes_are_explained(model):
    with pytest.raises(
        ValueError, match=rf"params: expected shape \[{model.n_params}\], got \[3\]"
    ):
        model.layers(np.zeros(3))
    with pytest.raises(TypeError, match="params: expected an array, got list"):
        model.layers([1.0])
    with pytest.raises(TypeError, match=r"made by tinyenc\.create_model"):
        tinyenc.Model(3, 2, CONFIG)
    with pytest.raises(tinyenc.ConfigError, match=r"^network\.activation: "):
        tinyenc.create_model(3, 2, CONFIG | {"network": {"activation": "Step"}})
    with pytest.raises(tinyenc.ConfigError, match=r"^network: expected JSON data, got a set"):
        tinyenc.create_model(3, 2, CONFIG | {"network": {1}})
    with pytest.warns(tinyenc.ConfigWarning, match="network"):
        tinyenc.create_model(3, 2, {"encoding": None})


def test_a_model_is_saved_loaded_and_run_without_pytorch(tmp_path):
    program = f"""
import sys, numpy as np, tinyenc
from tinyenc.cli import main
sys.modules["torch"] = None
model, x = tinyenc.create_model(3, 2, {CONFIG}), np.random.rand(4, 5, 3).astype("f")
tinyenc.save("model", model, model.init_params())
loaded, params = tinyenc.load_model("model")
assert loaded == model and np.array_equal(params, model.init_params())
np.save("x.npy", x)
assert main(["predict", "model", "x.npy", "y.npy"]) == 0
assert np.array_equal(np.load("y.npy"), model.forward(x, params))
"""
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
