import io
import json
import sys
from pathlib import Path

import msgpack
import numpy as np
import pytest
import torch

import tinyenc
from checkpoint.files import (
    RECORDED,
    RECORDED_CONFIG,
    RECORDED_FILES,
    SMALL,
    save_small,
    values,
    write_trainer,
)
from tinyenc.checkpoint._loading import load_contents
from tinyenc.cli import _points

OLD_INDEXING = {"base_resolution": 2**16, "log2_hashmap_size": 16, "legacy_indexing": True}
DESCRIBED = ["--config", RECORDED / "config.json", "--n-input-dims", 2]


@pytest.mark.parametrize("name", RECORDED_FILES)
def test_convert_keeps_the_whole_model(run, path, name):
    run("convert", RECORDED / name, path, *DESCRIBED, "--n-output-dims", 1)
    encoding, table = tinyenc.load(RECORDED / name, config=RECORDED_CONFIG, n_input_dims=2)
    assert tinyenc.load(path)[0] == encoding
    assert np.array_equal(tinyenc.load(path)[1], table)
    assert (load_contents(path).n_output_dims, len(load_contents(path).params)) == (1, 22000)


def test_convert_gives_back_the_recorded_files(run, path):
    run("convert", RECORDED / "trainer.json", path, *DESCRIBED)
    for name, parse in [("trainer.json", json.loads), ("trainer.msgpack", msgpack.unpackb)]:
        run("convert", path, name, "--to", "tcnn")
        assert parse(path.with_name(name).read_bytes()) == parse((RECORDED / name).read_bytes())
    run("convert", path, "back.pt", "--to", "torch")
    expected = torch.load(RECORDED / "state_dict.pt", map_location="cpu")
    torch.testing.assert_close(torch.load("back.pt"), expected, rtol=0, atol=0)
    config = json.loads(run("canonicalize", path).out)
    assert config["encoding"] == tinyenc.canonicalize(2, RECORDED_CONFIG["encoding"])
    assert config["network"]["n_neurons"] == 32


def test_convert_writes_json_longer_than_one_piece(run, path):
    config = {"otype": "Permuto", "n_levels": 3, "log2_hashmap_size": 17}
    tinyenc.save(path, tinyenc.create(2, config), values(3 << 18))
    run("convert", path, "out.json", "--to", "tcnn")
    table = tinyenc.load("out.json", config=config, n_input_dims=2)[1]
    assert np.array_equal(table, values(3 << 18))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_convert_from_ours_to_ours_changes_nothing(run, path, dtype):
    params = torch.linspace(-1, 1, 48, dtype=dtype)
    tinyenc.save(path, tinyenc.create(2, SMALL), params, metadata={"step": 1})
    run("convert", path, "copy")
    assert path.with_name("copy").read_bytes() == path.read_bytes()


def test_convert_takes_what_changes_nothing_in_tiny_cuda_nn(run, path):
    config = SMALL | {"level_scales": [1, 3], "legacy_indexing": True}
    tinyenc.save(path, tinyenc.create(2, config), np.zeros(48))
    assert "rounded to float32" in run("convert", path, "out", "--to", "tcnn").err


def test_convert_leaves_out_the_arrays_of_a_field_only_when_told(run, path):
    tinyenc.save(path, {"view": tinyenc.create(2, {"otype": "OneBlob"}), "box": np.ones(2)})
    assert (
        "arrays too; to take its module alone, pass --key view"
        in run("convert", path, "out", status=1).err
    )
    run("convert", path, "out", "--key", "view")


def test_messages_name_flags_and_a_failure_writes_nothing(run, path):
    error = run("convert", RECORDED / "trainer.msgpack", path, status=1).err
    assert "pass --config and --n-input-dims" in error
    assert not path.exists()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(2,), (0, 2), (100, 2), (7, 9, 2), (3, 0, 2)])
@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f4", "<f8"])
def test_encode_gives_what_forward_gives(run, path, monkeypatch, order, shape, dtype):
    monkeypatch.setattr(_points, "CHUNK_VALUES", 100)
    encoding, params = save_small(path)
    points = np.asarray(3 * np.random.default_rng(0).random(shape), dtype, order=order)
    np.save("points.npy", points)
    run("encode", path, "points.npy", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), encoding.forward(points, params), strict=True)


def test_encode_takes_a_foreign_file_and_shows_its_progress(run, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    np.save("points.npy", np.zeros((5, 2)))
    run("encode", RECORDED / "trainer.json", "points.npy", "y", "--dtype", "float16", *DESCRIBED)
    assert (np.load("y").shape, np.load("y").dtype) == ((5, 16), np.float16)
    assert "100%" in terminal.getvalue()


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (npy(np.zeros((4, 3))), "expected the shape [..., 2], got [4, 3]"),
        (npy(np.float32(1)), "got []"),
        (npy(np.zeros((4, 2), int)), "float32, float64, got int64"),
        (npy(np.zeros((4, 2), object)), "not a whole .npy file"),
        (npy(np.zeros((4, 2)))[:-1], "not a whole .npy file"),
        (b"0.1, 0.2\n", "not a whole .npy file"),
        (b"", "not a whole .npy file"),
    ],
    ids=range(7),
)
def test_encode_refuses_bad_points(run, path, contents, message):
    save_small(path)
    path.with_name("points.npy").write_bytes(contents)
    assert message in run("encode", path, "points.npy", "out.npy", status=1).err
    assert not path.with_name("out.npy").exists()


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [(KeyboardInterrupt, 130, "interrupted"), (MemoryError, 1, "out of memory")],
)
def test_a_stopped_encode_leaves_the_old_output(run, path, monkeypatch, error, status, message):
    def stop(*_):
        raise error

    monkeypatch.setattr(_points.tqdm, "update", stop)
    save_small(path)
    np.save("points.npy", np.zeros((5, 2)))
    path.with_name("out.npy").write_text("old")
    assert message in run("encode", path, "points.npy", "out.npy", "--force", status=status).err
    assert path.with_name("out.npy").read_text() == "old"
    assert len(list(path.parent.iterdir())) == 3


def test_validate_takes_checkpoints_among_configs(run, path):
    save_small(path)
    path.with_name("damaged").write_bytes(path.read_bytes()[:-1] + b"\x01")
    files = [path, "damaged", RECORDED / "config.json", RECORDED / "trainer.json"]
    results = json.loads(run("validate", *files, "--format", "json", status=1).out)
    assert [result["valid"] for result in results] == [True, False, True, False]
    assert results[0]["sections"][0]["n_params"] == 48
    assert "CRC-32" in results[1]["diagnostics"][0]["message"]
    assert "--config" in results[3]["diagnostics"][0]["message"]
    assert "19,952 parameters" in run("validate", RECORDED / "trainer.json", *DESCRIBED).out


def test_validate_is_strict_about_what_a_load_assumes(run, path):
    write_trainer(path, values(80))
    path.with_name("config.json").write_text(json.dumps(SMALL | {"log2_hashmap_size": 8}))
    command = ["validate", path, "--config", "config.json", "--n-input-dims", 2]
    assert "warning: the file's table has 80 values" in run(*command).out
    assert "error: the file's table has 80 values" in run(*command, "--strict", status=1).out


def test_inspect_counts_a_long_list_of_the_metadata(run, path):
    metadata = {"fit": {"shape": [4, 5], "losses": [0.5] * 2000}}
    tinyenc.save(path, tinyenc.create(2, {"otype": "OneBlob"}), metadata=metadata)
    assert '{"fit": {"shape": [4, 5], "losses": "(2,000 items)"}}' in run("inspect", path).out


def test_inspect_shows_each_levels_values_and_the_metadata(run, path):
    params = np.zeros(48, np.float16)
    params[:16] = np.nan
    params[16:20] = [-0.25, 3, np.inf, np.nan]
    tinyenc.save(path, tinyenc.create(2, SMALL), params, metadata={"scene": "lego\x1b"})
    output = run("inspect", path).out
    rows = [line.split()[-3:] for line in output.splitlines()[-3:]]
    assert rows == [["min", "max", "non-finite"], ["-", "-", "16"], ["-0.25", "3", "2"]]
    assert '{"scene": "lego\\u001b"}' in output


@pytest.mark.parametrize("name", RECORDED_FILES)
def test_predict_gives_what_tiny_cuda_nn_gave(run, name):
    with np.load(RECORDED / "expected.npz") as expected:
        np.save("x.npy", expected["x"])
        run("predict", RECORDED / name, "x.npy", "y.npy", *DESCRIBED, "--n-output-dims", 1)
        np.testing.assert_allclose(np.load("y.npy"), expected["y"], rtol=0, atol=5e-3)


def test_encode_and_predict_say_when_the_network_is_not_run(run):
    model = tinyenc.create_model(2, 3, {"encoding": SMALL, "network": {"n_neurons": 16}})
    tinyenc.save("whole", model, model.init_params())
    tinyenc.save("table", *tinyenc.load("whole"))
    np.save("x.npy", np.zeros((4, 2)))
    assert "the network is left out" in run("encode", "whole", "x.npy", "a.npy").err
    assert "no network was read" in run("predict", "table", "x.npy", "b.npy").err
    assert not run("encode", "table", "x.npy", "c.npy").err
    assert np.array_equal(np.load("a.npy"), np.load("b.npy"))
    assert tinyenc.load_model("table")[0] == tinyenc.create(2, SMALL)


@pytest.mark.parametrize("target", ["tcnn", "torch"])
@pytest.mark.parametrize(
    ("grid", "network", "max_level", "key"),
    [
        ({}, {"use_bias": True}, None, "network.use_bias"),
        ({}, {"n_neurons": [16, 32]}, None, "network.n_neurons"),
        ({"level_scales": [1, 2.5]}, {}, None, "encoding.level_scales"),
        (OLD_INDEXING, {}, None, "encoding.legacy_indexing"),
        ({}, {}, 0.25, "max_level"),
    ],
)
def test_convert_refuses_what_tiny_cuda_nn_lacks(run, target, grid, network, max_level, key):
    model = tinyenc.create_model(2, 3, {"encoding": SMALL | grid, "network": network})
    tinyenc.save("ours", model.with_max_level(max_level), model.init_params())
    assert key in run("convert", "--to", target, "ours", "theirs", status=1).err
    assert not Path("theirs").exists()
