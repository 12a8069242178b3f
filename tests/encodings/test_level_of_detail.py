"""The LoD wrapper and `max_level`."""

import math

import pytest
import torch

import tinyenc
from backends import POINT_RESULTS
from cases import Case, assert_all_close, inputs_for
from samples import grid, lod, permuto

# With 6 or 7 levels, ratio * L is not exact, so the order of the roundings shows.
BASES = {
    "grid": grid(n_levels=6, per_level_scale=1.4, interpolation="Smoothstep"),
    "permuto": permuto(n_levels=7, per_level_scale=1.3),
}
every_base = pytest.mark.parametrize("base", BASES.values(), ids=BASES)
every_type = pytest.mark.parametrize("lod_type", ["Hard", "Soft"])


def boundary(level, n_levels):
    """The largest float32 ratio at which `level` is off, and the float32 on either side."""
    low, high = torch.tensor(-1.0), torch.tensor(2.0)
    while low.nextafter(high) < high:
        middle = (low + high) / 2
        low, high = (low, middle) if level < middle * n_levels + 0.001 else (middle, high)
    return torch.stack([low.nextafter(low - 1), low, high])


def poison_from(level, enc, inputs):
    """Puts NaN into the tables from `level` on, and returns where they start."""
    start = enc.levels[level].offset if level < len(enc.levels) else enc.n_params
    inputs["params"][start:] = inputs["w"][start:] = math.nan
    return start


def with_ratios(case, base, ratios, dtype=torch.float32):
    x = Case(3, base).inputs(36, dtype)["x"]
    column = ratios.to(dtype).repeat(len(x))[: len(x), None]
    return inputs_for(case.enc, torch.cat([x, column], -1))


@every_type
@every_base
def test_boundaries(backend, base, lod_type, dtype):
    case, n_levels = Case(4, lod(base, lod_type)), base["n_levels"]
    for level in range(n_levels):
        ratios = boundary(level, n_levels)
        for ratio, n_on in zip(ratios, (level, level, level + 1), strict=True):
            inputs = with_ratios(case, base, ratio, dtype)
            start = poison_from(n_on, case.enc, inputs)
            found = case.check(backend, inputs)
            for name in ("y", "tangent", "ddy"):
                is_on = found[name].unflatten(1, (n_levels, 2)).any(0).any(-1)
                assert is_on.tolist() == [i < n_on for i in range(n_levels)], name
            for name in ("dparams", "ddparams"):
                assert not found[name][start:].any(), name
                assert n_on == level or found[name][case.enc.levels[level].offset :].any(), name


@every_type
@every_base
def test_a_level_that_is_on_for_one_point_does_not_reach_its_neighbours(backend, base, lod_type):
    case = Case(4, lod(base, lod_type))
    inputs = with_ratios(case, base, boundary(3, base["n_levels"]))
    poison_from(3, case.enc, inputs)
    found, expected = backend.evaluate(case.enc, inputs, POINT_RESULTS), case.expected(inputs)
    is_off = torch.arange(36) % 3 < 2
    assert found["y"][~is_off, 6:8].isnan().all()
    assert_all_close(*({k: r[k][is_off] for k in POINT_RESULTS} for r in (found, expected)))


@every_type
@every_base
def test_levels_that_are_off_ignore_their_upstream_gradient(backend, base, lod_type):
    case = Case(4, lod(base, lod_type))
    inputs = with_ratios(case, base, torch.tensor([0.1, 0.4]))
    expected = case.expected(inputs)
    inputs["dy"][expected["y"] == 0] = math.nan
    assert_all_close(backend.evaluate(case.enc, inputs), expected)


@every_type
@every_base
def test_ratios_that_switch_everything_off(backend, base, lod_type):
    case = Case(4, lod(base, lod_type))
    inputs = with_ratios(case, base, torch.tensor([math.nan, -math.inf, -0.01, -3e38]))
    poison_from(0, case.enc, inputs)
    assert not any(result.any() for result in backend.evaluate(case.enc, inputs).values())


@every_type
@every_base
def test_with_every_level_on_it_is_its_base(backend, base, lod_type):
    case, bare = Case(4, lod(base, lod_type)), Case(3, base)
    assert case.enc.levels == bare.enc.levels
    assert (case.enc.init_params() == bare.enc.init_params()).all()
    inputs = with_ratios(case, base, torch.tensor([1, 1.5, 3e38, math.inf]))
    found = backend.evaluate(case.enc, inputs, ["y", "dparams"])
    assert_all_close(found, bare.expected(bare.inputs(36)))


def test_a_wrapper_inside_a_wrapper_is_refused():
    with pytest.raises(tinyenc.ConfigError, match=r"encoding\.base.*MultiLevelEncodingLoD"):
        tinyenc.create(5, lod(lod(grid(), "Hard"), "Soft"))


def test_max_level_reaches_every_table_inside(backend, case):
    for max_level in (-1.0, 0.0, 0.6, 1.0):
        case.check(backend, max_level=max_level)


@every_base
def test_max_level_has_the_boundaries_of_a_hard_ratio(backend, base):
    case, n_levels = Case(3, base), base["n_levels"]
    steps = [(math.nan, 0), (-math.inf, 0), (math.inf, n_levels)]
    for level in range(n_levels):
        steps += zip(boundary(level, n_levels).tolist(), (level, level, level + 1), strict=True)
    for max_level, n_on in steps:
        inputs = case.inputs(19)
        start = poison_from(n_on, case.enc, inputs)
        found = case.check(backend, inputs, max_level=max_level)
        assert found["y"][:, : 2 * n_on].all() and not found["y"][:, 2 * n_on :].any()
        assert not found["dparams"][start:].any()
