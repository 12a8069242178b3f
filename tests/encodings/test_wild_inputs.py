"""NaN, infinite and huge coordinates. Small enough to run under compute-sanitizer."""

import math

import pytest
import torch

import tinyenc
from backends import POINT_RESULTS
from cases import Case, assert_all_close, inputs_for, rays, without
from samples import grid, permuto

MAGNITUDES = [math.nan, math.inf, 3.4e38, 1e20, 2.0**32, 2.0**31, 2.0**24, 1e4, 1e-42]
WILD = torch.tensor([sign * magnitude for magnitude in MAGNITUDES for sign in (1, -1)])

TABLES = {
    "dense": (3, without(grid(type="Dense", n_levels=3), "log2_hashmap_size")),
    "tiled": (3, without(grid(type="Tiled", base_resolution=5), "log2_hashmap_size")),
    "legacy": (3, grid(legacy_indexing=True, n_features_per_level=1)),
    "nearest": (2, grid(interpolation="Nearest", n_features_per_level=8)),
    "rng": (2, grid(hash="Rng", log2_hashmap_size=6)),
    "grid-5d": (5, grid(n_features_per_level=4)),
    "permuto-1d": (1, permuto()),
    "permuto-3d": (3, permuto(n_features_per_level=8)),
    "permuto-12d": (12, permuto()),
}


def check_isolation(backend, case, dtype, **options):
    """Every third point is wild: in one coordinate, then in all, then in all differently."""
    tame = case.inputs(9 * len(WILD), dtype)
    x, n_dims = tame["x"].clone(), case.enc.n_input_dims
    one, every, mixed = x[::3].split(len(WILD))
    steps = torch.arange(len(WILD))
    wild = torch.where(WILD.abs() == 3.4e38, WILD.sign().to(dtype) * torch.finfo(dtype).max, WILD)
    one[steps, steps % n_dims] = wild
    every[:] = wild[:, None]
    mixed[:] = wild[(steps[:, None] + 5 * torch.arange(n_dims)) % len(WILD)]

    found = backend.evaluate(case.enc, {**tame, "x": x}, **options)
    expected = backend.evaluate(case.enc, tame, POINT_RESULTS, **options)
    is_tame = torch.arange(len(x)) % 3 > 0
    assert torch.equal(found["y"][is_tame], expected["y"][is_tame])
    assert_all_close(*({k: r[k][is_tame] for k in POINT_RESULTS} for r in (found, expected)))


def test_no_other_point_changes(backend, case, dtype):
    check_isolation(backend, case, dtype)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("name", TABLES)
def test_every_way_of_indexing_stays_in_its_table(backend, name, deterministic):
    case = Case(*TABLES[name])
    check_isolation(backend, case, torch.float32, deterministic=deterministic)


@pytest.mark.parametrize("name", ["dense", "tiled", "legacy", "nearest", "rng"])
def test_far_cells_wrap_as_32_bit_integers(backend, name):
    case = Case(*TABLES[name])
    inputs = case.inputs(low=-1)
    inputs["x"] *= torch.logspace(0, 13, len(inputs["x"]))[:, None]
    case.check(backend, inputs, wanted=["y", "dparams"])


@pytest.mark.parametrize("table", [grid, permuto])
def test_a_nan_spoils_only_the_rows_that_it_touches(backend, table):
    """Neighbours along a ray may pool their gradients, but not with a point that is nowhere."""
    enc = tinyenc.create(3, table(log2_hashmap_size=12))
    inputs = inputs_for(enc, rays(1024, 3).float())
    inputs["dy"][100] = 0
    expected = backend.evaluate(enc, inputs, ["dparams"])["dparams"]
    inputs["x"][100] = math.nan
    found = backend.evaluate(enc, inputs, ["dparams"])["dparams"]
    is_spoilt = found.isnan()
    assert is_spoilt.sum() <= 2**3 * enc.n_output_dims
    assert_all_close({"dparams": found[~is_spoilt]}, {"dparams": expected[~is_spoilt]})


@pytest.mark.parametrize("n_dims", [2, 3, 4, 5])
def test_a_lattice_gives_a_huge_point_no_huge_weights(backend, n_dims):
    enc = tinyenc.create(n_dims, permuto(n_features_per_level=1))
    x = torch.rand(64, n_dims, generator=torch.Generator().manual_seed(0))
    inputs = inputs_for(enc, x * torch.logspace(3, 30, 64)[:, None])
    y = backend.evaluate(enc, inputs, wanted=["y"])["y"]
    assert y.abs().max() <= inputs["params"].abs().max() * (1 + 1e-5)
