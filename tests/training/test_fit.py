"""`tinyenc fit`, and `tinyenc predict` on what it saves."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tinyenc
from tinyenc.cli import main
from tinyenc.fitting import _run
from tinyenc.fitting._reading import read_data

ROWS, COLUMNS = np.indices((24, 40))
PHOTO = np.stack([6 * COLUMNS, 10 * ROWS, 255 * ((ROWS // 6 + COLUMNS // 5) % 2)], -1).astype("u1")
STOP_SIGNALS = [each for each in signal.Signals if each.name in "SIGINT SIGTERM SIGHUP SIGBREAK"]
RELEASED_FIT = Path(__file__).parents[1] / "released/0.2.0/fit.safetensors"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("photo.npy", PHOTO)


def run(command):
    return main(command.split())


def test_a_volume_comes_back_in_its_own_units():
    i, j, k = np.indices((6, 9, 12))
    volume = np.asfortranarray(1000 * np.sin(i / 2 + j / 3) + 50 * k - 3000).astype(">i2")
    np.save("scan.npy", volume)
    assert run("fit scan.npy --out run --steps 120 --device cpu") == 0
    assert run("predict run grid back.npy") == 0
    np.testing.assert_allclose(np.load("back.npy"), volume[..., np.newaxis], atol=25)
    assert run("predict run grid back.png") == 1


@pytest.mark.parametrize("n_inputs", [1, 3, 6])
def test_points_far_from_the_origin_are_interpolated(n_inputs):
    offsets = np.random.default_rng(0).uniform(-1, 1, (4100, n_inputs))
    points, targets = 5e6 + offsets, 300 + 20 * np.sin(2 * offsets[:, 0]) * offsets[:, -1]
    np.savez("data.npz", points=points[100:], targets=targets[100:])
    np.save("unseen.npy", points[:100])
    options = {1: "--steps 200", 3: "--steps 200 --picture fit.png", 6: ""}[n_inputs]
    assert run(f"fit data.npz --out run --batch-size 512 {options} --device cpu") == 0
    assert run("predict run unseen.npy found.npy") == 0
    assert np.std(np.load("found.npy")[:, 0] - targets[:100]) < 0.05 * np.std(targets)
    assert run("predict run grid found.npy") == 1

    assert run("encode run unseen.npy features.npy") == 0
    encoding, table = tinyenc.load("run")
    assert np.array_equal(np.load("features.npy"), encoding.forward(points[:100], table))
    # A program that scales by hand would round these points to float32.
    assert "inputs" not in tinyenc.read_metadata("run")["tinyenc.fit"]


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_an_interrupted_run_saves_and_resumes_to_the_same_bytes(number, monkeypatch, capsys):
    command = "fit photo.npy --steps 40 --batch-size 100 --device cpu --out"
    step = tinyenc.Trainer.step
    usual = signal.signal(number, signal.SIG_DFL)  # The tests may run under `nohup`.

    def interrupted(trainer, *arrays):
        if trainer.n_steps == 16:
            signal.raise_signal(number)
        return step(trainer, *arrays)

    with monkeypatch.context() as patch:
        patch.setattr(tinyenc.Trainer, "step", interrupted)
        assert run(f"{command} broken") == 128 + number
    signal.signal(number, usual)
    assert "--resume" in capsys.readouterr().err and tinyenc.Trainer.load("broken").n_steps == 17
    assert run("fit photo.npy --device cpu --out broken --resume") == 0
    assert run(f"{command} whole") == 0
    assert Path("broken").read_bytes() == Path("whole").read_bytes()

    np.save("other.npy", PHOTO[1:])
    assert run("fit other.npy --out broken --resume") == 1
    assert "expected the data that was being fitted" in capsys.readouterr().err


def test_a_configs_sections_replace_the_defaults_and_no_pytorch_is_imported():
    Path("config.json").write_text(json.dumps({"optimizer": {"otype": "SGD"}}))
    program = "import sys, tinyenc.cli as c; sys.exit(c.main() or 'torch' in sys.modules)"
    command = "fit photo.npy --config config.json --steps 2 --out run"
    assert subprocess.run([sys.executable, "-c", program, *command.split()]).returncode == 0
    assert run("fit photo.npy --config config.json --steps 3 --out run --resume") == 0
    trainer = tinyenc.Trainer.load("run")
    assert trainer.n_steps == 3 and trainer.hyperparams()["optimizer"]["otype"] == "SGD"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npy", np.ones(4), "or a volume of [i, j, k]"),
        ("a.npy", np.ones((2, 0, 2)), "at least one value"),
        ("a.npy", np.ones((2, 2, 2), complex), "expected real numbers"),
        ("a.npy", np.array([[[1, np.nan]]]), "got nan at [0, 0, 1]"),
        ("a.npy", b"\x93NUMPY\x01", "not a whole .npy file"),
        ("a.npz", {"x": [1.0]}, "expected the arrays 'points' and 'targets', got 'x'"),
        ("a.npz", {"points": np.ones((3, 2)), "targets": np.ones(4)}, "got [3, 2] and [4]"),
        ("a.npz", {"points": [1, 2], "targets": [0, np.inf]}, "targets: expected finite"),
        ("a.npz", b"text", "not a .npz file"),
        ("a.npy", None, "No such file"),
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
    for options in "--out photo.npy", "--out same.png --picture same.png", "--out run --steps 0":
        with pytest.raises(SystemExit):
            run(f"fit photo.npy {options}")
    Path("encoding.json").write_text('{"otype": "HashGrid"}')
    Path("entropy.json").write_text('{"loss": {"otype": "CrossEntropy"}}')
    Path("steep.json").write_text('{"optimizer": {"otype": "SGD", "learning_rate": 10000}}')
    for options, message in [
        ("--out .", "Is a directory"),
        ("--out steep.json/run", "steep.json"),
        ("--out run --plot loss.text", "a plot's format"),
        ("--out run --resume", "No such file"),
        ("--out run --config encoding.json", "expected one of the sections"),
        ("--out run --config entropy.json --steps 3", "the training diverged"),
        ("--out run --config steep.json --steps 50", "the training diverged"),
    ]:
        assert run(f"fit photo.npy {options}") == 1
        assert message in capsys.readouterr().err and not Path("run").exists()


def test_resuming_refuses_other_data_and_other_settings(capsys):
    np.save("mirrored.npy", PHOTO[::-1])
    Path("slow.json").write_text('{"optimizer": {"otype": "Adam", "learning_rate": 1e-4}}')
    Path("blob.json").write_text('{"encoding": {"otype": "OneBlob"}}')
    Path("wave.json").write_text('{"encoding": {"otype": "TriangleWave"}}')
    Path("narrow.json").write_text('{"network": {"n_neurons": 16}}')
    assert run("fit photo.npy --out run --steps 1 --config blob.json") == 0
    before = Path("run").read_bytes()
    for options, message in [
        ("mirrored.npy", "other values"),
        ("photo.npy --seed 1", "seed"),
        ("photo.npy --config slow.json", "optimizer"),
        ("photo.npy --config wave.json", "encoding"),
        ("photo.npy --config narrow.json", "network"),
    ]:
        assert run(f"fit {options} --out run --steps 2 --resume") == 1
        assert message in capsys.readouterr().err and Path("run").read_bytes() == before
    assert run("fit photo.npy --out run --steps 2 --config blob.json --resume") == 0


def test_predict_takes_integer_pixels_and_writes_no_array_into_a_picture(capsys):
    assert run("fit photo.npy --out run --steps 2") == 0
    for dtype in "float32", "int64", "uint8":
        np.save("pixels.npy", np.array([[39, 0], [3, 20]], dtype))
        assert run(f"predict run pixels.npy {dtype}.npy") == 0
        assert Path(f"{dtype}.npy").read_bytes() == Path("float32.npy").read_bytes()
    for name in "photo.png", "photo.TGA", "photo.gltf":
        assert run(f"predict run pixels.npy {name}") == 1
        assert "the word grid" in capsys.readouterr().err and not Path(name).exists()


def test_every_command_creates_the_folder_of_its_output():
    assert run("fit photo.npy --out run --steps 2") == 0
    np.save("x.npy", np.ones((3, 2), np.float32))
    for command in [
        "predict run grid a/b/whole.npy",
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


def by_hand(path, points):
    """The program in the manual of 0.2.0."""
    model, params = tinyenc.load_model(path)
    record = tinyenc.read_metadata(path)["tinyenc.fit"]
    inputs, outputs = record["inputs"], record["outputs"]
    x = (points - inputs["origin"]) / inputs["extent"]
    return model.forward(x.astype(np.float32), params) * outputs["extent"] + outputs["origin"]


def test_every_reader_gives_the_units_of_the_data():
    points = np.random.default_rng(0).random((500, 2), np.float32) * [1000, 500] + [2000, 7000]
    targets = np.stack([300 + points[:, 0] / 10, 1e-7 * points[:, 1], np.full(500, 1e-9)], -1)
    trainer = tinyenc.fit((points, targets), out="run", steps=100, device="cpu")
    x, expected = points.astype(np.float32), trainer.predict(points)
    np.testing.assert_allclose(expected, targets, rtol=0.01)
    model, params = tinyenc.load_model("run")
    tinyenc.save("again", model, params)
    np.save("x.npy", x)
    assert run("predict again x.npy y.npy") == 0
    for found in [
        np.load("y.npy"),
        model.forward(x, params),
        tinyenc.Trainer.load("run").predict(x),
        by_hand("run", x),
    ]:
        np.testing.assert_allclose(found, expected, rtol=1e-5)

    np.save("x.npy", x[:, ::-1])
    assert run("predict run x.npy swapped.npy") == 1 and not Path("swapped.npy").exists()


def test_a_fit_of_an_earlier_release_gets_its_units():
    x = np.random.default_rng(0).uniform(-6, 32, (20, 3)).astype(np.float32)
    expected = by_hand(RELEASED_FIT, x)
    assert expected.min() > 250
    assert main(["convert", str(RELEASED_FIT), "new"]) == 0
    model, params = tinyenc.load_model("new")
    tinyenc.Trainer.load(RELEASED_FIT).save("again")
    np.save("x.npy", x)
    assert run("predict again x.npy y.npy") == 0
    for found in model.forward(x, params), by_hand("new", x), np.load("y.npy"):
        np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_values_far_from_zero_keep_their_precision():
    volume = 5e6 + 0.1 * np.sin(np.indices((6, 6, 6)).sum(0) / 4)
    tinyenc.fit(volume, steps=100, device="cpu").save("run")
    assert run("predict run grid back.npy") == 0
    np.testing.assert_allclose(np.load("back.npy")[..., 0], volume, rtol=0, atol=0.01)


def test_a_wide_dynamic_range_is_fitted_in_its_shadows_too():
    sky = (0.01 + ROWS / 100 + 1e5 * np.exp(-((ROWS - 9) ** 2 + (COLUMNS - 9) ** 2) / 4)).astype(
        "f4"
    )
    tinyenc.fit(sky, out="run", steps=150, device="cpu")
    trainer = tinyenc.fit(sky, out="run", steps=151, resume=True, device="cpu")
    found = trainer.predict(np.stack([COLUMNS, ROWS], -1).astype(float))[..., 0]
    assert np.abs(found / sky - 1).mean() < 0.03


@pytest.mark.parametrize(
    ("shape", "description"),
    [
        ((9, 7), "an image of 9 rows and 7 columns, with 1 channel"),
        ((9, 7, 3), "an image of 9 rows and 7 columns, with 3 channels"),
        ((9, 7, 5), "a volume of 9 x 7 x 5 voxels, with 1 channel"),
        ((9, 7, 3, 1), "a volume of 9 x 7 x 3 voxels, with 1 channel"),
    ],
)
def test_the_command_says_how_it_took_the_axes(shape, description, capsys):
    np.save("a.npy", np.ones(shape, order="F"))
    assert run("fit a.npy --out run --steps 1 --device cpu") == 0
    assert description in capsys.readouterr().out and read_data("a.npy").values.flags.c_contiguous


@pytest.mark.parametrize("shape", [(88, 124, 29), (300, 200), (2000, 30, 3), (40, 40, 40, 2)])
def test_the_default_model_is_no_larger_than_the_data(shape):
    data = np.zeros(shape, np.uint8)
    n_params = tinyenc.fit(data, steps=1, batch_size=8, device="cpu").model.n_params
    assert data.size / 3 < n_params <= data.size


def test_data_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="at most 4,294,967,296 values"):
        tinyenc.fit(np.broadcast_to(np.uint8(0), (2048, 2048, 2048)), device="cpu")


def test_an_encoding_is_completed_from_the_data_and_keeps_its_own_units():
    def model_of(config):
        return tinyenc.fit(PHOTO, config, steps=1, device="cpu").model

    assert len(model_of({"encoding": {"n_levels": 2}}).levels) == 2
    model = model_of({"encoding": {"otype": "HashGrid", "log2_hashmap_size": 8}})
    assert 80 <= model.levels[-1].resolution <= 81
    assert model_of(model.hyperparams()) == model


@pytest.mark.parametrize("corner", [1, 40])
def test_a_domain_at_any_depth_states_the_units(corner):
    domain = {"otype": "Domain", "max": corner, "base": {"otype": "HashGrid", "n_levels": 1}}
    detail = {"otype": "MultiLevelEncodingLoD", "base": domain}
    parts = [{"otype": "Composite", "nested": [each]} for each in (domain, detail)]
    for encoding in detail, *parts:
        found = tinyenc.fit(PHOTO, {"encoding": encoding}, steps=1, device="cpu").model
        assert found.encoding.hyperparams() == tinyenc.canonicalize(2, encoding)


def test_a_run_saves_as_it_goes(monkeypatch):
    step = tinyenc.Trainer.step

    def killed(trainer, *arrays):
        return sys.exit() if trainer.n_steps == 3 else step(trainer, *arrays)

    monkeypatch.setattr(_run, "SECONDS_PER_SAVE", 0)
    monkeypatch.setattr(tinyenc.Trainer, "step", killed)
    with pytest.raises(SystemExit):
        tinyenc.fit(PHOTO, out="run", device="cpu")
    assert tinyenc.Trainer.load("run").n_steps == 3


@pytest.mark.parametrize(
    ("stop", "options", "n_saved"), [(3, "", 6), (3, "--force", 3), (8, "", 8)]
)
def test_a_fresh_run_that_is_cut_short_leaves_a_longer_one(
    stop, options, n_saved, monkeypatch, capsys
):
    tinyenc.fit(PHOTO, out="run", steps=6, device="cpu")
    step = tinyenc.Trainer.step

    def interrupted(trainer, *arrays):
        if trainer.n_steps == stop - 1:
            signal.raise_signal(signal.SIGTERM)
        return step(trainer, *arrays)

    monkeypatch.setattr(_run, "SECONDS_PER_SAVE", 0)
    monkeypatch.setattr(tinyenc.Trainer, "step", interrupted)
    assert run(f"fit photo.npy --out run --steps 10 --device cpu {options}") == 128 + signal.SIGTERM
    assert tinyenc.Trainer.load("run").n_steps == n_saved
    out, err = capsys.readouterr()
    assert ("Saved" in out) == ("--resume" in err) == (n_saved == stop)
    assert err.count("holds a run of 6 steps") == (not options)


def test_an_empty_name_is_refused():
    with pytest.raises(ValueError, match="out: expected the name of a file"):
        tinyenc.fit(PHOTO, out="")


@pytest.mark.parametrize(
    "command",
    [
        "fit photo.npy --steps 1 --out longer",
        "fit photo.npy --steps 3 --out other",
        "fit photo.npy --steps 3 --out notes",
        "predict run grid notes.npy",
        "predict run x.npy longer",
        "encode run x.npy notes",
        "convert run notes",
        "convert other --to tcnn notes.json",
    ],
)
def test_only_force_replaces_a_longer_run_or_another_kind_of_file(command, capsys):
    tinyenc.fit(PHOTO, out="longer", steps=2, device="cpu").save("run")
    tinyenc.save("other", tinyenc.create(2, {"otype": "OneBlob"}))
    np.save("x.npy", np.ones((1, 2)))
    for name in "notes", "notes.json", "notes.npy":
        Path(name).write_text('{"n_levels": 2}')
    output = Path(command.split()[-1])
    before = output.read_bytes()
    assert run(command) == 1 and "--force" in capsys.readouterr().err
    assert output.read_bytes() == before
    assert run(f"{command} --force") == 0 and output.read_bytes() != before
    assert run(command) == 0
