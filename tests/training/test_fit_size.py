"""`tinyenc fit --max-size`."""

import re
from pathlib import Path

import numpy as np
import pytest
import skimage.data

import tinyenc
from checkpoint.files import description_of
from tinyenc.cli import main
from tinyenc.fitting import _run
from tinyenc.fitting._sizes import bytes_in

RANDOM = np.random.default_rng(0)
DATA = {
    "image": RANDOM.integers(0, 256, (200, 300, 3), np.uint8),
    "volume": RANDOM.normal(size=(30, 40, 50, 9)),
    "points": (RANDOM.random((100_000, 3)), RANDOM.random(100_000)),
    "many inputs": (RANDOM.random((100, 7)), RANDOM.random(100)),
}
QUICK = {"steps": 2, "batch_size": 16, "device": "cpu"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def photo():
    np.save("photo.npy", pixels := skimage.data.astronaut()[:256:2, 128:384:2])
    return pixels


def run(command):
    return main(command.split())


def psnr_of(path, pixels):
    assert run(f"predict {path} grid back.npy") == 0
    return -10 * np.log10(np.mean((np.load("back.npy").clip(0, 255) - pixels) ** 2) / 255**2)


@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize("max_size", [7_001, 12_345, 30_000, 77_777, 130_000])
def test_a_file_fills_its_size_and_never_exceeds_it(kind, max_size):
    tinyenc.fit(DATA[kind], out="run", max_size=max_size, **QUICK)
    least = 0.5 if kind == "many inputs" else 0.85
    assert least * max_size < Path("run").stat().st_size <= max_size
    assert "training" not in description_of(Path("run"))


def test_the_least_size_that_a_refusal_names_holds_every_save(monkeypatch):
    options = QUICK | {"steps": 12, "out": "run"}
    with pytest.raises(ValueError, match="too small for any model") as caught:
        tinyenc.fit(DATA["image"], max_size="1kB", **options)
    least = int(re.search(r"at least ([\d,]+) bytes", str(caught.value))[1].replace(",", ""))
    with pytest.raises(ValueError, match="too small"):
        tinyenc.fit(DATA["image"], max_size=least - 1, **options)
    assert not Path("run").exists()

    sizes, save = [], _run.save_contents
    monkeypatch.setattr(_run, "SECONDS_PER_SAVE", 0)
    monkeypatch.setattr(
        _run,
        "save_contents",
        lambda *given: sizes.append(save(*given) or Path("run").stat().st_size),
    )
    tinyenc.fit(DATA["image"], max_size=least, **options)
    assert len(sizes) > 10 and max(sizes) <= least


def test_a_config_is_kept_or_refused():
    def model_of(config):
        return tinyenc.fit(DATA["image"], config, max_size="60kB", out="run", **QUICK).model

    assert len(model_of({"encoding": {"n_levels": 5}}).levels) == 5
    assert model_of({"network": {"n_neurons": 16}}).hyperparams()["network"]["n_neurons"] == 16
    assert model_of({"encoding": {"otype": "OneBlob"}}).n_params > 6000
    with pytest.raises(ValueError, match="too small for the config's encoding"):
        model_of({"encoding": {"otype": "HashGrid"}})


def test_tables_are_rounded_only_where_they_must_be():
    for max_size, is_rounded in ("50kB", True), ("1GB", False):
        trainer = tinyenc.fit(DATA["image"], out="run", max_size=max_size, **QUICK)
        assert ("table_bits" in description_of(Path("run"))) == is_rounded
        assert np.array_equal(tinyenc.load_model("run")[1], trainer.params)


def test_the_last_line_is_of_the_file_as_stored(photo, capsys):
    command = "fit photo.npy --out run --steps 150 --batch-size 2048 --device cpu"
    assert run(f"{command} --max-size 20kB --plot loss.png") == 0
    line = capsys.readouterr().out.splitlines()[-1]
    psnr = psnr_of("run", photo)
    assert psnr > 26 and line.startswith(f"PSNR: {psnr:.1f} dB, in a file of 19.")
    assert line.endswith("the input has 48.1 KiB.")
    for options in "--resume", "--resume --max-size 20kB":
        assert run(f"{command} {options}") == 1
        assert "needs the optimizer's state" in capsys.readouterr().err


def test_rounding_the_tables_costs_a_photograph_little(photo):
    tinyenc.fit(photo, out="plain", batch_size=2048, device="cpu")
    assert run("convert plain rounded --table-bits 8") == 0
    assert 33 < psnr_of("plain", photo) < psnr_of("rounded", photo) + 0.2


@pytest.mark.parametrize(
    "size",
    ["200kB", " 200 KB", "200k", "0.2MB", ".2 mb", "200000", "200,000 bytes", "2e5", 2e5, 200_000],
)
def test_a_size_as_people_type_it(size):
    assert bytes_in(size) == 200_000


def test_sizes_in_powers_of_two_and_fractions_are_exact():
    assert [bytes_in(each) for each in ("1.5MiB", "2 kib", "4.1MB")] == [3 << 19, 2048, 4_100_000]


@pytest.mark.parametrize("size", ["", "kB", "-1", "0", "1,5MB", "1,500kB", "9 kbit", True, np.inf])
def test_what_is_no_size_is_refused(size, capsys):
    with pytest.raises(ValueError, match="max_size: expected a"):
        tinyenc.fit(DATA["image"], max_size=size)
    with pytest.raises(SystemExit):
        main(["fit", "a.npy", "--out", "run", f"--max-size={size}"])
    assert "--max-size: expected a" in capsys.readouterr().err
