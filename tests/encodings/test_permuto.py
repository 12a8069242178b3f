import pytest
import torch

from backends import RESULTS
from cases import Case, inputs_for
from samples import permuto

GPU_DIMS = [*range(1, 11), 12, 16, 24]


@pytest.mark.parametrize("n_features", [1, 2, 4, 8])
@pytest.mark.parametrize("n_dims", range(1, 25))
def test_every_shape(backend, n_dims, n_features):
    # On a GPU each result of each shape is a kernel to compile, so rare shapes run forward only.
    is_rare = backend.device == "cuda" and n_dims not in GPU_DIMS and n_features != 2
    case = Case(n_dims, permuto(n_levels=2, n_features_per_level=n_features))
    case.check(backend, case.inputs(35), wanted=["y"] if is_rare else RESULTS)


@pytest.mark.parametrize("n_dims", [1, 2, 3, 4, 5, 6, 12])
def test_float64(backend, n_dims):
    case = Case(n_dims, permuto())
    case.check(backend, case.inputs(35, torch.float64))


@pytest.mark.parametrize(
    "keys",
    [
        {"n_levels": 1},
        {"n_levels": 7, "per_level_scale": 1.3},
        {"n_levels": 32, "per_level_scale": 1.05},
        {"log2_hashmap_size": 1},
        {"base_scale": -3.0},
        {"base_scale": 9.0, "per_level_scale": 0.5},
        {"seed": 2**32 - 1},
        {"max_input_grad_dims": 0},
        {"max_input_grad_dims": 1},
    ],
    ids=str,
)
def test_edges_of_the_config(backend, keys):
    Case(3, permuto(**keys)).check(backend)


@pytest.mark.parametrize("n_dims", [1, 3, 6])
def test_a_tie_goes_to_the_lower_axis(backend, n_dims):
    """At minus the shift every elevated coordinate is exactly zero."""
    case = Case(n_dims, permuto(n_levels=1))
    x = -torch.tensor([case.enc.hyperparams()["shifts_table"]])
    case.check(backend, inputs_for(case.enc, x))


@pytest.mark.parametrize("keys", [{"log2_hashmap_size": 0}, {"base_scale": 0}], ids=str)
def test_weights_sum_to_one(backend, keys):
    case = Case(3, permuto(**keys))
    inputs = case.inputs()
    inputs["params"].fill_(0.75)
    y = backend.evaluate(case.enc, inputs, ["y"])["y"]
    torch.testing.assert_close(y, torch.full_like(y, 0.75))
