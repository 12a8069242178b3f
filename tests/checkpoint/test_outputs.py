"""An output never replaces an input, and its name never promises another format."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tinyenc
import tinyenc.export
import tinyenc.torch as tcnn
from checkpoint.files import NETWORK, SMALL, save_small
from systems import IS_WINDOWS


def all_files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def inputs(run):
    save_small("model")
    np.save("points.npy", np.zeros((2, 2)))
    Path("encoding.json").write_text(json.dumps({"encoding": SMALL}))
    Path("middle").write_text('{"parent": "encoding.json"}')
    Path("child.json").write_text('{"parent": "middle"}')
    np.savez("data.npz", points=np.eye(2), targets=np.arange(2.0))
    (Path.hardlink_to if IS_WINDOWS else Path.symlink_to)(Path("link"), "model")
    Path("hard.png").hardlink_to("encoding.json")
    before = all_files()
    yield
    assert all_files() == before


@pytest.mark.parametrize(
    "command",
    [
        "convert model ./model",
        "convert model link",
        "convert link new/../model",
        "convert model child.json --to tcnn --config child.json",
        "convert model encoding.json --to tcnn --config child.json",
        "encode model points.npy points.npy",
        "encode model points.npy model",
        "predict model points.npy middle --config child.json",
        "inspect child.json --plot hard.png",
        "inspect model --plot hard.png --config child.json",
        "export child.json --slang .",
        "export model --slang . --config child.json",
        "export child.json --onnx middle",
        "fit data.npz --config child.json --out middle",
        "fit data.npz --config child.json --out run --plot hard.png",
    ],
)
def test_no_command_overwrites_an_input(run, inputs, command):
    assert "would overwrite" in run(*command.split(), status=2).err


@pytest.mark.parametrize("name", ["child.json", "encoding.json"])
def test_standard_input_and_its_parents_are_inputs(inputs, name):
    with Path(name).open() as file:
        command = [sys.executable, "-m", "tinyenc", "export", "-", "--slang", "."]
        assert b"would overwrite" in subprocess.run(command, stdin=file, capture_output=True).stderr


@pytest.mark.parametrize(
    ("command", "status"),
    [
        *(
            (f"convert model out.{end}", 2)
            for end in ["ingp", "pt", "PTH", "msgpack", "json", "onnx", "ckpt"]
        ),
        ("convert model out.ingp --to tcnn", 2),
        ("convert model out.safetensors --to torch", 2),
        ("convert model out.pt --to tcnn", 2),
        ("predict model points.npy out.csv", 1),
        ("encode model points.npy new/out.npz", 1),
        ("export model --cuda new --onnx out.safetensors", 1),
        ("fit data.npz --out out.pt", 1),
    ],
)
def test_a_command_refuses_the_name_of_another_format(run, inputs, command, status):
    error = run(*command.split(), status=status).err
    assert "expected a name that ends in" in error or "name one with --to" in error


def test_every_function_refuses_it_too(inputs):
    encoding = tinyenc.create(2, {"otype": "OneBlob"})
    config = {"encoding": SMALL, "network": NETWORK, "loss": {}, "optimizer": {}}
    for write in [
        save_small,
        lambda path: tinyenc.save(path, {"a": encoding}),
        lambda path: tinyenc.export.onnx(path, encoding),
        tinyenc.Trainer(2, 1, config).save,
        tcnn.Encoding(2, SMALL).save,
        tcnn.ContinuousConv(1, 1).save,
    ]:
        for name in ("out.pt", Path("out.NPZ")):
            with pytest.raises(ValueError, match=f"{name}: expected a name that ends in"):
                write(name)


@pytest.mark.parametrize("name", ["a", "a.bin", "a.ckpt", "a.SafeTensors", "lr0.01", "a.pt.bak"])
def test_a_name_that_promises_no_other_format_is_taken(run, name):
    encoding, _ = save_small(name)
    assert tinyenc.load(name)[0] == encoding
