"""Levels that outgrow a GPU's L2, which a large batch takes one at a time."""

import pytest
import torch

import tinyenc
from backends import Backend
from cases import assert_all_close, inputs_for, uniform
from samples import composite, grid, lod, permuto

pytestmark = pytest.mark.cuda

N_POINTS = 2**19 + 77
WANTED = ("y", "tangent")


def large_grid(n_features, n_levels=3):
    """Its last two levels take 16 MiB each. Integer scales place a point without rounding."""
    scales = [*range(3, 2 * n_levels - 1, 2), 191, 255]
    sizes = {"n_features_per_level": n_features, "log2_hashmap_size": 23 - n_features.bit_length()}
    return grid(n_levels=n_levels, level_scales=scales, **sizes)


LARGE = {
    "f1": (3, large_grid(1, n_levels=7)),
    "f2": (3, large_grid(2)),
    "f4": (3, large_grid(4)),
    "nearest": (3, large_grid(2) | {"interpolation": "Nearest"}),
    "two-launches": (3, large_grid(2, n_levels=19)),
    "permuto": (3, permuto(n_levels=3, log2_hashmap_size=21)),
    "lod": (4, lod(large_grid(2), "Soft")),
    "between-others": (
        7,
        composite((2, {"otype": "Identity"}), (3, large_grid(2)), (2, {"otype": "Identity"})),
    ),
}


def inputs_of(enc, output_dtype):
    x = (uniform(N_POINTS, enc.n_input_dims, seed=0, low=0) * 2**12).round() / 2**12
    return inputs_for(enc, x.float(), output_dtype=output_dtype)


@pytest.mark.parametrize("output_dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("name", LARGE)
def test_large_levels_agree_with_the_cpu(name, output_dtype):
    enc = tinyenc.create(*LARGE[name])
    inputs = inputs_of(enc, output_dtype)
    expected = Backend("cpu").evaluate(enc, inputs | {"dy": inputs["dy"].float()}, WANTED)
    expected = {key: values.double() for key, values in expected.items()}
    assert_all_close(Backend("cuda").evaluate(enc, inputs, WANTED), expected)


@pytest.mark.parametrize("max_level", [None, 0.5])
@pytest.mark.parametrize("layout", ["rows", "padded-rows", "odd-rows", "columns", "reversed"])
def test_a_point_has_the_same_bits_in_a_large_batch_and_a_small_one(layout, max_level):
    enc = tinyenc.create(*LARGE["f2"])
    large = inputs_of(enc, torch.float32)
    small = large | {key: large[key][-999:] for key in ("x", "dy", "v")}
    in_large, in_small = (
        Backend("cuda").evaluate(enc, inputs, ["y"], [layout], max_level=max_level)["y"]
        for inputs in (large, small)
    )
    assert torch.equal(in_large[-999:], in_small)
