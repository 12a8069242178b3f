import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import torch
from PIL import Image

import tinyenc.torch as tcnn

SCRIPT = Path(__file__).parents[2] / "examples" / "fit_image.py"
demo = runpy.run_path(str(SCRIPT))
PHOTO = skimage.data.astronaut()[::16, ::8]
GREY = PHOTO[..., [1, 1, 1]]


def run(capsys, *arguments):
    """The PSNR that it prints last."""
    demo["main"]([str(argument) for argument in arguments])
    return float(re.fullmatch(r"(\d+\.\d) dB", capsys.readouterr().out.splitlines()[-1])[1])


def test_a_few_steps(tmp_path, capsys):
    Image.fromarray(PHOTO).save(tmp_path / "my photo.png")
    psnr = run(capsys, tmp_path / "my photo.png", "--steps", 30, "--out", tmp_path / "out")
    original, fit = np.split(np.array(Image.open(tmp_path / "out/fit.png")), 2, axis=1)
    np.testing.assert_array_equal(original, PHOTO)
    assert psnr > 20
    assert psnr == pytest.approx(-10 * np.log10(np.mean((fit / 255 - PHOTO / 255) ** 2)), abs=0.06)

    model = tcnn.load(tmp_path / "out/fit.safetensors")
    rendered = demo["render"](model, torch.tensor(PHOTO, device=model.params.device))
    np.testing.assert_array_equal(rendered.cpu(), fit)


@pytest.mark.cuda
def test_the_whole_demo_on_a_gpu(tmp_path, capsys):
    assert run(capsys, "--out", tmp_path) >= 35
    assert tcnn.load(tmp_path / "fit.safetensors").params.is_cuda


@pytest.mark.parametrize(
    ("name", "stored", "shown"),
    [
        ("grey.png", GREY[..., 0], GREY),
        ("16-bit.png", GREY[..., 0] * np.uint16(257), GREY),
        ("16-bit.tiff", (GREY[..., 0] * np.uint16(257)).astype(">u2"), GREY),
        ("float.tiff", GREY[..., 0] / np.float32(255), GREY),
        ("opaque.png", np.dstack([PHOTO, np.full_like(GREY[..., 0], 255)]), PHOTO),
        ("clear.png", np.dstack([GREY[..., 0], 0 * GREY[..., 0]]), np.full_like(GREY, 255)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_reads_a_photograph_as_a_viewer_shows_it(tmp_path, name, stored, shown):
    Image.fromarray(stored).save(tmp_path / name)
    np.testing.assert_array_equal(demo["read_image"](tmp_path / name), shown)


def test_turns_a_photograph_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # The camera was turned a quarter.
    Image.fromarray(np.rot90(PHOTO)).save(tmp_path / "turned.png", exif=exif)
    np.testing.assert_array_equal(demo["read_image"](tmp_path / "turned.png"), PHOTO)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.png"], "missing.png"),
        (["typo.json"], "cannot identify image file"),
        (["--config", "typo.json"], "encoding.n_level"),
        (["--steps", "0"], "--steps: expected 1 or more, got 0"),
        (["fit.png", "--out", "."], "would overwrite fit.png"),
    ],
)
def test_explains_bad_input(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    config = json.loads(SCRIPT.with_suffix(".json").read_text())
    config["encoding"]["n_level"] = 4
    Path("typo.json").write_text(json.dumps(config))
    Image.fromarray(PHOTO).save("fit.png")
    with pytest.raises(SystemExit) as stop:
        demo["main"](arguments)
    assert stop.value.code and message in capsys.readouterr().err
