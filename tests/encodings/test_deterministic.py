import math

import pytest
import torch

import tinyenc
from backends import Backend, same_bits
from cases import Case, assert_all_close, inputs_for, rays, uniform
from samples import SAMPLES, grid

NGP = {"otype": "HashGrid", "per_level_scale": 1.381912879967776}


def assert_repeats(backend, enc, inputs, runs, **options):
    """`runs` lists the options of each run."""
    results = (backend.evaluate(enc, inputs, **options, **run) for run in runs)
    first = next(results)
    for run, found in zip(runs[1:], results, strict=True):
        assert [name for name in first if not same_bits(first[name], found[name])] == [], run


def test_agrees_with_the_reference(backend, case, dtype):
    case.check(backend, case.inputs(dtype=dtype), deterministic=True)


def test_every_encoding_repeats(backend, case):
    inputs = inputs_for(case.enc, rays(5000, case.enc.n_input_dims).float())
    runs = [{"n_threads": count} for count in (1, 2, 7)]
    assert_repeats(backend, case.enc, inputs, runs, deterministic=True)


@pytest.mark.parametrize("name", ["grid", "lod-soft"])
def test_the_cpu_gives_the_same_bits_on_any_number_of_threads(name):
    enc = tinyenc.create(*SAMPLES[name])
    inputs = inputs_for(enc, rays(2**15 + 3, enc.n_input_dims).float())
    runs = [{"n_threads": count, "deterministic": count % 2 == 0} for count in range(1, 41)]
    assert_repeats(Backend("cpu"), enc, inputs, runs, wanted=["y", "dx", "dparams", "ddparams"])


@pytest.mark.cuda
@pytest.mark.parametrize("along_rays", [False, True])
def test_20_runs_of_training_on_a_gpu(along_rays):
    enc = tinyenc.create(3, NGP)
    x = rays(2**18, 3) if along_rays else uniform(2**18, 3, seed=0, low=0)
    inputs = inputs_for(enc, x.float(), output_dtype=torch.float16)
    inputs = {name: inputs[name] for name in ("x", "params", "dy")}
    runs = [{"deterministic": True}] * 20
    assert_repeats(Backend("cuda"), enc, inputs, runs, wanted=["dx", "dparams"])


@pytest.mark.parametrize("scale", [0, 1e-30, 1e-8, 1e8, 1e30])
@pytest.mark.parametrize("name", ["grid", "permuto", "product"])
def test_gradients_of_any_size_keep_their_precision(backend, name, scale):
    case = Case(*SAMPLES[name])
    inputs = case.inputs()
    inputs["dy"] *= scale
    case.check(backend, inputs, deterministic=True)


def test_a_sum_of_equal_terms_does_not_overflow(backend):
    enc = tinyenc.create(2, grid(interpolation="Nearest", n_levels=1))
    inputs = inputs_for(enc, torch.full((2**18, 2), 0.4))
    inputs["dy"][:] = torch.tensor([1.75, -1.75])
    dparams = backend.evaluate(enc, inputs, ["dparams"], deterministic=True)["dparams"]
    assert dparams[dparams != 0].tolist() == [1.75 * 2**18, -1.75 * 2**18]


def test_accumulates(backend):
    case = Case(*SAMPLES["overlap"])
    inputs, before = case.inputs(), uniform(case.enc.n_params, seed=5).float()
    wanted = ["dparams", "ddparams"]
    found = backend.evaluate(case.enc, inputs, wanted, add_to=before, deterministic=True)
    assert_all_close(found, {name: case.expected(inputs)[name] + before for name in wanted})


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("value", [math.inf, -math.inf, math.nan])
@pytest.mark.parametrize("name", ["grid", "permuto"])
def test_an_overflow_upstream_reaches_the_gradient(backend, name, value, deterministic):
    """Loss scaling looks for it there."""
    case = Case(*SAMPLES[name])
    inputs = case.inputs()
    inputs["dy"][40, 3] = value
    found = backend.evaluate(case.enc, inputs, ["dparams", "ddparams"], deterministic=deterministic)
    is_reached = ~case.expected(inputs)["dparams"].isfinite()
    assert is_reached.any()
    assert not any(gradient[is_reached].isfinite().any() for gradient in found.values())
