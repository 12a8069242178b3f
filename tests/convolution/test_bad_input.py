"""Each mistake gets an error that names the argument."""

import re

import pytest
import torch

import tinyenc.torch as tcnn
from convolution.calls import on, operator

ints, reals = torch.tensor, torch.ones
GOOD = {
    "filters": reals(4, 4, 4, 32, 2),
    "inp_positions": reals(3, 3),
    "inp_features": reals(3, 32),
    "out_positions": reals(2, 3),
    "extents": reals(1, 1),
    "neighbors_index": ints([0, 1, 2, 2], dtype=torch.int32),
    "neighbors_row_splits": ints([0, 1, 4]),
}
IN_BOTH = [
    ("neighbors_row_splits", ints([1, 1, 4]), "[0]: expected 0, got 1"),
    ("neighbors_row_splits", ints([0, 5, 4]), "[2]: expected no less than the split before it"),
    ("neighbors_row_splits", ints([0, -1, 4]), "[1]: expected no less than the split before it"),
    ("neighbors_row_splits", ints([0, 1, 3]), "[2]: expected 4, the length of neighbors_index"),
    ("neighbors_row_splits", ints([0, 1, 2**40]), "[2]: expected 4"),
    ("neighbors_row_splits", ints([0, 4]), ": expected the shape [3], got [2]"),
    ("neighbors_row_splits", ints([0.0, 1, 4]), ": expected integers, got torch.float32"),
    ("neighbors_row_splits", None, ": expected a tensor, got none"),
    ("neighbors_index", ints([0, 3, 1, 1]), "[1]: expected an index of one of the 3 input points"),
    ("neighbors_index", ints([0, 0, 0, -1]), "[3]: expected an index"),
    ("neighbors_index", ints([2**32, 0, 0, 0]), "[0]: expected an index"),
    ("neighbors_index", ints([[0, 1], [1, 2]]), ": expected the shape [edges], got [2, 2]"),
    ("neighbors_index", [0, 1, 2, 2], ": expected a tensor, got list"),
    ("neighbors_importance", reals(3), ": expected the shape [4], got [3]"),
    ("extents", 0, "[0, 0]: expected a finite number above 0, got 0.0"),
    ("extents", (1, -2, 1), "[0, 1]: expected a finite number above 0, got -2.0"),
    ("extents", (1, 1, torch.nan), "[0, 2]: expected a finite number above 0, got nan"),
    ("extents", torch.inf, "[0, 0]: expected a finite number above 0, got inf"),
    ("extents", reals(5, 1), ": expected the shape [1 or "),
    ("extents", reals(1, 2), ": expected the shape [1 or "),
    ("extents", "wide", ": expected a tensor or numbers, got 'wide'"),
    ("offset", reals(2), ": expected the shape [3], got [2]"),
    ("filters", reals(4, 4, 32, 2), ": expected the shape [depth, height, width, in_channels"),
    ("filters", reals(4, 0, 4, 32, 2), ": expected axes of 1 to 1048576 values"),
    ("filters", reals(4, 4, 4, 32, 2).long(), ": expected floating-point numbers"),
    ("inp_features", reals(3, 31), ": expected the shape [3, 32], got [3, 31]"),
    ("inp_features", reals(2, 32), ": expected the shape [3, 32], got [2, 32]"),
    ("inp_features", reals(3, 32).numpy(), ": expected a tensor, got ndarray"),
    ("inp_positions", reals(3, 2), ": expected the shape [points, 3], got [3, 2]"),
    ("out_positions", reals(6), ": expected the shape [points, 3], got [6]"),
    ("coordinate_mapping", "radial", ": expected one of ball_to_cube_radial, "),
    ("interpolation", "cubic", ": expected one of linear, "),
    ("normalize", "false", ": expected True or False, got 'false'"),
    ("max_temp_mem_MB", -1, ": expected an integer from 0 up, got -1"),
    ("workspace", bytearray(8), ": expected a tensor, got bytearray"),
]
CASES = [
    *[(transposed, *case) for transposed in (False, True) for case in IN_BOTH],
    (False, "extents", reals(3, 1), ": expected the shape [1 or 2, 1 or 3]"),
    (False, "inp_importance", reals(2), ": expected the shape [3], got [2]"),
    (True, "extents", reals(2, 1), ": expected the shape [1 or 3, 1 or 3]"),
    (True, "out_importance", reals(3), ": expected the shape [2], got [3]"),
    (True, "inp_neighbors_index", ints([0, 1]), ": expected the shape [4], got [2]"),
    (True, "inp_neighbors_row_splits", ints([0, 1, 4]), ": expected the shape [4], got [3]"),
    (True, "inp_neighbors_row_splits", ints([0, 3, 2, 4]), "[2]: expected no less than"),
    (True, "inp_neighbors_importance_sum", reals(3), ": expected it only together with"),
]


@pytest.mark.parametrize(("transposed", "name", "value", "message"), CASES)
def test_a_bad_argument(transposed, name, value, message, device):
    with pytest.raises((ValueError, TypeError), match="^" + re.escape(name + message)):
        operator(transposed)(**on(device, GOOD | {name: value}))


def test_a_filter_too_large_to_index():
    filters = reals(()).expand(1024, 1024, 1024, 32, 2)
    with pytest.raises(ValueError, match="filters: expected at most 2147483647 values"):
        tcnn.continuous_conv(**GOOD | {"filters": filters})


def test_edges_that_change_behind_autograds_back_stay_inside_the_buffers():
    call = GOOD | {key: GOOD[key].clone() for key in ("neighbors_index", "neighbors_row_splits")}
    call["filters"] = call["filters"].clone().requires_grad_()
    y = tcnn.continuous_conv(**call)
    call["neighbors_index"].data[1] = 2**31 - 1
    call["neighbors_row_splits"].data[:] = ints([-(2**40), 1, 2**40])
    y.sum().backward()
    assert call["filters"].grad.isnan().any()
