"""Domain and `dims_to_encode`, which decide what a leaf gets of a point."""

import numpy as np
import pytest
import torch

import tinyenc
import vectors
from backends import LAYOUTS
from cases import Case, inputs_for, uniform, without
from samples import NESTED, composite, domain, grid, permuto

IDENTITY = {"otype": "Identity"}
OUTSIDES = ["Extend", "Clamp", "Contract", "ContractCube"]
BASES = {"grid": grid(), "permuto": permuto(), "harmonics": {"otype": "SphericalHarmonics"}}


@pytest.mark.parametrize("outside", OUTSIDES)
@pytest.mark.parametrize("base", BASES)
def test_each_kind_agrees_with_the_reference(backend, base, outside):
    case = Case(3, domain(BASES[base], outside, [-1, 0, 0.3], 1.7))
    case.check(backend, case.inputs(low=-1.2, high=2))


@pytest.mark.parametrize("name", NESTED)
def test_nested_encodings_agree_with_the_reference(backend, name):
    case = Case(*NESTED[name], alignment=16)
    case.check(backend, case.inputs(low=-0.5, high=1.5))
    case.check(backend, case.inputs(dtype=torch.float64), max_level=0.3)


def test_any_layout(backend):
    case = Case(*NESTED["composite-in-domain"])
    case.check(backend, without(case.inputs(), "w"), layouts=list(LAYOUTS))


@pytest.mark.parametrize(
    ("outside", "x", "expected"),
    [
        ("Extend", [5, -1], [2, -1]),
        ("Clamp", [5, -1], [1, 0]),
        ("Contract", [2, 2], [0.5, 0.5]),
        ("Contract", [5, 6], [0.5 + 1.8 * 0.6 / 4, 0.5 + 1.8 * 0.8 / 4]),
        ("Contract", [3e30, -4e30], [0.8, 0.1]),
        ("ContractCube", [5, 6], [0.5 + 1.75 * 0.75 / 4, 0.5 + 1.75 / 4]),
    ],
)
def test_known_points(backend, outside, x, expected):
    enc = tinyenc.create(2, domain(IDENTITY, outside, 1, 3))
    found = backend.evaluate(enc, inputs_for(enc, torch.tensor([x], dtype=torch.float32)))
    vectors.assert_close(found["y"], [expected], 1e-6)
    assert all(values.isfinite().all() for values in found.values())


@pytest.mark.parametrize("outside", ["Contract", "ContractCube"])
def test_a_contraction_passes_nan_to_every_axis(backend, outside):
    enc = tinyenc.create(3, domain(IDENTITY, outside))
    x = torch.full((3, 3), 0.5).fill_diagonal_(torch.nan)
    assert backend.evaluate(enc, inputs_for(enc, x), ["y"])["y"].isnan().all()


def test_a_corner_that_float32_cannot_hold_keeps_its_digits(backend):
    enc = tinyenc.create(1, domain(IDENTITY, low=5e6 + 0.1, high=5e6 + 2.1))
    assert enc.hyperparams()["min"] == 5e6 + 0.1
    y = backend.evaluate(enc, inputs_for(enc, torch.tensor([[5e6 + 1]])), ["y"])["y"]
    vectors.assert_close(y, [[0.45]], 1e-6)


def test_more_inputs_than_one_map_picks(backend):
    backwards = IDENTITY | {"dims_to_encode": list(range(70))[::-1]}
    case = Case(70, domain({"otype": "Composite", "nested": [backwards]}, "Clamp", 0.25, 0.75))
    case.check(backend, inputs_for(case.enc, uniform(67, 70, seed=0, low=0).float()))


def test_all_else_is_the_bases():
    base = composite((3, BASES["harmonics"]), (2, grid(n_features_per_level=4)))
    plain, boxed = (tinyenc.create(5, each, alignment=16) for each in (base, domain(base)))
    assert (plain.n_output_dims, plain.levels) == (boxed.n_output_dims, boxed.levels)
    assert np.array_equal(plain.init_params(), boxed.init_params())


@pytest.mark.parametrize("name", NESTED)
def test_the_canonical_form_builds_the_same_encoding(name):
    case = Case(*NESTED[name])
    again = tinyenc.create(case.enc.n_input_dims, case.enc.hyperparams(), strict=True)
    x, params = case.inputs()["x"].numpy(), case.enc.init_params()
    assert again == case.enc
    assert np.array_equal(again.forward(x, params), case.enc.forward(x, params))
    vectors.assert_close(params, case.reference.init_params(), 1e-6)
