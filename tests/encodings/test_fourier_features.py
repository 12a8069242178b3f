import numpy as np
import pytest

import tinyenc
from cases import Case, inputs_for, uniform


def fourier(**keys):
    return {"otype": "FourierFeatures", **keys}


@pytest.mark.parametrize(
    ("n_inputs", "keys"),
    [(3, {}), (1, {"sigma": 3000, "n_frequencies": 7}), (32, {"n_frequencies": 50, "seed": 3})],
    ids=["default", "high", "widest"],
)
def test_it_agrees_with_the_reference(backend, n_inputs, keys, dtype):
    case = Case(n_inputs, fourier(**keys), alignment=16)
    case.check(backend, inputs_for(case.enc, uniform(67, n_inputs, seed=0).to(dtype)))


def test_the_sines_come_first_and_then_ones_pad():
    enc = tinyenc.create(2, fourier(frequencies=[[1, 0], [0, 2], [1, 1]]), alignment=8)
    assert np.allclose(enc.forward([[0.25, 0.25]]), [[1, 0, 0, 0, -1, -1, 1, 1]])


def test_the_canonical_form_holds_a_normal_matrix():
    config = tinyenc.canonicalize(4, fourier(n_frequencies=1024, sigma=3))
    assert config.keys() == {"otype", "frequencies"}
    matrix = np.array(config["frequencies"]) / 3
    assert matrix.shape == (1024, 4)
    assert np.allclose(
        [matrix.mean(), matrix.std(), (abs(matrix) < 1).mean()], [0, 1, 0.68], atol=0.04
    )
    assert tinyenc.canonicalize(4, config) == config
    assert tinyenc.canonicalize(4, fourier(n_frequencies=1024, sigma=3, seed=1)) != config
