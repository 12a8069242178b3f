"""What the Slang and CUDA exports and `tinyenc export` write and refuse."""

import json
from pathlib import Path

import numpy as np
import pytest

import tinyenc
import vectors
from samples import SAMPLES, grid
from tinyenc import _core
from tinyenc.cli import main

GRID = tinyenc.create(3, grid(), alignment=16)
PARAMS = vectors.params(GRID.n_params)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def reload(path="out/encoding.json"):
    description = json.loads(Path(path).read_text())
    encoding = tinyenc.create(
        description["n_input_dims"], description["config"], alignment=description["alignment"]
    )
    return encoding, np.fromfile(Path(path).with_name(description["params"]["file"]), "<f4")


def contents(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f4", "f8"])
def test_the_files_describe_the_encoding(dtype):
    strided = PARAMS.astype(dtype).repeat(2)[::2]
    paths = tinyenc.export.slang("out/new", GRID, strided, name="sdf")
    assert paths == [Path(f"out/new/sdf.{suffix}") for suffix in ("slang", "bin", "json")]
    encoding, params = reload(paths[2])
    assert encoding == GRID
    np.testing.assert_array_equal(params, PARAMS)
    assert json.loads(paths[2].read_text())["bindings"]["table"] == {
        "type": "sdf.Table",
        "field": "buffer",
        "resource": "ByteAddressBuffer",
        "bytes": paths[1].stat().st_size,
    }


@pytest.mark.parametrize(
    "name",
    [
        "",
        "2d",
        "my-grid",
        "a b",
        "../up",
        "grün",
        "a\n",
        "a;int b",
        "a" * 65,
        "in",
        "float3",
        "__x",
        "unorm",
    ],
)
def test_refuses_a_name_that_is_no_identifier(name):
    with pytest.raises(ValueError, match="name: expected an identifier"):
        tinyenc.export.slang("out", GRID, PARAMS, name=name)
    assert not Path("out").exists()


@pytest.mark.parametrize("params", [None, PARAMS[1:], PARAMS[None], PARAMS.astype(int), "text"])
def test_refuses_other_parameters(params):
    with pytest.raises((TypeError, ValueError), match="params: expected"):
        tinyenc.export.slang("out", GRID, params)
    assert not Path("out").exists()


def test_takes_a_tensor_that_is_being_trained():
    import torch

    tinyenc.export.slang("out", GRID, torch.tensor(PARAMS, dtype=torch.half, requires_grad=True))
    np.testing.assert_array_equal(reload()[1], PARAMS)


def test_a_maths_without_a_shader_is_named(monkeypatch):
    encoding = tinyenc.create(*SAMPLES["identity"])
    plan = _core.plan(encoding._native)
    plan["fixed"][0]["math"] = "SquareWave"
    monkeypatch.setattr(_core, "plan", lambda _: plan)
    with pytest.raises(ValueError, match=r"SquareWave to Slang: .* shader \(square_wave.slang\)"):
        tinyenc.export.slang("out", encoding)


def test_a_failure_leaves_the_older_export():
    tinyenc.export.slang("out", GRID, PARAMS)
    Path("out/encoding.json").unlink()
    Path("out/encoding.json").mkdir()
    older = contents()
    with pytest.raises(IsADirectoryError):
        tinyenc.export.slang("out", tinyenc.create(*SAMPLES["identity"]))
    assert contents() == older


@pytest.mark.parametrize("own", ["sdf.json", "sdf.slang", "sdf.cuh"])
def test_it_replaces_an_older_export_but_not_a_file_of_the_user(own):
    export = tinyenc.export.cuda if own == "sdf.cuh" else tinyenc.export.slang
    for _ in range(2):
        export("out", GRID, PARAMS, name="sdf")
    Path("out", own).write_text("{}")
    before = contents()
    with pytest.raises(FileExistsError, match=f"Not an earlier export.*{own}"):
        export("out", GRID, -PARAMS, name="sdf")
    assert contents() == before


def test_command_on_a_checkpoint_and_no_text_of_it_reaches_the_files(capsys):
    tinyenc.save("model.safetensors", GRID, PARAMS, metadata={"note": "*/ void intruder();"})
    assert main(["export", "model.safetensors", "--slang", "out"]) == 0
    assert capsys.readouterr().out.split() == [
        str(Path(f"out/encoding.{x}")) for x in ("slang", "bin", "json")
    ]
    tinyenc.export.slang("plain", GRID, PARAMS)
    assert contents() == contents("plain")


def test_command_on_a_config_and_no_text_of_it_reaches_the_files(capsys):
    config = {"encoding": grid(**{"*/ void intruder();": 1}), "dir_encoding": {"otype": "Identity"}}
    Path("config.json").write_text(json.dumps(config))
    assert main(["export", "config.json", "--slang", "out", "--n-input-dims", "2"]) == 0
    notes = capsys.readouterr().err
    assert "writing initial ones" in notes and "--key dir_encoding" in notes
    encoding = tinyenc.create(2, grid())
    tinyenc.export.slang("plain", encoding, encoding.init_params())
    assert contents() == contents("plain")


def test_command_on_a_foreign_checkpoint_writes_the_model_beside_the_encoding():
    file, config = (vectors.DATA / "checkpoint" / name for name in ("trainer.json", "config.json"))
    options = ["--config", str(config), "--n-input-dims", "2", "--n-output-dims", "1"]
    assert main(["export", str(file), *options, "--slang", "out", "--cuda", "out"]) == 0
    request = {"config": config, "n_input_dims": 2, "n_output_dims": 1}
    tinyenc.export.slang("plain", *tinyenc.load(file, **request))
    assert contents("plain").items() <= contents().items()

    model, params = tinyenc.load_model(file, **request)
    description = json.loads(Path("out/encoding_model.json").read_text())
    sections = {"encoding": description["config"], "network": description["network"]}
    assert tinyenc.create_model(2, description["n_output_dims"], sections) == model
    for raw in description["params"]["file"], "model_params.bin":
        np.testing.assert_array_equal(np.fromfile(f"out/{raw}", "<f4"), params)
    for layer, (matrix, _) in zip(description["layers"], model.layers(params), strict=True):
        assert (layer["n_outputs"], layer["n_inputs"]) == matrix.shape
        assert params[layer["matrix_offset"]] == matrix[0, 0]
    assert len(params) - description["table_offset"] == model.encoding.n_params


def test_command_exports_the_network_of_a_config_once_it_has_outputs(capsys):
    config = {"encoding": grid(**{"*/ intruder();": 1}), "network": {"#error": 1, "n_neurons": 16}}
    Path("config.json").write_text(json.dumps(config))
    assert main(["export", "config.json", "--cuda", "bare"]) == 0
    assert "network is left out; --n-output-dims N exports it" in capsys.readouterr().err
    assert main(["export", "config.json", "--cuda", "out", "--n-output-dims", "2"]) == 0
    model = tinyenc.create_model(3, 2, {"encoding": grid(), "network": {"n_neurons": 16}})
    tinyenc.export.cuda("plain", model, model.init_params())
    assert contents() == contents("plain") != contents("bare")


def test_command_gives_a_fit_of_an_earlier_release_its_units(capsys):
    inputs, outputs = {"origin": [1, 2], "extent": [3, 4]}, {"origin": [5e6], "extent": [6]}
    record = {"kind": "points", "shape": [9], "steps": 1, "batch_size": 9, "seed": 0}
    metadata = {"tinyenc.fit": record | {"inputs": inputs, "outputs": outputs}}
    model = tinyenc.create_model(2, 1, {"encoding": grid(), "network": {"n_neurons": 16}})
    tinyenc.save("fit.safetensors", model, model.init_params(), metadata=metadata)
    assert main(["export", "fit.safetensors", "--cuda", "out"]) == 0
    assert "float32, which is too coarse" in capsys.readouterr().err
    box = {"otype": "Domain", "min": [1, 2], "max": [4, 6], "base": grid()}
    network = {"n_neurons": 16, "output_scale": 6, "output_offset": 5e6}
    whole = tinyenc.create_model(2, 1, {"encoding": box, "network": network})
    tinyenc.export.cuda("plain", whole, model.init_params())
    assert contents() == contents("plain")


@pytest.mark.parametrize(
    "name",
    ["", "my-sdf", "a;int b", "class", "float3", "threadIdx", "_X", "size_t", "NAN", "linux"],
)
def test_refuses_a_name_that_cannot_be_a_namespace(name):
    with pytest.raises(ValueError, match="name: expected an identifier"):
        tinyenc.export.cuda("out", GRID, PARAMS, name=name)
    assert not Path("out").exists()


def test_command_writes_nothing_unless_every_target_takes_the_model(capsys):
    Path("config.json").write_text(json.dumps({"otype": "OneBlob", "n_bins": 1024}))
    options = ["--n-input-dims", "40", "--slang", "out", "--cuda", "out"]
    assert main(["export", "config.json", *options]) == 1
    assert "at most 32,768 inputs, features and units" in capsys.readouterr().err
    assert not Path("out").exists()
    with pytest.raises(SystemExit):
        main(["export", "config.json"])
    assert "expected at least one of --slang, --cuda" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("taken", "taken: Is a directory"),
        ("out/model.cuh", "ends in .onnx"),
        ("out/encoding.bin", "Two files"),
    ],
)
def test_command_replaces_no_file_if_its_last_target_fails(capsys, graph, message):
    tinyenc.export.slang("out", GRID, PARAMS)
    older = contents()
    Path("taken").mkdir()
    Path("config.json").write_text(json.dumps({"otype": "Frequency"}))
    targets = ["--slang", "out", "--cuda", "out", "--onnx", graph]
    assert main(["export", "config.json", "--force", *targets]) == 1
    printed = capsys.readouterr()
    assert message in printed.err and not printed.out
    assert contents() == older


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        (grid(n_levels=0), [], "encoding.n_levels: expected"),
        ({"otype": "FullyFusedMLP"}, [], "expected an encoding"),
        (grid(), ["--name", "my-grid"], "name: expected an identifier"),
        (grid(), ["--slang", "config.json"], "config.json: File exists"),
        ({"otype": "Permuto", "log2_hashmap_size": 25}, [], "at most 1,073,741,823 parameters"),
    ],
)
def test_command_explains_bad_input(capsys, config, options, message):
    Path("config.json").write_text(json.dumps(config))
    assert main(["export", "config.json", "--slang", "out", *options]) == 1
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


def test_command_does_not_overwrite_its_input(capsys):
    Path("encoding.json").write_text(json.dumps(grid()))
    with pytest.raises(SystemExit):
        main(["export", "encoding.json", "--slang", "."])
    assert "would overwrite the input" in capsys.readouterr().err
    assert json.loads(Path("encoding.json").read_text()) == grid()
