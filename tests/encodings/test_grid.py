import itertools

import pytest
import torch

import tinyenc
from cases import Case, inputs_for, uniform, without
from samples import grid

DIMS = range(1, 8)
INTERPOLATIONS = ["Nearest", "Linear", "Smoothstep"]


def growing(n_dims, **keys):
    """Three levels: in every dimension, the first fits the table and the last does not."""
    sizes = {"n_levels": 3, "base_resolution": 3, "per_level_scale": 2.3}
    return Case(n_dims, grid(**sizes, log2_hashmap_size=(3**n_dims + 4).bit_length(), **keys))


def without_hashing(grid_type, **keys):
    return without(grid(type=grid_type, **keys), "log2_hashmap_size")


@pytest.mark.parametrize("n_features", [1, 2, 4, 8])
@pytest.mark.parametrize("n_dims", DIMS)
def test_every_shape(backend, n_dims, n_features):
    case = growing(n_dims, n_features_per_level=n_features)
    assert {level.hashed for level in case.enc.levels} == {False, True}
    case.check(backend, case.inputs(35))


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize("n_dims", DIMS)
def test_every_interpolation(backend, n_dims, interpolation, dtype):
    case = growing(n_dims, interpolation=interpolation)
    case.check(backend, case.inputs(35, dtype))


@pytest.mark.parametrize("name", ["Prime", "ReversedPrime", "BaseConvert", "Rng"])
@pytest.mark.parametrize("n_dims", DIMS)
def test_every_hash(backend, n_dims, name):
    case = growing(n_dims, hash=name)
    case.check(backend, case.inputs(19, low=-1), wanted=["y", "dx", "dparams"])


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("grid_type", ["Dense", "Tiled"])
@pytest.mark.parametrize("n_dims", DIMS)
def test_every_type(backend, n_dims, grid_type, legacy):
    sizes = {"n_levels": 3, "base_resolution": 3, "per_level_scale": 1.2 if n_dims > 4 else 2.3}
    case = Case(n_dims, without_hashing(grid_type, legacy_indexing=legacy, **sizes))
    case.check(backend, case.inputs(35, low=-1, high=2))


@pytest.mark.parametrize(
    "keys",
    [
        {"n_levels": 1},
        {"n_levels": 7},
        {"n_levels": 128, "per_level_scale": 1.01},
        {"log2_hashmap_size": 2},
        {"base_resolution": 1},
        {"base_resolution": 30, "per_level_scale": 0.6},
        {"level_scales": [2.5, 40, 7, 0.25]},
    ],
    ids=str,
)
def test_edges_of_the_config(backend, keys):
    Case(3, grid(**keys)).check(backend)


def test_a_table_of_one_row(backend):
    Case(3, grid(log2_hashmap_size=0)).check(backend, wanted=["y", "dparams"])


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("n_dims", [2, 3, 4])
def test_levels_whose_span_passes_32_bits(backend, n_dims, legacy):
    case = Case(n_dims, grid(n_levels=16, per_level_scale=2, legacy_indexing=legacy))
    x = uniform(35, n_dims, seed=0, low=0).float()
    case.check(backend, inputs_for(case.enc, x))


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_derivatives_on_a_cell_wall_come_from_the_right(backend, interpolation, dtype):
    case = Case(2, grid(n_levels=2, level_scales=[4, 8], interpolation=interpolation))
    x = torch.tensor(list(itertools.product(range(-2, 18), repeat=2)), dtype=dtype) / 16
    case.check(backend, inputs_for(case.enc, x))


def test_a_dense_level_by_hand(backend):
    enc = tinyenc.create(2, without_hashing("Dense", n_levels=1, n_features_per_level=1))
    # The scale is 3, so this is at (1.25, 2.75), and vertex (i, j) holds i + 4 j.
    inputs = inputs_for(enc, torch.tensor([[0.25, 0.75]]))
    inputs["params"], inputs["dy"] = torch.arange(16.0), torch.ones(1, 1)
    found = backend.evaluate(enc, inputs, ["y", "dx"])
    assert found["y"].tolist() == [[1.25 + 4 * 2.75]]
    assert found["dx"].tolist() == [[3, 12]]
