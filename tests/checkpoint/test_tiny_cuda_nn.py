"""tiny-cuda-nn's trainer files, and fitting any bare vector to a config."""

import gzip
import itertools
import json
import zlib
from functools import partial

import msgpack
import numpy as np
import pytest

import tinyenc
import vectors
from checkpoint.files import (
    NETWORK,
    RECORDED,
    RECORDED_CONFIG,
    RECORDED_FILES,
    SMALL,
    trainer,
    values,
    write_trainer,
)
from tinyenc import CheckpointError, ConfigWarning
from tinyenc._model import create_silently
from tinyenc.checkpoint import _formats
from tinyenc.checkpoint._loading import load_contents
from tinyenc.config._factory import survey

WHOLE = {"encoding": SMALL, "network": NETWORK}
# tiny-cuda-nn's issue 148 reports both counts for this grid with a network of 3,072 weights.
BORDERLINE = {"otype": "HashGrid", "finest_resolution": 512}
COUNTS = {10526448 - 3072: [33, 65], 10495120 - 3072: [32, 64]}


def run_network(encoding, params, widths, x):
    table = params[len(params) - encoding.n_params :]
    y = encoding.forward(x, table)
    for layer, width in enumerate(widths):
        matrix, params = np.split(params, [width * y.shape[1]])
        y = (np.maximum(y, 0) if layer else y) @ matrix.reshape(width, -1).T
    return y


@pytest.mark.parametrize("name", RECORDED_FILES)
def test_the_recorded_files_load_to_one_table_and_give_the_recorded_outputs(name):
    arguments = {"config": RECORDED / "config.json", "n_input_dims": 2}
    encoding, table = tinyenc.load(RECORDED / name, **arguments)
    stored = msgpack.unpackb((RECORDED / "trainer.msgpack").read_bytes())["params_binary"]
    assert encoding == tinyenc.create(2, RECORDED_CONFIG["encoding"])
    assert table.dtype == np.float32
    assert np.array_equal(table, np.frombuffer(stored, np.float16)[2048:])

    model = load_contents(RECORDED / name, n_output_dims=1, **arguments)
    with np.load(RECORDED / "expected.npz") as expected:
        y = run_network(model.encoding, model.params, [32, 32, 16], expected["x"])
        vectors.assert_close(y[:, :1], expected["y"], 5e-3)


def as_json(document):
    return json.dumps(document, default=lambda data: {"bytes": list(data), "subtype": None})


@pytest.mark.parametrize("typed", [True, False])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    "pack",
    [
        msgpack.packb,
        lambda document: gzip.compress(msgpack.packb(document)),
        lambda document: zlib.compress(msgpack.packb(document)),
        lambda document: msgpack.packb({"runs": [{"trainer": document}]}),
        lambda document: as_json(document).encode(),
        lambda document: f"\r\n {as_json({'app': document})}".encode("utf-8-sig"),
        lambda document: as_json(document).encode("utf-16"),
    ],
)
def test_every_container_and_type(path, pack, dtype, typed):
    path.write_bytes(pack(trainer(values(48).astype(dtype), typed)))
    table = tinyenc.load(path, config=SMALL, n_input_dims=2)[1]
    assert np.array_equal(table, values(48))
    assert table.dtype == np.float32 and table.flags.writeable


def test_several_trainers_need_a_key(path):
    path.write_bytes(msgpack.packb({"sdf": trainer(values(48)), "rgb": trainer(values(9))}))
    with pytest.raises(CheckpointError, match="key= from\n  sdf: 48 values\n  rgb: 9 values"):
        tinyenc.load(path, config=SMALL, n_input_dims=2)
    assert len(tinyenc.load(path, config=SMALL, n_input_dims=2, key="sdf")[1]) == 48


def test_a_bare_encoding_must_be_the_whole_vector(path):
    write_trainer(path, values(2048 + 48))
    with pytest.raises(
        CheckpointError, match="a network comes before the table, so pass the whole"
    ):
        tinyenc.load(path, config=SMALL, n_input_dims=2)


@pytest.mark.parametrize("has_network", [False, True])
@pytest.mark.parametrize(
    ("key", "trained", "told"),
    [
        ("log2_hashmap_size", 15, 14),
        ("log2_hashmap_size", 12, 15),
        ("n_levels", 8, 6),
        ("n_features_per_level", 4, 2),
        ("base_resolution", 16, 8),
        ("finest_resolution", 256, 128),
    ],
)
def test_a_wrong_table_is_refused_and_the_key_is_named(path, has_network, key, trained, told):
    def config(value):
        grid = {"otype": "HashGrid", "n_levels": 8, "log2_hashmap_size": 15, key: value}
        return {"encoding": grid, "network": {"n_neurons": 64}} if has_network else grid

    make = partial(tinyenc.create_model, 3, 1) if has_network else partial(tinyenc.create, 3)
    write_trainer(path, values(make(config(trained)).n_params))
    with pytest.raises(CheckpointError, match=f"encoding.{key} is {trained}"):
        tinyenc.load_model(path, config=config(told), n_input_dims=3)


@pytest.mark.parametrize(
    ("count", "arguments", "message"),
    [
        (48, {"config": None}, "holds 48 values.*pass config=$"),
        (48, {"n_input_dims": None}, "pass n_input_dims=$"),
        (47, {"config": SMALL}, "expected 48 values, got 47"),
        (561, {}, r"expected 560 values \(512 of a network.*48 of the table\), got 561"),
        (48, {}, "pass the bare encoding"),
        (560, {"n_output_dims": 33}, "expected 1,072 values.*33 outputs.*got 560"),
        (560 + 2**16, {}, "expected 560 values"),
    ],
)
def test_a_vector_that_does_not_fit(path, count, arguments, message):
    write_trainer(path, values(count))
    with pytest.raises(CheckpointError, match=message):
        tinyenc.load(path, **{"config": WHOLE, "n_input_dims": 2} | arguments)


def test_a_wide_output_might_be_a_wrong_config_until_it_is_pinned(path):
    write_trainer(path, values(16 * 16 + 48 * 16 + 48))
    with pytest.raises(CheckpointError, match=r"33 to 48 outputs.*n_output_dims"):
        load_contents(path, config=WHOLE, n_input_dims=2)
    assert load_contents(path, config=WHOLE, n_input_dims=2, n_output_dims=40).n_output_dims == 40


def test_a_padding_of_8_is_assumed_only_if_no_mistake_gives_its_size(path):
    whole = {"encoding": SMALL, "network": {"n_neurons": 64, "n_hidden_layers": 2}}
    write_trainer(path, values(64 * (8 + 64 + 8) + 48))
    with pytest.warns(ConfigWarning, match="padded to 8"):
        tinyenc.load(path, config=whole, n_input_dims=2)
    whole["network"]["n_hidden_layers"] = 1
    write_trainer(path, values(64 * (8 + 8) + 48))
    with pytest.raises(CheckpointError, match=r'padded to 8.*n_neurons is 32.*"padding": 8'):
        tinyenc.load(path, config=whole, n_input_dims=2)
    model, _ = tinyenc.load_model(path, config=whole | {"padding": 8}, n_input_dims=2)
    assert model.n_params == 64 * (16 + 16) + 48
    with pytest.raises(CheckpointError, match="the size disagrees"):
        tinyenc.load(path, config=whole | {"padding": 16}, n_input_dims=2)


def test_a_network_alone_has_the_identity_for_its_encoding(path):
    write_trainer(path, values(512))
    model = load_contents(path, config={"network": NETWORK}, n_input_dims=5)
    assert model.encoding == tinyenc.create(5, {"otype": "Identity"}, alignment=16)


@pytest.mark.parametrize("hidden", [[], [32, 32]])
@pytest.mark.parametrize(
    "config",
    [
        SMALL,
        SMALL | {"n_levels": 5},
        {"otype": "SphericalHarmonics", "degree": 2},
        {
            "otype": "Composite",
            "nested": [
                SMALL | {"n_dims_to_encode": 3, "dims_to_encode_begin": 0, "n_levels": 1},
                {
                    "otype": "SphericalHarmonics",
                    "degree": 2,
                    "n_dims_to_encode": 3,
                    "dims_to_encode_begin": 0,
                },
            ],
        },
    ],
)
def test_a_network_padded_to_8_becomes_the_same_function_padded_to_16(path, config, hidden):
    old = tinyenc.create(3, config, alignment=8)
    widths = [old.n_output_dims, *hidden, 8]
    params = vectors.params(sum(a * b for a, b in itertools.pairwise(widths)) + old.n_params)
    write_trainer(path, params, typed=False)
    network = {"otype": "CutlassMLP", "n_neurons": 32, "n_hidden_layers": len(hidden)}
    whole = {"encoding": config, "network": network}
    model = load_contents(path, config=whole, n_input_dims=3, n_output_dims=3)
    x = np.random.default_rng(1).random((20, 3), np.float32)
    found = run_network(model.encoding, model.params, [*hidden, 16], x)
    vectors.assert_close(found[:, :8], run_network(old, params, widths[1:], x), 1e-5)


@pytest.mark.parametrize("weights", [0, 3072])
def test_both_published_counts_of_one_config_load(path, weights):
    computed = tinyenc.create(3, BORDERLINE)
    (other,) = COUNTS.keys() - {computed.n_params}
    config = (
        {"encoding": BORDERLINE, "network": NETWORK | {"n_neurons": 64}} if weights else BORDERLINE
    )
    write_trainer(path, values(weights + computed.n_params))
    assert tinyenc.load(path, config=config, n_input_dims=3)[0] == computed

    write_trainer(path, values(weights + other))
    with pytest.warns(ConfigWarning, match="levels 3, 6 the other way.*level_scales"):
        encoding, table = tinyenc.load(path, config=config, n_input_dims=3)
    assert encoding.n_params == len(table) == other
    assert [encoding.levels[level].resolution for level in (3, 6)] == COUNTS[other]
    scales = np.array([[level.scale for level in each.levels] for each in (encoding, computed)])
    assert list(np.flatnonzero(scales[0] != scales[1])) == [3, 6]
    np.testing.assert_allclose(*scales, rtol=1e-6)


def test_a_rounding_is_used_only_if_it_is_the_only_one(path):
    grid = SMALL | {"log2_hashmap_size": 8, "n_dims_to_encode": 2}
    twins = {"otype": "Composite", "nested": [grid, grid]}
    write_trainer(path, values(96 + 32))
    with pytest.raises(CheckpointError, match="expected 96 values, got 128, which several"):
        tinyenc.load(path, config=twins, n_input_dims=4)
    # Scales that are given are not in doubt.
    twins["nested"][0] = grid | {"level_scales": [1, 3]}
    with pytest.warns(ConfigWarning, match="level 3 the other way"):
        encoding, _ = tinyenc.load(path, config=twins, n_input_dims=4)
    assert [level.resolution for level in encoding.levels] == [2, 4, 2, 5]


def test_the_old_indexing_is_named_where_it_matters(path):
    config = {"otype": "HashGrid", "log2_hashmap_size": 19}
    params = values(tinyenc.create(3, config).n_params)

    def is_legacy(**keys):
        encoding, _ = tinyenc.load(path, config=config | keys, n_input_dims=3)
        return "legacy_indexing" in encoding.hyperparams()

    write_trainer(path, params)
    with pytest.raises(CheckpointError, match=r"levels 12, 13, 14, 15.*its age.*legacy_indexing"):
        is_legacy()
    assert is_legacy(legacy_indexing=True)
    assert not is_legacy(legacy_indexing=False)
    write_trainer(path, params, typed=False)
    with pytest.warns(ConfigWarning, match="legacy_indexing is set"):
        assert is_legacy()


@pytest.mark.parametrize("grid_type", ["Hash", "Tiled", "Dense"])
@pytest.mark.parametrize("n_dims", [2, 3, 4])
def test_the_old_indexing_is_said_to_differ_exactly_where_outputs_do(grid_type, n_dims):
    x = np.random.default_rng(0).random((64, n_dims), np.float32)
    resolutions = [3, 4, 7, 16] + [100, 256, 1700, 2**16, 2**16 + 1] * (grid_type != "Dense")
    config = {
        "otype": "Grid",
        "type": grid_type,
        "n_levels": len(resolutions),
        "n_features_per_level": 1,
        "base_resolution": 4,
        "log2_hashmap_size": 17,
        "level_scales": [resolution - 1 for resolution in resolutions],
    }
    new = create_silently(n_dims, config)
    old = create_silently(n_dims, config | {"legacy_indexing": True})
    params = vectors.params(new.n_params)
    differs = (new.forward(x, params) != old.forward(x, params)).any(axis=0)
    assert [note.has_other_indexing for note in survey(n_dims, config).levels] == list(differs)


def test_each_table_inside_others_says_its_own_indexing(path, tmp_path):
    grid = SMALL | {"n_levels": 1, "base_resolution": 2**16, "log2_hashmap_size": 16}
    lattice = {"otype": "Permuto", "n_levels": 2, "log2_hashmap_size": 2, "n_dims_to_encode": 2}
    parts = [
        lattice,
        grid | {"legacy_indexing": False, "n_dims_to_encode": 2},
        {"otype": "MultiLevelEncodingLoD", "base": grid},
    ]
    config = {"otype": "Composite", "nested": parts}
    write_trainer(path, params := values(tinyenc.create(7, config).n_params))
    with pytest.raises(CheckpointError, match=r"level 3 .* config of encoding.nested\[2\].base,"):
        tinyenc.load(path, config=config, n_input_dims=7)
    write_trainer(path, params, typed=False)
    with pytest.warns(ConfigWarning, match="legacy_indexing is set"):
        encoding, table = tinyenc.load(path, config=config, n_input_dims=7)
    _, first, second = encoding.hyperparams()["nested"]
    assert "legacy_indexing" not in first and second["base"]["legacy_indexing"]
    tinyenc.save(tmp_path / "ours", encoding, table)
    assert tinyenc.load(tmp_path / "ours", config=config)[0] == encoding


GOOD = trainer(values(48))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (msgpack.packb(GOOD | {"n_params": 2**60}), "values of __half, got 96 bytes"),
        (msgpack.packb(GOOD | {"n_params": "48"}), "n_params: expected a valid integer"),
        (msgpack.packb(GOOD | {"params_type": "int8"}), "params_type: expected '__half' or"),
        (msgpack.packb(GOOD | {"params_binary": {"bytes": [256]}}), "from 0 to 255"),
        (msgpack.packb(GOOD | {"params_binary": {"bytes": 2**40}}), "from 0 to 255"),
        (msgpack.packb(GOOD)[:-1], "cut short"),
        (gzip.compress(msgpack.packb(GOOD))[:-1], "cut short"),
        (gzip.compress(msgpack.packb(GOOD))[:-8] + bytes(8), "compressed data is damaged"),
        (as_json(GOOD).encode()[:-1], "cut short"),
        (b"[" * 10**6, "JSON is cut short or damaged"),
        (b"\x91" * 10**6, "nested too deeply"),
        (b"\xdd\xff\xff\xff\xff", "MessagePack is cut short or damaged"),
        (msgpack.packb([[0] * 2**18] * 17), "more than 4,194,304 values"),
    ],
    ids=range(13),
)
def test_damage_and_limits(path, contents, message):
    path.write_bytes(contents)
    with pytest.raises(CheckpointError, match=message):
        tinyenc.load(path, config=SMALL, n_input_dims=2)


def test_a_small_file_that_inflates_without_end(path):
    deflater = zlib.compressobj()
    blocks = [deflater.compress(bytes(1 << 20)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in "ab"]
    path.write_bytes(blocks[0] + blocks[1] * 2000)
    limit = _formats.INFLATED_ALLOWANCE + _formats.INFLATED_RATIO * path.stat().st_size
    with pytest.raises(CheckpointError, match=f"inflates past {limit:,} bytes"):
        tinyenc.load(path)
