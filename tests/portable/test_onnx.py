"""`tinyenc.export.onnx`, in ONNX Runtime."""

import json
import sys

import numpy as np
import pytest

import samples
import tinyenc
import vectors
from portable.in_onnx import onnx, run
from portable.recordings import Recording, every_recording
from tinyenc.cli import main
from tinyenc.portable._network import ACTIVATIONS

CONFIG = {"encoding": samples.grid(), "network": {"n_neurons": [24], "use_bias": True}}
MODEL = tinyenc.create_model(3, 2, CONFIG)
PARAMS = vectors.params(MODEL.n_params)
X = np.random.default_rng(0).random((9, 3), np.float32)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@every_recording
def test_it_gives_what_was_recorded(name, path):
    recording = Recording(name)
    assert tinyenc.export.onnx(path, recording.model, recording.params) == [path]
    recording.check({"y": run(path, recording.x)[0]}, ["y"])


@pytest.mark.parametrize("name", samples.SAMPLES | samples.NESTED)
def test_every_encoding_takes_any_number_of_points(name, path):
    enc = tinyenc.create(*(samples.SAMPLES | samples.NESTED)[name])
    params = vectors.params(enc.n_params)
    tinyenc.export.onnx(path, enc, params, max_level=0.6)
    x = np.random.default_rng(0).uniform(-1, 2, (5, enc.n_input_dims)).astype(np.float32)
    for points in x, x[:0]:
        vectors.assert_close(run(path, points)[0], enc.forward(points, params, max_level=0.6), 5e-5)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation(activation, path):
    network = {"n_neurons": 16, "activation": activation, "n_hidden_layers": 1}
    model = tinyenc.create_model(3, 2, {"encoding": {"otype": "Identity"}, "network": network})
    params = vectors.params(model.n_params)
    tinyenc.export.onnx(path, model, params)
    vectors.assert_close(run(path, X)[0], model.forward(X, params), 1e-5)


@pytest.mark.parametrize(
    ("hash", "n_inputs", "log2_rows"),
    [
        *((hash, 3, 19) for hash in ("Prime", "CoherentPrime", "ReversedPrime", "BaseConvert")),
        *(("Prime", 2, 3), ("Prime", 4, 9), ("Prime", 7, 15), ("Prime", 3, 22)),
        *(("Rng", 1, 6), ("Rng", 3, 12), ("Rng", 5, 16)),
    ],
)
def test_every_hash_finds_the_very_same_rows_however_far_out(hash, n_inputs, log2_rows, path):
    config = {"otype": "HashGrid", "n_levels": 1, "n_features_per_level": 1, "hash": hash}
    config |= {"base_resolution": 1025, "log2_hashmap_size": log2_rows, "interpolation": "Nearest"}
    grid = tinyenc.create(n_inputs, config)
    rows = np.arange(grid.n_params, dtype=np.float32)
    tinyenc.export.onnx(path, grid, rows)
    x = np.random.default_rng(0).uniform(-1, 1, (500, n_inputs)) * np.logspace(0, 9, 500)[:, None]
    x = x.astype(np.float32)
    np.testing.assert_array_equal(run(path, x)[0], grid.forward(x, rows))


def test_large_parameters_go_into_a_second_file_that_moves_with_the_first(tmp_path, monkeypatch):
    monkeypatch.setattr("tinyenc.export._onnx.MAX_INLINE_BYTES", 1000)
    (folder := tmp_path / "a").mkdir()
    graph, data = tinyenc.export.onnx(folder / "größe 1.onnx", MODEL, PARAMS.astype(np.float16))
    assert data == folder / "größe 1.onnx.data"
    inline = onnx.load(graph, load_external_data=False).graph.initializer
    assert max(len(each.raw_data) for each in inline) < 1024 < PARAMS.nbytes / 4
    moved = folder.rename(tmp_path / "b") / graph.name
    vectors.assert_close(run(moved, X)[0], MODEL.forward(X, PARAMS), 1e-5)


def test_the_file_names_its_config_and_is_the_same_each_time(path):
    first, second = (tinyenc.export.onnx(path, MODEL, PARAMS)[0].read_bytes() for _ in range(2))
    assert first == second
    (entry,) = onnx.load(path).metadata_props
    assert (
        entry.key == "tinyenc.config"
        and tinyenc.create_model(3, 2, json.loads(entry.value)) == MODEL
    )


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"model": CONFIG}, TypeError, "model: expected a tinyenc.Encoding or Model, got dict"),
        ({"params": None}, ValueError, "params: expected the shape .* got None"),
        ({"params": PARAMS[1:]}, ValueError, "params: expected the shape"),
    ],
)
def test_bad_arguments_leave_an_older_file_alone(change, error, message, path):
    path.write_text("older")
    with pytest.raises(error, match=message):
        tinyenc.export.onnx(path, **{"model": MODEL, "params": PARAMS} | change)
    assert path.read_text() == "older" and list(path.parent.iterdir()) == [path]


def test_the_command_exports_a_fit_in_the_units_of_its_data(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    points = (1000 * X + [4e6, -7e5, 0]).astype(np.float32)
    np.savez("survey.npz", points=points, targets=300 + 50 * X[:, :2])
    np.save("points.npy", points)
    for command in "fit survey.npz --out run --steps 20", "predict run points.npy y.npy":
        assert main(command.split()) == 0
    capsys.readouterr()
    assert main(["export", "run", "--onnx", "new/model.onnx"]) == 0
    printed = capsys.readouterr()
    assert printed.out == "new/model.onnx\n" and "float32, which is too coarse" in printed.err
    np.testing.assert_allclose(run("new/model.onnx", points)[0], np.load("y.npy"), 1e-6)

    with pytest.raises(SystemExit):
        main(["export", "run", "--onnx", "run"])
    assert "would overwrite the input" in capsys.readouterr().err


def test_without_the_onnx_package_it_says_what_to_install(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match="pip install onnx"):
        tinyenc.export.onnx(path, MODEL, PARAMS)


def test_a_module_is_refused_with_the_way_to_export_it(tmp_path):
    import tinyenc.torch

    module = tinyenc.torch.Encoding(1, {"otype": "Identity"}, device="cpu")
    with pytest.raises(TypeError, match=r"save it, and read the file with tinyenc\.load_model"):
        tinyenc.export.onnx(tmp_path / "model.onnx", module)
