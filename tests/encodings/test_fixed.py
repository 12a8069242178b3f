"""The encodings without parameters, at the ends of their ranges."""

import math

import numpy as np
import pytest
import torch

import tinyenc
import vectors
from cases import TOLERANCES, Case, inputs_for, uniform


@pytest.mark.parametrize("degree", range(1, 9))
def test_every_degree_of_harmonics(backend, degree):
    Case(3, {"otype": "SphericalHarmonics", "degree": degree}).check(backend)


def test_harmonics_are_orthonormal(backend):
    # This quadrature is exact for products of harmonics up to degree 8.
    z, weights = map(torch.from_numpy, np.polynomial.legendre.leggauss(8))
    z, angle = torch.cartesian_prod(z, torch.arange(16).double() * math.pi / 8).T
    radius = (1 - z * z).sqrt()
    directions = torch.stack([radius * angle.cos(), radius * angle.sin(), z], -1)
    enc = tinyenc.create(3, {"otype": "SphericalHarmonics", "degree": 8})
    y = backend.evaluate(enc, inputs_for(enc, (directions + 1) / 2), ["y"])["y"]
    areas = weights.repeat_interleave(16)[:, None] * math.pi / 8
    vectors.assert_close(y.T @ (areas * y), torch.eye(64), TOLERANCES[torch.float64])


@pytest.mark.parametrize("n_frequencies", [1, 12, 24])
def test_high_frequencies_keep_their_digits(backend, n_frequencies, dtype):
    case = Case(2, {"otype": "Frequency", "n_frequencies": n_frequencies})
    case.check(backend, inputs_for(case.enc, uniform(67, 2, seed=0).to(dtype)))


@pytest.mark.parametrize("otype", ["Frequency", "TriangleWave"])
def test_the_highest_frequency(backend, otype):
    case = Case(1, {"otype": otype, "n_frequencies": 64})
    x = uniform(67, 1, seed=0) * 2.0**-63
    case.check(backend, inputs_for(case.enc, x.float()), wanted=["y"])


def test_the_triangle_wave_has_the_slope_from_the_right(backend, dtype):
    case = Case(1, {"otype": "TriangleWave", "n_frequencies": 4})
    case.check(backend, inputs_for(case.enc, torch.arange(-40, 40, dtype=dtype)[:, None] / 32))


@pytest.mark.parametrize("n_bins", [2, 4, 64, 1024])
def test_every_size_of_blob(backend, n_bins):
    case = Case(1, {"otype": "OneBlob", "n_bins": n_bins})
    x = torch.cat([uniform(30, 1, seed=0, low=0), torch.arange(9)[:, None] / 8])
    y = case.check(backend, inputs_for(case.enc, x.float()))["y"]
    torch.testing.assert_close(y.sum(-1), torch.ones(len(x)))


def test_one_bin_holds_the_whole_blob(backend):
    case = Case(2, {"otype": "OneBlob", "n_bins": 1})
    case.check(backend, case.inputs(low=-1.5, high=2.5))


@pytest.mark.parametrize("config", [{"otype": "Identity"}, {"otype": "OneBlob", "n_bins": 2}])
def test_1024_inputs(backend, config):
    case = Case(1024, config)
    case.check(backend, inputs_for(case.enc, uniform(35, 1024, seed=0, low=0).float()))
