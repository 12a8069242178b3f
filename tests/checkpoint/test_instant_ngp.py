"""Snapshots built from the description of the format; none was written by instant-ngp."""

import gzip

import msgpack
import numpy as np
import pytest

import tinyenc
from checkpoint.files import trainer, values
from tinyenc import CheckpointError, ConfigWarning
from tinyenc.checkpoint._loading import load_contents

GRID = {"otype": "HashGrid", "n_levels": 16, "log2_hashmap_size": 19, "base_resolution": 16}
TINY = GRID | {"log2_hashmap_size": 8}
TINY_COUNT = 16 * 2**8 * 2
DIRECTIONS = {
    "otype": "Composite",
    "nested": [
        {"n_dims_to_encode": 3, "otype": "SphericalHarmonics", "degree": 4},
        {"otype": "Identity", "n_bins": 4},
    ],
}


def write(path, count, encoding=TINY, mlp="FullyFusedMLP", pack=bytes, typed=True, **state):
    document = {
        "parent": "missing.json",
        "loss": {"otype": "Huber"},
        "encoding": encoding,
        "network": {"otype": mlp, "n_neurons": 64, "n_hidden_layers": 1},
        "dir_encoding": DIRECTIONS,
        "rgb_network": {"otype": mlp, "n_neurons": 64, "n_hidden_layers": 2},
        "snapshot": trainer(values(count), typed)
        | {"version": 1, "density_grid_binary": bytes(1000), **state},
    }
    path.write_bytes(pack(msgpack.packb(document)))


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 0)])
def test_the_published_count_of_a_nerf(path, pack):
    write(path, 12206480, GRID, pack=pack, mode="nerf", nerf={"aabb_scale": 1})
    encoding, table = tinyenc.load(path)
    assert encoding.n_params == 12196240
    assert np.array_equal(table, values(12206480)[10240:])


def test_the_published_count_of_a_nerf_from_2022(path):
    write(path, 13084640, GRID, "CutlassMLP", typed=False, nerf={"dataset": {"aabb_scale": 4}})
    encoding, table = tinyenc.load(path)
    assert encoding.hyperparams()["per_level_scale"] == pytest.approx(512 ** (1 / 15))
    assert np.array_equal(table, values(13084640)[9728:])


def test_todays_nerf_config_derives_a_scale_of_2(path):
    grid = GRID | {"n_levels": 8, "n_features_per_level": 4}
    expected = tinyenc.create(3, grid | {"per_level_scale": 2})
    write(path, 10240 + expected.n_params, grid, mode="nerf")
    assert tinyenc.load(path)[0] == expected


@pytest.mark.parametrize("dataset", [{"n_extra_learnable_dims": 16}, {}], ids=["learnt", "light"])
def test_extra_direction_inputs_widen_the_colour_network(path, dataset):
    write(path, 10240 + 16 * 64 + TINY_COUNT, mode="nerf", nerf={"dataset": dataset})
    assert len(tinyenc.load(path)[1]) == TINY_COUNT


def test_the_base_resolution_and_the_level_count_are_derived(path):
    grid = {"otype": "hashgrid", "n_features": 4, "per_level_scale": 0, "inherited": 1}
    expected = {"otype": "HashGrid", "n_levels": 2, "base_resolution": 32, "per_level_scale": 64}
    write(path, 2048 + 2 * (32**3 + 2**19), grid, mode="sdf")
    model = load_contents(path)
    assert model.encoding.hyperparams() == pytest.approx(tinyenc.canonicalize(3, expected))
    assert (model.n_output_dims, model.network["n_neurons"]) == (1, 64)


def test_nothing_is_derived_inside_a_composite(path):
    composite = {"otype": "Composite", "nested": [TINY | {"n_levels": 8}]}
    write(path, 2048 + TINY_COUNT // 2, composite, mode="sdf")
    assert tinyenc.load(path)[0] == tinyenc.create(3, composite)


@pytest.mark.parametrize(("mode", "n_inputs"), [("image", 2), ("volume", 3)])
def test_an_image_or_a_volume_needs_its_resolution(path, mode, n_inputs):
    write(path, 3072 + TINY_COUNT, mode=mode)
    with pytest.raises(CheckpointError, match="finest_resolution"):
        tinyenc.load(path)
    given = TINY | {"finest_resolution": 256}
    for config in [{"finest_resolution": 256}, given, {"encoding": given}]:
        assert tinyenc.load(path, config=config)[0] == tinyenc.create(n_inputs, given)


def test_an_image_with_an_odd_side_has_a_fractional_resolution(path):
    write(path, 3072 + TINY_COUNT, mode="image")
    encoding, _ = tinyenc.load(path, config={"finest_resolution": 4333 / 2})
    assert encoding.levels[-1].scale + 1 == pytest.approx(2166.5, abs=0.01)
    for wrong in (0, -3, "2166.5", True):
        with pytest.raises(CheckpointError, match="finest_resolution: expected"):
            tinyenc.load(path, config={"finest_resolution": wrong})


def test_a_snapshot_without_a_mode_is_old_enough_for_the_old_indexing(path):
    grid = GRID | {"n_levels": 1, "base_resolution": 2**16, "log2_hashmap_size": 16}
    write(path, 2048 + 2**17, grid)
    with pytest.raises(CheckpointError, match="pass n_input_dims="):
        tinyenc.load(path)
    with pytest.warns(ConfigWarning, match="legacy_indexing is set"):
        assert tinyenc.load(path, n_input_dims=2)[0].hyperparams()["legacy_indexing"]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"count": 18000}, r"expected 18,432 values \(10,240 of the two networks.*got 18,000"),
        ({"version": 2}, "snapshot.version: expected 1, got 2"),
        ({"mode": "mesh"}, "snapshot.mode: expected 'nerf'"),
        ({"nerf": {"aabb_scale": 1e-320}}, "snapshot.nerf.aabb_scale"),
        ({"encoding": {"otype": "Takikawa"}}, "the config in the file.*Takikawa"),
        ({"encoding": TINY | {"log2_hashmap_size": 1e9}}, "encoding.log2_hashmap_size"),
    ],
)
def test_snapshots_that_cannot_be_read(path, state, message):
    write(path, **{"count": 10240 + TINY_COUNT, "mode": "nerf"} | state)
    with pytest.raises(CheckpointError, match=message):
        tinyenc.load(path)
