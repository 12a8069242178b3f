"""Batches of every size, wild points in them, and equal bits from run to run."""

import math

import pytest
import torch

import vectors
from backends import Backend, same_bits, view_of
from cases import without
from models.model_cases import SHAPES, TOLERANCES, ModelCase

each_type = pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
PER_POINT = ("x", "dy", "u", "v")


def tiled(inputs, n_points):
    """The points over and over, so that a small reference serves a large batch."""
    index = torch.arange(n_points) % len(inputs["x"])
    return inputs | {name: inputs[name][index] for name in PER_POINT if name in inputs}


def tiled_results(case, inputs, copies):
    return {
        name: values * copies if values.dim() == 1 else values.repeat(copies, 1)
        for name, values in case.expected(inputs).items()
    }


@each_type
@pytest.mark.parametrize("n_points", [0, 1, 127])
@pytest.mark.parametrize("name", ["ngp", "bare", "wide"])
def test_small_batches(backend, name, n_points, dtype):
    case = ModelCase(*SHAPES[name])
    case.check(backend, dtype, tiled(case.inputs(dtype), n_points), taped=True)


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, torch.float16) for name in SHAPES]
    + [(name, torch.float32) for name in ("sdf", "narrow", "bare", "skip")],
    ids=str,
)
def test_a_batch_that_takes_each_block_through_several_tiles(name, dtype):
    case = ModelCase(*SHAPES[name])
    inputs = case.inputs(dtype, 151)
    copies = (40_000 if name == "wide-ends" else 150_000) // len(inputs["x"])
    large = tiled(inputs, copies * len(inputs["x"]))
    found = Backend("cuda").evaluate(case.model, large, network_dtype=dtype, taped=True)
    case.assert_close(found, tiled_results(case, inputs, copies), dtype)


@pytest.mark.unsanitized
def test_twelve_million_points(device):
    case = ModelCase(*SHAPES["narrow"])
    dtype = torch.float16 if device == "cuda" else torch.float32
    inputs = without(case.inputs(dtype, 100), "u", "v")
    copies = 12_600_000 // len(inputs["x"])
    arrays = {name: values.to(device) for name, values in inputs.items()}
    arrays |= {name: arrays[name].repeat(copies, 1) for name in ("x", "dy")}
    results = {"y": "dy", "dx": "x", "dparams": "params"}
    arrays |= {name: torch.full_like(arrays[like], math.nan) for name, like in results.items()}
    views = {name: view_of(array) for name, array in arrays.items()}
    Backend(device).run(case.model, views, network_dtype=dtype, taped=True)

    expected = case.expected(inputs)
    for name in ("y", "dx"):
        copied = arrays[name].view(copies, *expected[name].shape)
        for extreme in copied.amin(0), copied.amax(0):
            vectors.assert_close(extreme.double().cpu(), expected[name], TOLERANCES[dtype], name)
    # Float32 drifts when a table's row gets the same term a hundred thousand times.
    vectors.assert_close(arrays["dparams"].cpu() / copies, expected["dparams"], 1e-2)


@each_type
@pytest.mark.parametrize("wild", [math.nan, math.inf, 1e30])
@pytest.mark.parametrize("name", ["ngp", "bare", "uneven"])
def test_a_wild_point_spoils_no_other(backend, name, wild, dtype):
    case = ModelCase(*SHAPES[name])
    inputs = case.inputs(dtype)
    expected = case.expected(inputs)
    inputs["x"][5] = wild
    found = backend.evaluate(case.model, inputs, network_dtype=dtype)
    if math.isnan(wild):
        assert found["y"][5].isnan().all()
    others = torch.arange(len(inputs["x"])) != 5
    found, expected = (
        {name: values[others] for name, values in results.items() if values.dim() == 2}
        for results in (found, expected)
    )
    case.assert_close(found, expected, dtype)


@pytest.mark.parametrize("name", ["ngp", "wide"])
def test_an_overflow_gives_a_gradient_that_is_not_finite(backend, name):
    case = ModelCase(*SHAPES[name])
    inputs = case.inputs(torch.float16)
    # On a GPU the loss scale takes a finite float16 past the largest.
    inputs["dy"][3, 0] = 6e4 if backend.device == "cuda" else math.inf
    found = backend.evaluate(case.model, inputs, ["dparams"], network_dtype=torch.float16)
    assert not found["dparams"].isfinite().all()


@each_type
@pytest.mark.parametrize("name", ["sdf", "narrow", "uneven", "wide-skips"])
def test_the_deterministic_mode_gives_the_same_bits(device, name, dtype):
    case = ModelCase(*SHAPES[name])
    inputs = case.inputs(dtype)
    copies = 20 if device == "cpu" else 100
    large = tiled(inputs, copies * len(inputs["x"]))
    first, *others = (
        Backend(device).evaluate(
            case.model, large, network_dtype=dtype, deterministic=True, n_threads=n_threads
        )
        for n_threads in (1, 2, 5)
    )
    case.assert_close(first, tiled_results(case, inputs, copies), dtype)
    assert all(same_bits(first[name], run[name]) for run in others for name in first)
