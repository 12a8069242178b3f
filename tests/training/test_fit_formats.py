"""The files that `tinyenc fit` reads and `tinyenc predict` writes through other libraries."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tinyenc.cli import main
from tinyenc.fitting._reading import read_data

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
    psnr = float(re.search(r"PSNR: (.+) dB, in a file of .*\n$", capsys.readouterr().out)[1])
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


@pytest.mark.parametrize("name", ["stack.tiff", "film.png"])
def test_further_pages_of_an_image_are_not_dropped_in_silence(name):
    Image.fromarray(PHOTO).save(name, save_all=True, append_images=[Image.fromarray(~PHOTO)])
    with pytest.warns(UserWarning, match="only the first of its pages"):
        assert np.array_equal(read_data(name).values, PHOTO)
