"""Every kernel template compiles, which takes NVRTC but no GPU."""

import os
import subprocess
import sys

import pytest

import tinyenc
from samples import NESTED, SAMPLES, composite, grid, permuto, planes
from tinyenc import _core
from tinyenc._records import ParamsLayout
from tinyenc.config._registry import registry

pytestmark = pytest.mark.usefixtures("nvrtc")

F16, BF16, F32, F64 = _core.FLOAT16, _core.BFLOAT16, _core.FLOAT32, _core.FLOAT64
# The type computed in, the parameters' and the output's.
TYPES = {
    "float16": (F32, F32, F16),
    "bfloat16": (F32, BF16, BF16),
    "float32": (F32, F16, F32),
    "float64": (F64, F64, F64),
}
ARCHITECTURES = [75, 90, "newest"]

ONE_LEVEL = {"n_levels": 1, "n_features_per_level": 1}
WIDE_LEVELS = {"n_features_per_level": 8, "per_level_scale": 1.01, "log2_hashmap_size": 10}
SMALLEST = {
    "grid": (1, {"otype": "Grid", **ONE_LEVEL}),
    "permuto": (1, {"otype": "Permuto", **ONE_LEVEL}),
    "product": (
        2,
        composite((1, {"otype": "Identity"}), (1, {"otype": "Identity"}), reduction="Product"),
    ),
}
LARGEST = {
    "grid": (
        8,
        {
            "otype": "MultiLevelEncodingLoD",
            "lod_type": "Soft",
            "base": {
                "otype": "Grid",
                "n_levels": 128,
                "hash": "Rng",
                "interpolation": "Smoothstep",
                **WIDE_LEVELS,
            },
        },
    ),
    "permuto": (24, {"otype": "Permuto", "n_levels": 32, **WIDE_LEVELS}),
    "fixed": (
        1024,
        {
            "otype": "Composite",
            "nested": [
                {"otype": "SphericalHarmonics", "degree": 8, "n_dims_to_encode": 3},
                {"otype": "Frequency", "n_frequencies": 64, "n_dims_to_encode": 10},
                {"otype": "TriangleWave", "n_frequencies": 64, "n_dims_to_encode": 10},
                {"otype": "OneBlob", "n_bins": 1024},
            ],
        },
    ),
}


def compiled(shape, architecture, types, deterministic=False):
    if architecture == "newest":
        architecture = _core.nvrtc_architectures()[-1]
    native = tinyenc.create(*shape)._native
    kernels = _core.compile_kernels(native, architecture, *TYPES[types], deterministic)
    assert all(image.startswith(b"\x7fELF") for _, image in kernels)
    return {name.removeprefix("tinyenc_") for name, _ in kernels}


def table_kernels(maths, *scatters):
    return {f"{entry}_{maths}" for entry in ("gather", "input_gradient", *scatters)}


@pytest.mark.parametrize("types", TYPES)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_smallest_shapes_compile_in_every_type(architecture, types):
    assert compiled(SMALLEST["grid"], architecture, types) == table_kernels(
        "Grid", "scatter_crowded"
    )
    assert compiled(SMALLEST["permuto"], architecture, types) == table_kernels("Permuto", "scatter")
    assert compiled(SMALLEST["product"], architecture, types) == {
        "evaluate_Identity",
        "pull_back_Identity",
        "reduce",
    }


# These are slow to compile, so each architecture takes other types.
@pytest.mark.parametrize(
    ("architecture", "types"),
    [(75, "bfloat16"), (90, "float16"), (90, "float64"), ("newest", "float32")],
)
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("grid", table_kernels("Grid", "scatter")),
        ("permuto", table_kernels("Permuto", "scatter")),
        ("fixed", {"evaluate_SphericalHarmonics", "pull_back_SphericalHarmonics"}),
    ],
)
def test_the_largest_shapes_compile(name, expected, architecture, types):
    assert compiled(LARGEST[name], architecture, types) == expected


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(("shapes", "types"), [(SMALLEST, "float64"), (LARGEST, "float16")])
def test_the_deterministic_scatter_compiles(shapes, types, architecture):
    assert compiled(shapes["grid"], architecture, types, deterministic=True) == table_kernels(
        "Grid", "find_exponents", "scatter_integer_sums", "add_integer_sums"
    )


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(
    ("maths", "n_features", "types"), [("Grid", 1, "float16"), ("Permuto", 2, "float64")]
)
def test_the_gather_of_large_levels_compiles(maths, n_features, types, architecture):
    sizes = {"n_features_per_level": n_features, "log2_hashmap_size": 24 - 2 * n_features}
    names = compiled((3, {"otype": maths, **sizes}), architecture, types)
    assert names >= {f"gather_by_level_{maths}", f"order_by_point_{maths}"}
    assert f"gather_{maths}" not in names


@pytest.mark.parametrize(
    ("architecture", "types", "n_features"), [(75, "bfloat16", 1), (90, "float64", 64)]
)
def test_planes_are_one_kernel_each_way(architecture, types, n_features):
    assert compiled((3, planes(n_features_per_level=n_features)), architecture, types) == {
        "gather_joined_Grid",
        "product_gradients_Grid",
    }


@pytest.mark.parametrize(
    ("architecture", "encoding", "n_points", "expected"),
    [
        (75, grid(log2_hashmap_size=20, base_resolution=64), 1000, {"scatter_and_update_Grid"}),
        (
            90,
            permuto(log2_hashmap_size=16, n_features_per_level=8),
            99,
            {"scatter_and_update_Permuto"},
        ),
        (75, grid(n_levels=16), 2**20, {"begin_sort_Grid", "place_points_Grid", "update_params"}),
    ],
    ids=["bins", "bins of wide rows", "sorting"],
)
def test_a_trainers_step_compiles(architecture, encoding, n_points, expected):
    model = tinyenc.create_model(3, 1, {"encoding": encoding, "network": {}})
    layout = ParamsLayout(model.n_params, tuple(_core.matrices_of(model._native)))
    adam, _ = _core.build_optimizer('{"otype": "Adam"}', layout, False)
    names = _core.compile_table_step(model._native, adam, n_points, architecture)
    assert {name.removeprefix("tinyenc_") for name in names} >= expected


def test_the_widest_rows_compile():
    assert compiled((1, grid(n_features_per_level=64)), 75, "float64") >= table_kernels("Grid")


def test_a_domain_has_no_kernel_of_its_own():
    assert compiled(NESTED["domain-in-lod"], 90, "float16") <= table_kernels(
        "Permuto", "scatter", "scatter_crowded"
    )


@pytest.mark.parametrize("otype", [entry["otype"] for entry in registry()])
def test_every_encoding_compiles(otype):
    shape = next(shape for shape in SAMPLES.values() if shape[1].get("otype") == otype)
    assert bool(compiled(shape, 90, "float16")) == (otype != "Empty")


def test_compiling_leaves_the_encoding_of_text_files_as_it_was(nvrtc_12, tmp_path):
    program = """if True:
        import locale, tinyenc
        from tinyenc import _core
        before = locale.getpreferredencoding(False)
        native = tinyenc.create(1, {"otype": "Identity"})._native
        assert _core.compile_kernels(native, 75, *[_core.FLOAT32] * 3, False)
        assert locale.getpreferredencoding(False) == before
    """
    environment = os.environ | {"TINYENC_CACHE_DIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == 0
