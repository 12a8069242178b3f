import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tinyenc
from backends import Backend
from cases import Case, inputs_for, without
from samples import SAMPLES, composite, grid, lod, permuto

# These tests draw their own parameters, so it does not matter how a Product starts.
pytestmark = pytest.mark.filterwarnings("ignore:.*initial_range")

# Each is 8 wide on 2 inputs.
SMOOTH = grid(interpolation="Smoothstep")
LATTICE = permuto()
WAVES = {"otype": "Frequency", "n_frequencies": 2}
BLOBS = {"otype": "OneBlob", "n_bins": 4}
IDENTITY = {"otype": "Identity"}


def reduce(reduction, *parts):
    """Parts that all read the same two inputs."""
    return composite(*((2, part, 0) for part in parts), reduction=reduction)


def beside(first, second):
    return composite((1, first), (1, second))


NESTED = {
    "product-of-one": reduce("Product", SMOOTH),
    "product-of-three": reduce("Product", SMOOTH, LATTICE, WAVES),
    "product-of-five": reduce("Product", SMOOTH, LATTICE, WAVES, SMOOTH, BLOBS),
    "product-without-parameters": reduce("Product", WAVES, BLOBS),
    "sum-of-three": reduce("Sum", SMOOTH, LATTICE, WAVES),
    "sum-of-products": reduce(
        "Sum", reduce("Product", SMOOTH, LATTICE), reduce("Product", WAVES, SMOOTH)
    ),
    "product-of-sums": reduce(
        "Product", reduce("Sum", SMOOTH, WAVES), reduce("Sum", LATTICE, BLOBS)
    ),
    "three-deep": reduce(
        "Product",
        SMOOTH,
        reduce("Product", reduce("Sum", LATTICE, reduce("Product", SMOOTH, WAVES))),
    ),
    "product-of-concatenations": reduce("Product", beside(WAVES, BLOBS), SMOOTH),
    "product-with-detail": reduce("Product", lod(SMOOTH, "Soft"), LATTICE),
    "reductions-side-by-side": reduce(
        "Concatenation",
        IDENTITY,
        reduce("Product", SMOOTH, LATTICE),
        SMOOTH,
        reduce("Sum", WAVES, LATTICE),
    ),
}


@pytest.mark.parametrize("name", NESTED)
def test_nested_reductions(backend, name, dtype):
    case = Case(2, NESTED[name])
    inputs = case.inputs(dtype=dtype)
    for left_out in ("", "v", "w"):
        case.check(backend, without(inputs, left_out))


@pytest.mark.parametrize("name", NESTED)
def test_padding_passes_down_through_reductions(backend, name):
    case = Case(2, NESTED[name], alignment=32)
    case.check(backend, max_level=0.6)


def test_a_factor_of_zero_leaves_the_other_gradients(backend):
    """Dividing the product by a factor would give NaN here."""
    case = Case(2, NESTED["product-of-three"])
    inputs = case.inputs()
    inputs["params"][: tinyenc.create(2, SMOOTH).n_params] = 0
    assert case.check(backend, inputs)["dparams"].any()


@pytest.mark.parametrize("n_parts", [8, 9, 16, 27])
def test_a_product_of_more_parts_than_one_group_holds(backend, n_parts, dtype):
    """The factors stay near 1, so that each one's gradient counts."""
    table = grid(interpolation="Smoothstep", n_levels=1)
    parts = [
        reduce("Sum", table, IDENTITY | {"scale": 0.1, "offset": 1})
        if i % 4 == 0
        else IDENTITY | {"scale": 0.3 - 0.02 * i, "offset": 1}
        for i in range(n_parts)
    ]
    case = Case(2, reduce("Product", *parts))
    case.check(backend, case.inputs(dtype=dtype))


def test_padding_by_hand(backend):
    harmonics = {"otype": "SphericalHarmonics", "degree": 1}
    table = grid(n_levels=1, n_features_per_level=4)
    config = composite((3, harmonics), (1, table), (1, IDENTITY), (1, table))
    enc = tinyenc.create(6, config, alignment=20)
    inputs = inputs_for(enc, torch.full((1, 6), 0.5))
    inputs["params"].fill_(7)
    y = backend.evaluate(enc, inputs, ["y"])["y"]
    expected = [1, 1, 1, 0.28209479, 7, 7, 7, 7, 0.5, 1, 1, 1, 7, 7, 7, 7, 0, 0, 0, 0]
    torch.testing.assert_close(y, torch.tensor([expected]))


def test_an_input_that_no_part_takes_has_a_zero_gradient(backend):
    with pytest.warns(tinyenc.ConfigWarning):
        case = Case(6, composite((2, SMOOTH, 0), (2, WAVES, 3)))
    assert not case.check(backend)["dx"][:, [2, 5]].any()


def test_many_parts(backend):
    case = Case(80, composite(*[(2, SMOOTH), (2, WAVES)] * 20))
    case.check(backend, inputs_for(case.enc, torch.rand(35, 80, generator=torch.Generator())))


LEAVES = [
    *(sample for sample in SAMPLES.values() if sample[0] <= 5),
    (2, grid(n_levels=3, n_features_per_level=1)),
    (1, permuto(n_levels=1, n_features_per_level=8)),
]


@st.composite
def trees(draw, depth=2):
    """(n_inputs, config): any concatenation, or a reduction of a subtree with itself."""
    if depth == 0 or draw(st.booleans()):
        return draw(st.sampled_from(LEAVES))
    reduction = draw(st.sampled_from(["Concatenation", "Sum", "Product"]))
    parts = draw(st.lists(trees(depth - 1), min_size=2, max_size=3))
    if reduction != "Concatenation":
        parts = [parts[0]] * len(parts)
    placed, n_inputs = [], 0
    for count, config in parts:
        first = draw(st.integers(0, n_inputs))
        placed.append((count, config, first))
        n_inputs = max(n_inputs, first + count)
    return n_inputs, composite(*placed, reduction=reduction)


@settings(max_examples=40)
@given(trees(), st.sampled_from([1, 8, 16]))
def test_random_trees(tree, alignment):
    case = Case(*tree, alignment)
    x = torch.rand(9, tree[0], dtype=torch.float64, generator=torch.Generator())
    case.check(Backend("cpu"), inputs_for(case.enc, x))
