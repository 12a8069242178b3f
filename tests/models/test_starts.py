"""The initial values of sine networks, of distance fields and of gains."""

import numpy as np
import pytest

import tinyenc
from samples import composite, grid

# Its outputs are 3 coordinates, 1 of padding, 8 features and 4 of padding.
COORDINATES_AND_GRID = composite(
    (3, {"otype": "Identity", "scale": 2, "offset": -1}, 0), (3, grid(), 0)
)
PADDING = [3, 12, 13, 14, 15]


def started(network, n_outputs=2, seed=1337):
    config = {"encoding": COORDINATES_AND_GRID, "network": {"use_bias": True} | network}
    model = tinyenc.create_model(3, n_outputs, config)
    return model, model.init_params(seed)


def assert_fills(values, bound):
    assert 0.7 * bound < min(values.max(), -values.min())
    assert np.abs(values).max() <= bound * (1 + 1e-6)


def test_a_frequency_gives_the_start_of_sitzmann_et_al():
    sine = {"otype": "Sine", "frequency": 30}
    model, params = started({"n_neurons": [64, 48], "activation": sine, "skips": [2]}, 32)
    first, second, last = model.layers(params)
    assert_fills(first.matrix, 1 / 11)
    assert_fills(second.matrix, (6 / 64) ** 0.5 / 30)
    assert_fills(last.matrix, (6 / 59) ** 0.5 / 30)
    for layer, n_inputs in (first, 11), (second, 64), (last, 59):
        assert_fills(layer.bias, n_inputs**-0.5)
    for features in first.matrix, last.matrix[:, 48:]:
        assert np.flatnonzero(~features.any(0)).tolist() == PADDING


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(
    ("network", "sphere", "tolerance"),
    [
        ({"n_neurons": [64]}, {}, 0.03),
        ({"n_neurons": [64], "weight_norm": True}, {"radius": 0.8, "inside_out": True}, 0.03),
        ({"n_neurons": [64], "activation": "Softplus"}, {}, 0.07),
        (
            {
                "n_neurons": [128] * 4,
                "activation": {"otype": "Softplus", "beta": 100},
                "skips": [2, 4],
            },
            {},
            0.04,
        ),
    ],
)
def test_a_sphere_starts_as_its_signed_distance(network, sphere, tolerance, seed):
    model, params = started(network | {"initialization": {"otype": "Sphere"} | sphere}, seed=seed)
    x = np.random.default_rng(0).random((500, 3), np.float32)
    distance = np.linalg.norm(2 * x - 1, axis=1) - sphere.get("radius", 0.5)
    y = model.forward(x, params)
    assert (
        np.abs(y[:, 0] - (-distance if sphere.get("inside_out") else distance)).mean() < tolerance
    )

    for index in (0, *network.get("skips", ())):
        assert not model.layers(params)[index].matrix[:, -13:].any()
    params[model.levels[0].offset :] = 1
    assert np.array_equal(model.forward(x, params), y)


def test_gains_start_as_the_lengths_of_the_rows_and_change_nothing_else():
    network = {"n_neurons": [8, 5], "skips": [1]}
    (plain, expected), (model, params) = started(network), started(network | {"weight_norm": True})
    end = plain.levels[0].offset
    assert np.array_equal(np.delete(params, np.s_[end : end + 8 + 5 + 16]), expected)
    lengths = [np.linalg.norm(layer.matrix, axis=1) for layer in model.layers(params)]
    np.testing.assert_allclose(params[end : end + 8 + 5 + 16], np.concatenate(lengths), 1e-6)
    assert [layer.gain for layer in plain.layers(expected)] == [None] * 3
