"""Planes, and the keys of a Grid that they are made of."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn.functional import grid_sample

import reference
import tinyenc
from backends import LAYOUTS
from cases import Case, assert_all_close, inputs_for, rays, uniform, without
from samples import composite, grid, permuto, planes


def sampled(level, params, x, mode="bilinear"):
    """What `grid_sample` makes of a dense level."""
    sizes = np.broadcast_to(level.resolution, level.n_input_dims)[::-1].tolist()
    rows = params[level.offset :][: np.prod(sizes) * level.n_features]
    image = rows.reshape(*sizes, level.n_features).movedim(-1, 0)[None]
    points = (2 * x - 1).reshape(*[1] * len(sizes), *x.shape)
    return grid_sample(image, points, mode, "border", align_corners=True).reshape(-1, len(x)).T


def check_against(function, backend, enc, x):
    inputs = inputs_for(enc, x)
    x, params = (inputs[name].clone().requires_grad_() for name in ("x", "params"))
    y = function(x, params)
    dx, dparams = torch.autograd.grad(y, (x, params), inputs["dy"])
    expected = {"y": y.detach(), "dx": dx, "dparams": dparams}
    assert_all_close(backend.evaluate(enc, inputs, list(expected)), expected)


@pytest.mark.parametrize(
    ("interpolation", "mode"), [("Linear", "bilinear"), ("Nearest", "nearest")]
)
@pytest.mark.parametrize("resolution", [[5, 8], [4, 2, 7], [1, 3]], ids=str)
def test_aligned_corners_agree_with_grid_sample(backend, resolution, interpolation, mode):
    keys = {"base_resolution": resolution, "interpolation": interpolation, "align_corners": True}
    enc = tinyenc.create(len(resolution), grid(type="Dense", n_levels=2, **keys))
    x = uniform(200, len(resolution), seed=0, low=-0.3, high=1.3)
    if mode == "nearest":
        x[0] = 0.5  # This lies between two vertices of an even resolution.

    def function(x, params):
        return torch.cat([sampled(level, params, x, mode) for level in enc.levels], 1)

    check_against(function, backend, enc, x)


def test_the_border_has_the_slope_of_the_cell_beside_it(backend):
    keys = {"n_levels": 1, "n_features_per_level": 1, "base_resolution": 3, "align_corners": True}
    enc = tinyenc.create(1, grid(**keys))
    x, params = torch.tensor([[-0.1], [0], [1], [1.1]]), torch.tensor([1, 2, 5, *[torch.nan] * 5])
    found = backend.evaluate(enc, {"x": x, "params": params, "dy": torch.ones(4, 1)}, ["y", "dx"])
    assert found["y"].flatten().tolist() == [1, 1, 5, 5]
    assert found["dx"].flatten().tolist() == [0, 2, 6, 0]


def test_planes_with_time_are_those_of_k_planes(backend):
    enc = tinyenc.create(4, planes(base_resolution=[4, 5, 6, 3], time=True))
    pairs = list(itertools.combinations(range(4), 2))
    assert [level.resolution for level in enc.levels[:6]] == [
        *[(4, 5), (8, 10), (4, 6), (8, 12)],
        *[(4, 3), (8, 3)],
    ]

    def function(x, params):
        features = [
            torch.cat([sampled(each, params, x[:, pair]) for each in enc.levels[2 * i :][:2]], 1)
            for i, pair in enumerate(pairs)
        ]
        return torch.stack(features).prod(0)

    check_against(function, backend, enc, uniform(100, 4, seed=0, low=-0.1, high=1.1))
    starts = np.split(enc.init_params(), [level.offset for level in enc.levels[2::2]])
    for pair, start in zip(pairs, starts, strict=True):
        low, high = (1, 1) if 3 in pair else (0.1, 0.5)
        assert start.min() == pytest.approx(low, abs=0.01) and start.max() <= high


GRIDS = {
    "hashed": (3, grid(base_resolution=[3, 9, 5], per_level_scale=[2, 1, 1.5])),
    "tiled": (2, grid(type="Tiled", base_resolution=[3, 5])),
    "legacy": (3, grid(type="Tiled", base_resolution=[7, 2, 3], legacy_indexing=True)),
    "finest": (2, {"otype": "HashGrid", "n_levels": 3, "finest_resolution": [20, 50]}),
    "dense": (2, {"otype": "DenseGrid", "n_levels": 2, "base_resolution": [4, 9]}),
    "aligned": (3, grid(align_corners=True, interpolation="Smoothstep")),
    "16-features": (3, grid(n_features_per_level=16)),
    "64-features": (2, grid(n_features_per_level=64, n_levels=3)),
    "wide-and-nearest": (2, grid(n_features_per_level=32, interpolation="Nearest")),
}


@pytest.mark.parametrize("name", GRIDS)
def test_grids_agree_with_the_reference(backend, name, dtype):
    case = Case(*GRIDS[name])
    case.check(backend, case.inputs(dtype=dtype, low=-0.2, high=1.2))


FACTOR = {"initial_range": [0.5, 1], "n_levels": 3}
JOINED = {
    "sum": (3, planes(reduction="Sum", n_features_per_level=32)),
    "concatenation": (3, planes(reduction="Concatenation")),
    "one-plane": (2, planes()),
    "wide": (3, planes(n_features_per_level=64)),
    "narrow-with-many-levels": (
        3,
        planes(n_features_per_level=1, n_levels=19, per_level_scale=1.1),
    ),
    "six-inputs": (6, planes(n_features_per_level=2, n_levels=4, per_level_scale=1.2)),
    "plane-and-line": (3, composite((2, grid(**FACTOR)), (1, grid(**FACTOR)), reduction="Product")),
    "lattices": (4, composite(*[(2, permuto(**FACTOR))] * 2, reduction="Product")),
}


@pytest.mark.parametrize("name", JOINED)
def test_joined_tables_agree_with_the_reference(backend, name, dtype):
    case = Case(*JOINED[name], alignment=16)
    case.check(backend, case.inputs(dtype=dtype))


@pytest.mark.parametrize("name", ["16-features", "wide"])
def test_wide_rows_in_any_layout_and_type(backend, name):
    case = Case(*(GRIDS | JOINED)[name])
    inputs = case.inputs(params_dtype=torch.float16, output_dtype=torch.bfloat16)
    case.check(backend, inputs, max_level=0.4)
    case.check(backend, case.inputs(), layouts=list(LAYOUTS)[3:])
    case.check(backend, without(case.inputs(), "w"), deterministic=True)


@pytest.mark.parametrize("name", ["64-features", "wide"])
def test_a_large_batch_of_rays(backend, name):
    """A GPU sums along the rays, and the CPU takes a reduction in several slices."""
    case = Case(*(GRIDS | JOINED)[name])
    inputs = inputs_for(case.enc, rays(100, case.enc.n_input_dims).float())
    expected = reference.evaluate(case.reference, **inputs)
    n_copies = 700 if backend.device == "cuda" else 100
    copies = {key: inputs[key].repeat(n_copies, 1) for key in ("x", "dy", "v")}
    found = backend.evaluate(case.enc, inputs | copies, ["y", "dx", "dparams"])
    totals = {key: expected[key].repeat(n_copies, 1) for key in ("y", "dx")}
    assert_all_close(found, totals | {"dparams": expected["dparams"] * n_copies})


@pytest.mark.parametrize("make", [grid, permuto])
def test_an_initial_range_spreads_the_same_draws(make):
    default, spread = (tinyenc.create(2, make(**keys)) for keys in ({}, {"initial_range": [1, 3]}))
    assert np.allclose(spread.init_params(), 2 + default.init_params() * 1e4, atol=1e-6, rtol=0)
    assert tinyenc.create(2, make(initial_range=[-1e-4, 1e-4])) == default


def test_a_list_of_equal_values_is_one_value():
    lists = {"base_resolution": [4, 4], "per_level_scale": [1.7, 1.7], "align_corners": False}
    assert tinyenc.create(2, grid(**lists)) == tinyenc.create(2, grid())
