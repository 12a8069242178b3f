"""The exported function on Vulkan, against the recordings and against the library."""

import os

import numpy as np
import pytest

import tinyenc
import vectors
from export.shader import Shader, buffer, kernel, read, session
from samples import NESTED, SAMPLES, composite, grid, lod, permuto
from vectors import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::tinyenc.ConfigWarning")

# Each takes a second or two to compile. These cover every kind, hash, interpolation, level of
# detail and reduction; TINYENC_ALL_VECTORS=1 runs them all.
QUICK_VECTORS = [
    "composite-empty",
    "composite-pad-sh-grid",
    "composite-product",
    "composite-sum",
    "frequency",
    "grid-hash-baseconvert",
    "grid-hash-prime",
    "grid-hash-reversedprime",
    "grid-hash-rng",
    "grid-legacy-tiled",
    "grid-nearest-3d",
    "grid-smoothstep-3d",
    "lod-hard-grid",
    "lod-soft-permuto",
    "nrc",
    "permuto-seed-and-grad-dims",
]
VECTORS = vectors.names() if os.environ.get("TINYENC_ALL_VECTORS") == "1" else QUICK_VECTORS


def inputs_for(encoding, x):
    """The arguments of a shader: x, an upstream gradient, and directions for x and the table."""
    random = np.random.default_rng(0)
    shapes = (len(x), encoding.n_output_dims), x.shape, encoding.n_params
    return np.float32(x), *(random.standard_normal(shape, np.float32) for shape in shapes)


def points(encoding, count=64):
    return np.random.default_rng(1).uniform(-0.2, 1.2, (count, encoding.n_input_dims))


def check(shader, params, x, tolerance=2e-5):
    encoding = shader.encoding
    x, dy, u, w = inputs_for(encoding, x)
    found, expected = shader(x, dy, u, w), encoding.backward(x, params, dy)
    assert_close(found.y, encoding.forward(x, params), tolerance, "y")
    assert_close(found.dx, expected.dx, tolerance, "dx")
    assert_close(found.dparams, expected.dparams, tolerance, "dparams")
    assert_close(found.tangent, encoding.jvp(x, params, dx=u, dparams=w), tolerance, "tangent")


@pytest.fixture
def export(vulkan, tmp_path):
    """Gives the shader of a config, and its parameters."""

    def export(n_input_dims, config, alignment=1, **options):
        encoding = tinyenc.create(n_input_dims, config, alignment=alignment)
        params = vectors.params(encoding.n_params)
        return Shader(vulkan, tmp_path, encoding, params, **options), params

    return export


@pytest.mark.parametrize("name", VECTORS)
def test_recorded_vector(export, name):
    meta, recorded = vectors.load(name)
    shader, params = export(meta["n_input_dims"], meta["config"])
    x, _, u, w = inputs_for(shader.encoding, recorded["x"])
    found = shader(x, recorded["dy"], u, w)
    for key in recorded.keys() & {"y", "dx", "dparams"}:
        assert_close(getattr(found, key), recorded[key], meta["tolerance"], key)
    tangent = shader.encoding.jvp(x, params, dx=u, dparams=w)
    assert_close(found.tangent, tangent, meta["tolerance"], "tangent")


IDENTITY = {"otype": "Identity", "scale": -3e-5, "offset": 1e-7}
WAVES = {"otype": "Frequency", "n_frequencies": 1}
UNRECORDED = {
    "empty": SAMPLES["empty"],
    "overlap": SAMPLES["overlap"],
    "planes": SAMPLES["planes"],
    **{name: NESTED[name] for name in ("composite-in-domain", "domains-in-a-domain")},
    "lod-in-domain": NESTED["lod-in-domain"],
    "aligned-nearest": (2, grid(align_corners=True, interpolation="Nearest")),
    "only-padding": (2, composite((1, {"otype": "Empty"}), (1, IDENTITY)), 16),
    "nested-reductions": (
        3,
        composite(
            (3, composite((2, IDENTITY), (1, WAVES), reduction="Sum"), 0),
            (1, WAVES, 0),
            (2, permuto(n_levels=1, log2_hashmap_size=0), 1),
            reduction="Product",
        ),
        4,
    ),
    "rng-in-7d": (7, grid(hash="Rng", interpolation="Nearest")),
    "high-frequencies": (
        2,
        composite(*((1, {"otype": o, "n_frequencies": 24}) for o in ("Frequency", "TriangleWave"))),
    ),
}


@pytest.mark.parametrize("name", UNRECORDED)
def test_agrees_with_the_library(export, name):
    shader, params = export(*UNRECORDED[name])
    check(shader, params, points(shader.encoding))


def test_kinks_take_the_derivative_from_the_right(export):
    parts = (1, {"otype": "TriangleWave", "n_frequencies": 4}), (1, grid(per_level_scale=2))
    shader, params = export(2, composite(*parts))
    check(shader, params, np.arange(-8, 17).repeat(2).reshape(-1, 2) / 8)


def test_far_cells_wrap_and_wild_points_spoil_no_other(export):
    shader, params = export(2, grid(type="Tiled", base_resolution=5))
    check(shader, params, (points(shader.encoding) - 0.5) * np.logspace(0, 13, 64)[:, None])

    x, *others = inputs_for(shader.encoding, points(shader.encoding))
    x[:4, 0] = np.nan, np.inf, -np.inf, 3e38
    assert_close(shader(x, *others).y[4:], shader.encoding.forward(x[4:], params), 2e-5)


@pytest.mark.parametrize("lod_type", ["Hard", "Soft"])
def test_levels_switch_at_the_same_ratio_and_are_not_read_when_off(vulkan, tmp_path, lod_type):
    n_levels = 7
    base = grid(n_levels=n_levels, n_features_per_level=1, interpolation="Nearest")
    encoding = tinyenc.create(2, lod(base, lod_type))
    params = np.ones(encoding.n_params, np.float32)
    params[encoding.levels[-1].offset :] = np.nan
    boundaries = np.float32((np.arange(n_levels + 1) - 0.001) / n_levels)
    neighbours = (boundaries.view(np.int32)[:, None] + np.arange(-4, 5, dtype=np.int32)).ravel()
    ratios = np.append(neighbours.view(np.float32), [np.nan, np.inf, -np.inf, -5, 5])
    x, *others = inputs_for(encoding, np.stack([np.full_like(ratios, 0.3), ratios], -1))

    found = Shader(vulkan, tmp_path, encoding, params)(x, *others)
    np.testing.assert_array_equal(found.y, encoding.forward(x, params))
    np.testing.assert_array_equal(found.dx[:, 1], 0)


def test_a_position_is_rounded_once(vulkan, tmp_path):
    encoding = tinyenc.create(1, grid())
    source, *_ = tinyenc.export.slang(tmp_path, encoding, encoding.init_params())
    source.write_text(
        source.read_text(encoding="utf-8")
        + """
        StructuredBuffer<float2> pairs;
        RWStructuredBuffer<float> positions;
        [shader("compute")][numthreads(64, 1, 1)]
        void main(uint i: SV_DispatchThreadID)
        {
            positions[i] = encoding.grid_position(pairs[i].x, pairs[i].y);
        }""",
        encoding="utf-8",
    )
    random, count = np.random.default_rng(0), 2**18
    scales = np.float32(2 ** random.uniform(-2, 31, count) - 1)
    scales[::4] = scales[::4].round()
    # Products of every size, and those that adding a half carries past a power of two.
    products = 2 ** random.uniform(-32, 50, count)
    products[::2] = 2.0 ** random.integers(0, 28, count // 2) + random.uniform(-1, 1, count // 2)
    x = np.float32(products * random.choice([-1, 1], count) / np.where(scales == 0, 1, scales))
    positions = buffer(vulkan, np.zeros(count))
    pairs = buffer(vulkan, np.stack([scales, x], -1))
    kernel(session(vulkan, tmp_path), "encoding", "main").dispatch(
        [count, 1, 1], vars={"pairs": pairs, "positions": positions}
    )

    found, exact = read(positions, count), np.float32(np.float64(scales) * x + 0.5)
    assert np.count_nonzero(scales * x + np.float32(0.5) != exact) > 1000
    cancels = np.abs(exact) < 1 / 16
    np.testing.assert_array_equal(found[~cancels], exact[~cancels])
    np.testing.assert_allclose(found[cancels], exact[cancels], rtol=0, atol=2**-28)
    np.testing.assert_array_equal(np.floor(found), np.floor(exact))


@pytest.mark.parametrize("defines", [{}, {"TINYENC_FLOAT_ATOMICS": "1"}], ids=["swap", "native"])
def test_threads_that_share_rows_lose_no_gradient(vulkan, slangpy, export, defines):
    if defines and not vulkan.has_feature(slangpy.Feature.atomic_float):
        pytest.skip("this device has no float atomics")
    config = grid(n_levels=1, log2_hashmap_size=1, interpolation="Nearest")
    shader, params = export(2, config, defines=defines)
    x, dy, u, w = inputs_for(shader.encoding, points(shader.encoding, 20_000))
    ones = np.ones_like(dy)
    expected = shader.encoding.backward(x, params, ones).dparams
    np.testing.assert_array_equal(shader(x, ones, u, w).dparams, expected)


def test_a_frozen_table_needs_no_gradient_buffer(export):
    shader, params = export(*SAMPLES["sum"], entry_point="frozen")
    encoding = shader.encoding
    x, dy, u, w = inputs_for(encoding, points(encoding))
    found = shader(x, dy, u, w)
    assert_close(found.y, encoding.forward(x, params), 2e-5)
    assert_close(found.dx, encoding.backward(x, params, dy).dx, 2e-5)
    assert_close(found.tangent, encoding.jvp(x, params, dx=u), 2e-5)
    assert not found.dparams.any()
