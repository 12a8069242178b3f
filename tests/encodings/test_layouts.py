"""Any strides and addresses. Small enough to run under compute-sanitizer."""

import itertools

import pytest
import torch

from backends import LAYOUTS
from cases import Case
from samples import SAMPLES, grid, permuto


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "rows"])
def test_every_encoding_in_every_layout(backend, case, layout):
    case.check(backend, layouts=[layout])


def test_each_array_has_its_own_layout(backend, case):
    for first in (0, 3, 7):
        case.check(backend, layouts=itertools.islice(itertools.cycle(LAYOUTS), first, None))


@pytest.mark.parametrize("storage", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("n_features", [1, 2, 4, 8])
@pytest.mark.parametrize("table", [grid, permuto])
def test_wide_loads_and_stores_respect_alignment(backend, table, n_features, storage):
    case = Case(3, table(n_features_per_level=n_features, n_levels=8, per_level_scale=1.25))
    inputs = case.inputs(params_dtype=storage, output_dtype=storage)
    for layout in ("rows", "unaligned", "half-aligned", "odd-rows", "columns"):
        case.check(backend, inputs, layouts=[layout])


@pytest.mark.parametrize("name", ["grid", "sum", "product"])
def test_float64_and_deterministic_sums_in_odd_layouts(backend, name, dtype):
    case = Case(*SAMPLES[name])
    for layout in ("unaligned", "odd-columns"):
        case.check(backend, case.inputs(dtype=dtype), layouts=[layout], deterministic=True)


@pytest.mark.parametrize("kept", [(1, None), (None, 1), (1, 1)], ids=["row", "column", "scalar"])
@pytest.mark.parametrize("name", ["grid", "lod-soft", "frequency", "concatenation", "product"])
def test_broadcast_gradients(backend, name, kept):
    """`y.sum().backward()` passes one number with strides of zero."""
    case = Case(*SAMPLES[name])
    inputs = case.inputs()
    for key in ("dy", "v"):
        inputs[key] = inputs[key][: kept[0], : kept[1]].expand_as(inputs[key])
    case.check(backend, inputs)


@pytest.mark.parametrize("n_dims", range(1, 11))
def test_whole_blocks_of_dense_rows_of_each_width(backend, n_dims):
    """The CPU transposes these by shuffles."""
    case = Case(n_dims, {"otype": "Identity"})
    case.check(backend, case.inputs(131))
