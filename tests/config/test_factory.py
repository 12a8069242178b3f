"""What the factory makes of valid configs, and the rules between keys."""

import json
import warnings

import numpy as np
import pytest

import tinyenc
import vectors
from samples import SAMPLES, composite, grid, lod, permuto
from tinyenc import _core
from tinyenc.config import _factory

pytestmark = pytest.mark.filterwarnings("error")

IDENTITY = {"otype": "Identity"}
HARMONICS = {"otype": "SphericalHarmonics"}


def parts(*nested, **keys):
    return {"otype": "Composite", "nested": list(nested), **keys}


@pytest.mark.parametrize("name", vectors.names())
def test_canonical_form_builds_the_same_encoding_with_no_new_warning(name):
    meta, _ = vectors.load(name)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        first = tinyenc.create(meta["n_input_dims"], meta["config"])
        old = {str(warning.message) for warning in caught}
        second = tinyenc.create(meta["n_input_dims"], first.hyperparams())
    assert {str(warning.message) for warning in caught} == old
    assert second == first
    assert (second.n_output_dims, second.n_params) == (meta["n_output_dims"], meta["n_params"])
    assert second.levels == first.levels


def test_defaults_are_filled_in():
    assert tinyenc.canonicalize(
        3, {"otype": "hashgrid", "$schema": "x", "n_dims_to_encode": 9}
    ) == {
        "otype": "Grid",
        "type": "Hash",
        "n_levels": 16,
        "n_features_per_level": 2,
        "log2_hashmap_size": 19,
        "base_resolution": 16,
        "per_level_scale": 2.0,
        "interpolation": "Linear",
        "hash": "CoherentPrime",
    }
    assert _factory.canonical_form("network", {"otype": "megakernelmlp", "activation": "silu"}) == {
        "otype": "FullyFusedMLP",
        "n_neurons": 128,
        "n_hidden_layers": 5,
        "activation": "SiLU",
        "output_activation": "None",
    }


@pytest.mark.parametrize(
    ("n_inputs", "config", "same"),
    [
        (3, {"otype": "HashGrid", "n_features": 12}, {"otype": "Grid", "n_levels": 6.0}),
        (3, {"otype": "Permuto", "n_grid_features": 4}, {"otype": "PERMUTO", "n_levels": 2}),
        (2, grid(otype="TiledGrid"), grid(type="tile", log2_hashmap_size=3)),
        (2, grid(otype="DenseGrid", type="Hash"), grid(legacy_indexing=False)),
        (2, grid(fixed_point_pos=False), grid(per_level_scale=float(np.float32(1.7)))),
        (
            3,
            {"otype": "Grid", "n_levels": 3, "finest_resolution": 144},
            {"otype": "Grid", "n_levels": 3, "per_level_scale": 3},
        ),
        (
            2,
            {"otype": "DenseGrid", "n_levels": 1},
            {"otype": "DenseGrid", "n_levels": 1, "per_level_scale": 1},
        ),
        (4, lod(grid(), "Continuous"), lod(grid(), "soft")),
        (
            5,
            composite((2, grid(), 0), (3, IDENTITY, 2)),
            parts(grid(), IDENTITY | {"n_dims_to_encode": 3}),
        ),
        (3, parts(HARMONICS), parts(HARMONICS | {"n_dims_to_encode": 3}, {"otype": "unread"})),
        (3, parts(HARMONICS), parts({"otype": "unread", "n_dims_to_encode": 0}, HARMONICS)),
        (
            8,
            {"otype": "OneBlobFrequency"},
            composite((3, {"otype": "TriangleWave"}), (5, {"otype": "OneBlob", "n_bins": 4})),
        ),
    ],
)
def test_spellings_of_one_encoding_have_one_canonical_form(n_inputs, config, same):
    assert tinyenc.canonicalize(n_inputs, config) == tinyenc.canonicalize(n_inputs, same)


def test_level_scales_win():
    enc = tinyenc.create(2, grid(n_levels=2, level_scales=[31, 31.000002], log2_hashmap_size=19))
    assert [(level.resolution, level.rows) for level in enc.levels] == [(32, 1024), (33, 1096)]


# The last is one of the few floats whose shortest digits do not survive a trip through float64.
@pytest.mark.parametrize("real", [0.1, -0.0, 1e-45, 3.4028235e38, 2.0**24, 7.038530691851209e-26])
def test_reals_survive_the_canonical_form(real):
    found = tinyenc.canonicalize(1, IDENTITY | {"scale": real})["scale"]
    assert isinstance(found, float)
    assert np.float32(found).tobytes() == np.float32(real).tobytes()


@pytest.mark.parametrize(
    ("n_inputs", "config", "message"),
    [
        (0, IDENTITY, "^n_input_dims: expected an integer from 1 to 1024, got 0$"),
        (True, IDENTITY, "^n_input_dims: .* got true$"),
        (2**70, HARMONICS, f"^n_input_dims: .* got {2**70}$"),
        (3, None, "^encoding: expected an object, got null$"),
        (3, "config.json", 'expected an object, got "config.json"'),
        (3, {"otype": "HashGird"}, r'otype: .*"Permuto".*did you mean "HashGrid"\?$'),
        (3, grid(interpolation="Cubic"), '"Nearest", "Linear", "Smoothstep", got "Cubic"$'),
        (8, grid(), "^encoding: expected 1 to 7 inputs for Grid, got 8$"),
        (2, HARMONICS, "expected 3 inputs for SphericalHarmonics, got 2"),
        (7, {"otype": "NRC"}, "expected 8 to 1024 inputs for NRC, got 7$"),
        (3, grid(n_features=8), "n_features: expected either n_features or n_levels, got both"),
        (3, {"otype": "Grid", "n_features": 8, "n_grid_features": 8}, "n_grid_features: .* both"),
        (3, {"otype": "Grid", "n_features": 7}, r"n_features: expected a multiple of .*\(2\)"),
        (3, {"otype": "Permuto", "n_features": 66}, "n_features: .* up to 64, got 66"),
        (3, grid(finest_resolution=64), "finest_resolution: .* per_level_scale, got both"),
        (3, {"otype": "Grid", "n_levels": 1, "finest_resolution": 64}, "two levels or more"),
        (3, grid(level_scales=[3, 4]), "level_scales: expected 4 values, .* got 2$"),
        (3, grid(n_levels=1, level_scales=[-1]), r"level_scales: .* from 1 to 2\^31"),
        (3, {"otype": "Grid", "n_levels": 32}, "per_level_scale: .* at level 27 of n_levels = 32"),
        (3, grid(per_level_scale=1e-30), "per_level_scale: .* got 0 at level 1"),
        (3, grid(per_level_scale=3e38), "per_level_scale: .* got inf at level 1"),
        (3, IDENTITY | {"scale": 1e-60}, "scale: expected a number that float32 can hold"),
        (3, permuto(n_levels=1, log2_hashmap_size=31), "4294967295 parameters, got 4294967296;"),
        (7, grid(type="Dense", base_resolution=10**8), r"parameters, got \de\+\d\d;"),
        (2, composite(*[(1, permuto(log2_hashmap_size=28))] * 2), "^encoding: .* parameters"),
        (3, permuto(max_input_grad_dims=4), "max_input_grad_dims: .* inputs, 3, got 4"),
        (3, permuto(base_scale=-1e9), "base_scale: expected every level's scale"),
        (1, permuto(n_levels=1, scales_table=[1.5]), "scales_table: expected 1.4142135 at index 0"),
        (3, permuto(shifts_table=[0.0]), "shifts_table: expected 12 values"),
        (4, {"otype": "MultiLevelEncodingLoD"}, "^encoding.base: this key is required$"),
        (1, lod(grid(), "Hard"), "^encoding: expected 2 to 1024 inputs for [A-Za-z]+, got 1$"),
        (
            5,
            lod(lod(grid(), "Hard"), "Hard"),
            r"base.otype: .*\(Grid or Permuto or Domain\), got \"Multi",
        ),
        (4, lod({}, "Hard"), "base.otype: .* got no otype$"),
        (4, lod(permuto(n_levels=48), "Hard"), "^encoding.base.n_levels: .* from 1 to 32, got 48$"),
        (3, parts(), "nested: expected a list of one encoding or more, got an empty list"),
        (3, parts(7), r"nested\[0\]: expected an object, got 7"),
        (3, composite((0, IDENTITY)), "nested: expected a part that takes inputs, got none"),
        (3, parts(IDENTITY, IDENTITY), r"nested\[1\].n_dims_to_encode: .* only one part"),
        (3, parts(IDENTITY | {"dims_to_encode_begin": 0}), "required when any part has"),
        (3, composite((2, IDENTITY), (2, IDENTITY)), r"\[1\].n_dims_to_encode: .* inputs 2 to 3"),
        (3, composite((2, IDENTITY, 2)), "dims_to_encode_begin: expected a range within the 3"),
        (3, composite((1, IDENTITY), (2, IDENTITY), reduction="Sum"), "got the widths 1, 2$"),
    ],
)
def test_refusals_name_their_cause(n_inputs, config, message):
    with pytest.raises(tinyenc.ConfigError, match=message):
        tinyenc.create(n_inputs, config)


@pytest.mark.parametrize("n_inputs", range(18, 25))
def test_permuto_names_a_scale_that_would_do(n_inputs):
    with pytest.raises(tinyenc.ConfigError, match="would do") as caught:
        tinyenc.create(n_inputs, {"otype": "Permuto"})
    scale = float(str(caught.value).split()[-3])
    assert 1.8 < scale < 2
    tinyenc.create(n_inputs, {"otype": "Permuto", "per_level_scale": scale})


def test_a_table_within_tolerance_gives_way_to_the_derived_one():
    canonical = tinyenc.canonicalize(3, permuto())
    nudged = [value * (1 + 5e-7) for value in canonical["scales_table"]]
    assert tinyenc.canonicalize(3, canonical | {"scales_table": nudged}) == canonical


@pytest.mark.parametrize(("alignment", "width"), [(1, 3), (3, 3), (7, 7), (16, 16)])
def test_alignment_pads_the_output(alignment, width):
    assert tinyenc.create(3, IDENTITY, alignment=alignment).n_output_dims == width


@pytest.mark.parametrize("alignment", [0, -1, 2.5, None, 2**40])
def test_a_wrong_alignment_is_refused(alignment):
    with pytest.raises(tinyenc.ConfigError, match=r"^alignment: expected an integer"):
        tinyenc.create(3, IDENTITY, alignment=alignment)


@pytest.mark.parametrize(
    ("config", "n_inputs"),
    [
        (grid(), 3),
        ({"otype": "NRC"}, 8),
        (lod(permuto(max_input_grad_dims=5), "Hard"), 6),
        (composite((2, grid(), 0), (2, grid(), 3)), 5),
        (parts(HARMONICS | {"n_dims_to_encode": 3}, IDENTITY), 3),
        (parts(IDENTITY | {"n_dims_to_encode": 2}, HARMONICS), 5),
        (permuto(n_levels=1, scales_table=[2**0.5]), 1),
        ({"otype": "unknown"}, 3),
    ],
)
def test_a_config_implies_its_inputs(config, n_inputs):
    assert _core.implied_input_dims(config, 3) == n_inputs


@pytest.mark.parametrize("name", SAMPLES)
def test_json_text_gives_what_the_dict_gives(name):
    n_inputs, config = SAMPLES[name]
    text = "\ufeff// a comment\r\n" + json.dumps(config, indent=1)
    assert json.loads(_core.parse_encoding(n_inputs, text, 1).hyperparams) == tinyenc.canonicalize(
        n_inputs, config
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '{"nested": [{"a": 1, "a": 1}]}',
            r"^encoding.nested\[0\]: .*column 22: .*'a' is given twice",
        ),
        ('{\n"n_bins": NaN}', "^encoding.n_bins: expected a power of two .* got NaN"),
        ('{"n_bins": 1e999}', "^encoding.n_bins: expected a power of two .* got Infinity"),
        ('{"n_bins": -1}', "n_bins: .* got -1$"),
        ('{"n_bins": 2.7}', "n_bins: .* got 2.7$"),
        ('{"n_bins": true}', "n_bins: .* got true$"),
        ('{"n_bins": 18446744073709551615}', "n_bins: .* got 18446744073709551615$"),
        ("{}\0{", "NUL"),
        ("\N{EURO SIGN}", "line 1, column 1: invalid JSON"),
    ],
)
def test_faults_in_json_text(text, message):
    with pytest.raises(tinyenc.ConfigError, match=message):
        _core.parse_encoding(3, text, 1)
