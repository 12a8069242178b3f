"""`tinyenc fit`, and `tinyenc predict` on what it saves."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tinyenc
from tinyenc.cli import main
from tinyenc.fitting._data import read_data

ROWS, COLUMNS = np.indices((24, 40))
PHOTO = np.stack([6 * COLUMNS, 10 * ROWS, 255 * ((ROWS // 6 + COLUMNS // 5) % 2)], -1).astype("u1")
GREY = PHOTO[..., 1:2]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PHOTO).save("photo.png")


def run(command):
    return main(command.split())


def test_an_image_with_its_pictures(device, capsys):
    options = f"--device {device} --picture fit.png --plot plots/loss.svg --strict"
    assert run(f"fit photo.png --out run {options}") == 0
    psnr = float(re.search(r"PSNR: (.+) dB\n$", capsys.readouterr().out)[1])
    original, fit = np.hsplit(np.array(Image.open("fit.png"), int), 2)
    assert psnr > 40 and np.array_equal(original, PHOTO) and np.abs(fit - PHOTO).mean() < 2
    assert "<svg" in Path("plots/loss.svg").read_text()

    assert run("predict run grid whole.png") == run("predict run grid whole.npy") == 0
    assert np.abs(np.array(Image.open("whole.png")) - fit).max() <= 1
    np.save("pixels.npy", np.float32([[39, 0], [3, 20]]))
    assert run("predict run pixels.npy colours.npy") == 0
    np.testing.assert_allclose(
        np.load("colours.npy"), np.load("whole.npy")[[0, 20], [39, 3]], 0, 1e-3
    )
    np.testing.assert_allclose(np.load("colours.npy"), PHOTO[[0, 20], [39, 3]], atol=8)


def test_a_volume_comes_back_in_its_own_units():
    i, j, k = np.indices((6, 9, 12))
    volume = np.asfortranarray(1000 * np.sin(i / 2 + j / 3) + 50 * k - 3000).astype(">i2")
    np.save("scan.npy", volume)
    assert run("fit scan.npy --out run --picture slice.png --device cpu") == 0
    assert run("predict run grid back.npy") == 0
    np.testing.assert_allclose(np.load("back.npy"), volume[..., np.newaxis], atol=25)
    assert Image.open("slice.png").size == (24, 9)
    assert run("predict run grid back.png") == 1


@pytest.mark.parametrize("n_inputs", [1, 3, 6])
def test_points_far_from_the_origin_are_interpolated(n_inputs):
    offsets = np.random.default_rng(0).uniform(-1, 1, (4100, n_inputs))
    points, targets = 5e6 + offsets, 300 + 20 * np.sin(2 * offsets[:, 0]) * offsets[:, -1]
    np.savez("data.npz", points=points[100:], targets=targets[100:])
    np.save("unseen.npy", points[:100])
    assert run("fit data.npz --out run --batch-size 512 --picture fit.png --device cpu") == 0
    assert run("predict run unseen.npy found.npy") == 0
    assert np.std(np.load("found.npy")[:, 0] - targets[:100]) < 0.05 * np.std(targets)
    assert run("predict run grid found.npy") == 1

    assert run("encode run unseen.npy features.npy") == 0
    scaling = tinyenc.read_metadata("run")["tinyenc.fit"]["inputs"]
    encoding, table = tinyenc.load("run")
    unit = (points[:100] - scaling["origin"]) / scaling["extent"]
    assert np.array_equal(np.load("features.npy"), encoding.forward(unit, table))


@pytest.mark.parametrize("number", [signal.SIGINT, getattr(signal, "SIGBREAK", signal.SIGTERM)])
def test_an_interrupted_run_saves_and_resumes_to_the_same_bytes(number, monkeypatch, capsys):
    command = "fit photo.png --steps 40 --batch-size 100 --device cpu --out"
    step = tinyenc.Trainer.step

    def interrupted(trainer, *arrays):
        if trainer.n_steps == 16:
            signal.raise_signal(number)
        return step(trainer, *arrays)

    with monkeypatch.context() as patch:
        patch.setattr(tinyenc.Trainer, "step", interrupted)
        assert run(f"{command} broken") == 128 + number
    assert "--resume" in capsys.readouterr().err and tinyenc.Trainer.load("broken").n_steps == 17
    assert run("fit photo.png --device cpu --out broken --resume") == 0
    assert run(f"{command} whole") == 0
    assert Path("broken").read_bytes() == Path("whole").read_bytes()

    Image.fromarray(PHOTO[1:]).save("other.png")
    assert run("fit other.png --out broken --resume") == 1
    assert "expected the data that was being fitted" in capsys.readouterr().err


def test_a_configs_sections_replace_the_defaults_and_no_pytorch_is_imported():
    Path("config.json").write_text(json.dumps({"optimizer": {"otype": "SGD"}}))
    program = "import sys, tinyenc.cli as c; sys.exit(c.main() or 'torch' in sys.modules)"
    command = "fit photo.png --config config.json --steps 2 --out run"
    assert subprocess.run([sys.executable, "-c", program, *command.split()]).returncode == 0
    assert run("fit photo.png --config config.json --steps 3 --out run --resume") == 0
    trainer = tinyenc.Trainer.load("run")
    assert trainer.n_steps == 3 and trainer.hyperparams()["optimizer"]["otype"] == "SGD"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npy", np.ones((4, 4)), "expected a volume of [i, j, k]"),
        ("a.npy", np.ones((2, 0, 2)), "at least one value"),
        ("a.npy", np.ones((2, 2, 2), complex), "expected real numbers"),
        ("a.npy", np.array([[[1, np.nan]]]), "got nan at [0, 0, 1]"),
        ("a.npy", b"\x93NUMPY\x01", "not a whole .npy file"),
        ("a.npz", {"x": [1.0]}, "expected the arrays 'points' and 'targets', got 'x'"),
        ("a.npz", {"points": np.ones((3, 2)), "targets": np.ones(4)}, "got [3, 2] and [4]"),
        ("a.npz", {"points": [1, 2], "targets": [0, np.inf]}, "targets: expected finite"),
        ("a.npz", b"text", "not a .npz file"),
        ("a.png", b"text", "expected an image"),
        ("a.png", None, "No such file"),
    ],
)
def test_bad_data_is_named(name, content, message, capsys):
    if isinstance(content, bytes):
        Path(name).write_bytes(content)
    elif isinstance(content, dict):
        np.savez(name, **content)
    elif content is not None:
        np.save(name, content)
    assert run(f"fit {name} --out run") == 1
    error = capsys.readouterr().err
    assert name in error and message in error and not Path("run").exists()


def test_what_would_lose_a_run_or_a_file_fails_first(capsys):
    for options in "--out photo.png", "--out same.png --picture same.png", "--out run --steps 0":
        with pytest.raises(SystemExit):
            run(f"fit photo.png {options}")
    Path("encoding.json").write_text('{"otype": "HashGrid"}')
    Path("entropy.json").write_text('{"loss": {"otype": "CrossEntropy"}}')
    for options, message in [
        ("--out .", "Is a directory"),
        ("--out run --picture fit.text", "an image format"),
        ("--out run --plot loss.text", "a plot's format"),
        ("--out run --resume", "No such file"),
        ("--out run --config encoding.json", "expected one of the sections"),
        ("--out run --config entropy.json --steps 3", "no step had a finite loss"),
    ]:
        assert run(f"fit photo.png {options}") == 1
        assert message in capsys.readouterr().err and not Path("run").exists()


@pytest.mark.parametrize(
    ("name", "stored", "shown"),
    [
        ("grey.png", GREY[..., 0], GREY),
        ("16-bit.png", GREY[..., 0] * np.uint16(257), GREY * np.uint16(257)),
        ("float.tiff", GREY[..., 0] / np.float32(255), GREY / np.float32(255)),
        ("clear.png", np.dstack([PHOTO, 0 * GREY]), np.full_like(PHOTO, 255)),
    ],
)
def test_kinds_of_image(name, stored, shown):
    Image.fromarray(stored).save(name)
    assert np.array_equal(read_data(name).values, shown)
    assert run(f"fit {name} --out run --steps 1 --picture fit.png --device cpu") == 0
    original = np.hsplit(np.array(Image.open("fit.png")), 2)[0]
    assert np.array_equal(original, shown if name == "clear.png" else GREY[..., 0])


def test_a_photograph_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6  # This orientation asks for a quarter turn clockwise.
    Image.fromarray(PHOTO).save("turned.png", exif=exif)
    assert np.array_equal(read_data("turned.png").values, np.rot90(PHOTO, -1))


def test_resuming_refuses_data_of_another_range_and_another_model(capsys):
    Image.fromarray(GREY[..., 0]).save("grey.png")
    Image.fromarray(GREY[..., 0] * np.uint16(257)).save("deep.png")
    Path("blob.json").write_text('{"encoding": {"otype": "OneBlob"}}')
    Path("wave.json").write_text('{"encoding": {"otype": "TriangleWave"}}')
    Path("narrow.json").write_text('{"network": {"n_neurons": 16}}')
    assert run("fit grey.png --out run --steps 1 --config blob.json") == 0
    before = Path("run").read_bytes()
    for options, message in [
        ("deep.png", "another range"),
        ("grey.png --config wave.json", "encoding"),
        ("grey.png --config narrow.json", "network"),
    ]:
        assert run(f"fit {options} --out run --steps 2 --resume") == 1
        assert message in capsys.readouterr().err and Path("run").read_bytes() == before
    assert run("fit grey.png --out run --steps 2 --config blob.json --resume") == 0


def test_predict_takes_integer_pixels_and_writes_no_array_into_a_picture(capsys):
    assert run("fit photo.png --out run --steps 2") == 0
    for dtype in "float32", "int64", "uint8":
        np.save("pixels.npy", np.array([[39, 0], [3, 20]], dtype))
        assert run(f"predict run pixels.npy {dtype}.npy") == 0
        assert Path(f"{dtype}.npy").read_bytes() == Path("float32.npy").read_bytes()
    assert run("predict run pixels.npy photo.png") == 1
    assert "the word grid" in capsys.readouterr().err
    assert np.array_equal(Image.open("photo.png"), PHOTO)


def test_every_command_creates_the_folder_of_its_output():
    assert run("fit photo.png --out run --steps 2") == 0
    np.save("x.npy", np.ones((3, 2), np.float32))
    for command in [
        "predict run grid a/b/whole.png",
        "predict run grid c/whole.npy",
        "predict run x.npy d/y.npy",
        "encode run x.npy e/y.npy",
        "convert run f/copy",
        "inspect run --plot g/levels.svg",
    ]:
        assert run(command) == 0
        assert Path(command.split()[-1]).is_file()


@pytest.mark.parametrize("command", ["predict", "encode"])
def test_a_model_of_one_input_takes_the_flat_points_that_it_was_fitted_to(command):
    times = np.linspace(0, 5, 50, dtype=np.float32)
    np.savez("signal.npz", points=times, targets=np.sin(times))
    assert run("fit signal.npz --out run --steps 2") == 0
    for name, points in ("flat", times), ("column", times[:, None]):
        np.save("x.npy", points)
        assert run(f"{command} run x.npy {name}.npy") == 0
    assert Path("flat.npy").read_bytes() == Path("column.npy").read_bytes()


@pytest.mark.parametrize("name", ["stack.tiff", "film.png"])
def test_further_pages_of_an_image_are_not_dropped_in_silence(name):
    Image.fromarray(PHOTO).save(name, save_all=True, append_images=[Image.fromarray(~PHOTO)])
    with pytest.warns(UserWarning, match="only the first of its pages"):
        assert np.array_equal(read_data(name).values, PHOTO)
