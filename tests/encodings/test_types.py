"""Parameters and outputs of every type."""

import itertools

import pytest
import torch

import tinyenc
from backends import DTYPES
from cases import Case, inputs_for, uniform
from samples import SAMPLES, grid, permuto

HALVES = [torch.float16, torch.bfloat16]


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_every_encoding_in_16_bits(backend, case, half):
    case.check(backend, case.inputs(params_dtype=half, output_dtype=half))


@pytest.mark.parametrize(("params", "output"), list(itertools.product(DTYPES, DTYPES)), ids=str)
def test_every_mixture(backend, dtype, params, output):
    case = Case(*SAMPLES["concatenation"])
    case.check(backend, case.inputs(dtype=dtype, params_dtype=params, output_dtype=output))


@pytest.mark.parametrize("n_features", [1, 4, 8])
@pytest.mark.parametrize("half", HALVES, ids=str)
@pytest.mark.parametrize("table", [grid, permuto])
def test_every_row_width_in_16_bits(backend, table, half, n_features):
    case = Case(3, table(n_features_per_level=n_features, n_levels=5))
    case.check(backend, case.inputs(params_dtype=half, output_dtype=half))


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_conversions_round_to_nearest_even_over_the_whole_range(backend, half):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(half)
    finite = every[every.isfinite()].double().sort().values
    past_the_end = finite[-1] + (finite[-1] - finite[-2]) / 2
    ties = torch.cat([(finite[1:] + finite[:-1]) / 2, torch.stack([past_the_end, -past_the_end])])
    ties = ties.float()
    x = torch.cat([every.float(), ties, ties.nextafter(2 * ties), ties.nextafter(0 * ties)])

    enc = tinyenc.create(1, {"otype": "Identity"})
    inputs = inputs_for(enc, x[:, None], output_dtype=half)
    inputs["dy"][: len(every), 0] = every
    found = backend.evaluate(enc, inputs, ["y", "dx"])
    exactly = {"rtol": 0, "atol": 0, "equal_nan": True}
    torch.testing.assert_close(found["y"], x[:, None].to(half), **exactly)
    torch.testing.assert_close(found["dx"], inputs["dy"].float(), **exactly)


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_sums_are_wider_than_16_bits(backend, half):
    enc = tinyenc.create(2, grid(interpolation="Nearest", n_levels=1))
    inputs = inputs_for(enc, uniform(5001, 2, seed=0, low=0.4, high=0.45).float(), half, half)
    inputs["dy"].fill_(1)
    dparams = backend.evaluate(enc, inputs, ["dparams"])["dparams"]
    assert dparams[dparams != 0].tolist() == [5001, 5001]
