"""What the factory makes of a whole model."""

import numpy as np
import pytest

import samples
import tinyenc

SMALL = {"n_neurons": 8, "n_hidden_layers": 1}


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


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"network": {"n_neurons": 4097}}, r"network\.n_neurons: .* 1 to 4096, got 4097"),
        ({"network": {"n_neurons": [8, 0]}}, r"network\.n_neurons\[1\]: .* 1 to 4096, got 0"),
        ({"network": {"n_neurons": []}}, r"network\.n_neurons: .* 1 to 64, got a list of 0"),
        ({"network": {"n_neurons": [8] * 65}}, "1 to 64, got a list of 65"),
        ({"network": {"n_hidden_layers": 65}}, r"network\.n_hidden_layers: .* 0 to 64, got 65"),
        ({"network": {"n_neurons": [8], "n_hidden_layers": 2}}, "1, the length of n_neurons"),
        ({"network": {}, "n_outputs": 2**25}, "network: expected at most 4294967295 parameters"),
        ({"n_outputs": 0}, "n_output_dims: expected an integer from 1"),
        ({"encoding": {"otype": "Empty"}}, "encoding: expected an encoding with outputs"),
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
