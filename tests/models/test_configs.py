"""What the factory makes of a whole model."""

import json

import numpy as np
import pytest

import samples
import tinyenc
from tinyenc import schemas
from tinyenc.cli import main

SMALL = {"n_neurons": 8, "n_hidden_layers": 1}
SPHERE = {"use_bias": True, "initialization": {"otype": "Sphere"}}


def create(network=SMALL, encoding=None, n_outputs=2):
    return tinyenc.create_model(3, n_outputs, {"encoding": encoding, "network": network})


def test_biases_follow_the_matrices_and_draw_no_random_numbers():
    plain, biased = (
        create({"n_neurons": [8, 5], "use_bias": b}, samples.grid()) for b in (False, True)
    )
    n_weights = 8 * 16 + 5 * 8 + 16 * 5
    assert plain.n_params == n_weights + plain.encoding.n_params
    expected = np.insert(plain.init_params(), [n_weights] * (8 + 5 + 16), 0)
    assert np.array_equal(biased.init_params(), expected)


def test_the_new_keys_are_canonical_only_when_used():
    keys = ["otype", "n_neurons", "n_hidden_layers", "activation", "output_activation"]
    assert list(create({"use_bias": False}).hyperparams()["network"]) == keys
    canonical = create({"n_neurons": [8, 5], "use_bias": True}).hyperparams()
    assert [canonical["network"][key] for key in (*keys[1:3], "use_bias")] == [[8, 5], 2, True]
    assert tinyenc.create_model(3, 2, canonical, strict=True).hyperparams() == canonical


def test_keys_that_change_nothing_leave_no_trace():
    idle = {"skips": [], "weight_norm": False, "initialization": None, "output_scale": [1, 1]}
    idle |= {
        "activation": {"otype": "softplus", "beta": 10},
        "output_activation": {"otype": "None"},
    }
    assert create(idle | {"output_offset": 0}) == create({"activation": "Softplus"})


def test_every_key_survives_the_canonical_form():
    network = SPHERE | {"skips": [5, 2], "weight_norm": True, "output_scale": [0.1, 5e6 + 0.01]}
    network |= {"activation": {"otype": "Softplus", "beta": 100}, "output_offset": [3, 3]}
    network |= {"output_activation": {"otype": "Sine", "frequency": 1}}
    canonical = create(network).hyperparams()
    changed = {"skips": [2, 5], "output_offset": 3}
    changed |= {"initialization": {"otype": "Sphere", "radius": 0.5, "inside_out": False}}
    assert canonical["network"].items() >= (network | changed).items()
    assert tinyenc.create_model(3, 2, canonical, strict=True).hyperparams() == canonical
    assert create(schemas.parse(canonical["network"])).hyperparams() == canonical


def test_an_inner_object_has_a_typed_model_and_its_unread_keys_are_noticed():
    network = schemas.CutlassMLP(activation=schemas.Softplus(beta=100))
    assert schemas.parse(network.model_dump() | {"otype": "MLP"}).activation.beta == 100
    with pytest.warns(tinyenc.ConfigWarning, match=r"network\.activation\.beta: .* for ReLU"):
        create({"activation": {"otype": "ReLU", "beta": 3}})


def test_validate_judges_a_network_together_with_its_encoding(tmp_path, capsys):
    path = tmp_path / "config.json"
    for encoding, status in (None, 0), (samples.grid(), 1):
        path.write_text(json.dumps({"encoding": encoding, "network": SPHERE}))
        assert main(["validate", str(path)]) == status
    assert "network.initialization: a Sphere needs coordinates" in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    "keys",
    [
        {"activation": {"otype": "LeakyReLU", "slope": 0.2}},
        {"output_activation": {"otype": "Sine", "frequency": 1}},
        {"skips": [1]},
        {"weight_norm": True},
        {"output_scale": 2},
        {"output_offset": [0, 1]},
        SPHERE,
    ],
    ids=lambda keys: [*keys][-1],
)
def test_our_checkpoints_hold_a_key_that_tiny_cuda_nns_files_refuse(keys, tmp_path, capsys):
    model, path = create(SMALL | keys), tmp_path / "model.safetensors"
    tinyenc.save(path, model, model.init_params())
    assert tinyenc.load_model(path)[0] == model
    assert main(["convert", str(path), str(tmp_path / "out.msgpack"), "--to", "tcnn"]) == 1
    assert f"network.{[*keys][-1]}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"network": {"n_neurons": 4097}}, r"network\.n_neurons: .* 1 to 4096, got 4097"),
        ({"network": {"n_neurons": [8, 0]}}, r"network\.n_neurons\[1\]: .* 1 to 4096, got 0"),
        ({"network": {"n_neurons": []}}, r"network\.n_neurons: .*, got an empty list"),
        ({"network": {"n_neurons": [16] * 65}}, r"network\.n_neurons: .* 64, got a list of 65"),
        ({"network": {"n_neurons": [8] * 65}}, "1 to 64, got a list of 65"),
        ({"network": {"n_hidden_layers": 65}}, r"network\.n_hidden_layers: .* 0 to 64, got 65"),
        ({"network": {"n_neurons": [8], "n_hidden_layers": 2}}, "1, the length of n_neurons"),
        ({"network": {}, "n_outputs": 2**25}, "network: expected at most 4294967295 parameters"),
        ({"n_outputs": 0}, "n_output_dims: expected an integer from 1"),
        ({"encoding": {"otype": "Empty"}}, "encoding: expected an encoding with outputs"),
        (
            {"network": {"skips": [0]}},
            r"network\.skips\[0\]: expected an integer from 1 to 5, got 0",
        ),
        ({"network": {"n_neurons": [8], "skips": [1, 2]}}, r"skips\[1\]: .* from 1 to 1, got 2"),
        ({"network": {"skips": [2, 2]}}, r"network\.skips\[1\]: expected each layer once"),
        ({"network": {"skips": 2}}, r"network\.skips: expected a list of layers, got 2"),
        ({"network": {"n_hidden_layers": 0, "skips": [1]}}, r"network\.skips: expected no layers"),
        (
            {"network": {"activation": {"beta": 1}}},
            r"network\.activation\.otype: this key is required",
        ),
        (
            {"network": {"activation": {"otype": "GELU"}}},
            r"network\.activation\.otype: expected one of",
        ),
        (
            {"network": {"activation": {"otype": "Softplus", "beta": 0}}},
            r"activation\.beta: .* above 0",
        ),
        (
            {"network": {"output_activation": {"otype": "LeakyReLU", "slope": -1}}},
            r"slope: .* 0 or more",
        ),
        (
            {"network": {"output_scale": [1, 2, 3]}},
            r"output_scale: .* list of 2, .* got a list of 3",
        ),
        ({"network": {"output_scale": []}}, r"network\.output_scale: expected a finite number"),
        (
            {"network": {"output_offset": [0, np.inf]}},
            r"output_offset\[1\]: expected a finite number",
        ),
        ({"network": {"initialization": "Sphere"}}, r"network\.initialization: expected an object"),
        ({"network": SPHERE | {"use_bias": False}}, r"network\.initialization: .* set use_bias"),
        (
            {"network": SPHERE | {"activation": "Tanh"}},
            r"initialization: .* ReLU or Softplus, got Tanh",
        ),
        ({"network": SPHERE | {"n_hidden_layers": 0}}, r"initialization: .* needs a hidden layer"),
        ({"network": SPHERE, "encoding": samples.grid()}, r"initialization: .* no Identity part"),
        ({"network": SPHERE | {"initialization": {"otype": "Sphere", "radius": 0}}}, r"\.radius: "),
        ({"network": None}, "network: expected an object, got null"),
    ],
)
def test_a_network_past_a_limit_is_refused_by_name(arguments, message):
    with pytest.raises(tinyenc.ConfigError, match=message):
        create(**arguments)


def test_a_missing_section_means_what_it_does_in_tiny_cuda_nn():
    with pytest.warns(tinyenc.ConfigWarning) as caught:
        config = tinyenc.create_model(3, 1, {"netwrok": SMALL, "loss": {}}).hyperparams()
    assert (config["encoding"]["otype"], config["network"]["n_hidden_layers"]) == ("OneBlob", 5)
    messages = [str(warning.message) for warning in caught]
    assert [message.partition(":")[0] for message in messages] == ["encoding", "network", "netwrok"]
    assert 'did you mean "network"' in messages[2]
