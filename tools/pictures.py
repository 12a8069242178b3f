"""Draws the manual's pictures into docs/images/: all of them, or those that the arguments name.

It needs the extras `examples`, `images`, `plot` and `torch`, and takes a few minutes of CPU time.
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import skimage.data
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

import tinyenc
import tinyenc.cli

ROOT = Path(__file__).resolve().parents[1]
IMAGES = ROOT / "docs/images"
SIDE = 256
N_STEPS, BATCH_SIZE = 500, 4096
PORTRAIT = np.float32(skimage.data.astronaut()[:SIDE, 96 : 96 + SIDE] / 255)
CENTRES = (np.arange(SIDE, dtype=np.float32) + 0.5) / SIDE
POINTS = np.stack(np.meshgrid(CENTRES, CENTRES), axis=-1)
GRID = {"otype": "HashGrid", "n_levels": 6, "base_resolution": 8, "log2_hashmap_size": 16}

Config = dict[str, Any]


@dataclass
class Panel:
    title: str
    pixels: NDArray[Any]
    caption: str = ""


def fit(encoding: Config, n_hidden_layers: int = 2) -> tinyenc.Trainer:
    adam = {"otype": "Adam", "learning_rate": 0.01, "beta2": 0.99, "epsilon": 1e-15}
    decay = {"decay_start": N_STEPS * 3 // 4, "decay_interval": N_STEPS // 20, "decay_base": 0.6}
    config = {
        "encoding": encoding,
        "network": {"n_neurons": 64, "n_hidden_layers": n_hidden_layers},
        "loss": {"otype": "L2"},
        "optimizer": {"otype": "ExponentialDecay", **decay, "nested": adam},
    }
    trainer = tinyenc.Trainer(2, 3, config, strict=True)
    for rows, columns in np.random.default_rng(0).integers(SIDE, size=(N_STEPS, 2, BATCH_SIZE)):
        trainer.step(POINTS[rows, columns], PORTRAIT[rows, columns])
    return trainer


def fitted(title: str, encoding: Config) -> Panel:
    trainer = fit(encoding)
    pixels = trainer.predict(POINTS).clip(0, 1)
    psnr = -10 * np.log10(np.square(pixels - PORTRAIT).mean())
    return Panel(title, pixels, f"{psnr:.1f} dB, {trainer.model.n_params:,} parameters")


def draw(name: str, rows: list[list[Panel]]) -> None:
    """Each pixel of a fit is one pixel of the picture, so that nothing is resampled."""
    gap, above, below = 8, 32, 30 if rows[0][-1].caption else 8
    width, height = len(rows[0]) * (SIDE + gap) + gap, len(rows) * (above + SIDE + below)
    figure = Figure((width / 64, height / 64), dpi=64)
    for i, row in enumerate(reversed(rows)):
        for j, panel in enumerate(row):
            left, bottom = gap + j * (SIDE + gap), i * (above + SIDE + below) + below
            figure.figimage(panel.pixels.clip(0, 1), left, bottom, cmap="gray", vmin=0, vmax=1)
            middle = (left + SIDE / 2) / width
            figure.text(middle, (bottom + SIDE + 8) / height, panel.title, ha="center", size=19)
            figure.text(middle, (bottom - 20) / height, panel.caption, ha="center", size=17)
    figure.savefig(IMAGES / name, pil_kwargs={"quality": 82, "optimize": True})


def draw_levels() -> None:
    titles = {1: "1 level, 8 across", 3: "3 levels, to 32", 4: "4 levels, to 64"}
    titles[6] = "6 levels, to 256"
    draw("levels.jpg", [[fitted(title, GRID | {"n_levels": n}) for n, title in titles.items()]])


def draw_table_sizes() -> None:
    panels = [fitted(f"{2**n:,} rows", GRID | {"log2_hashmap_size": n}) for n in (6, 9, 12, 16)]
    draw("table-size.jpg", [panels])


def draw_interpolations() -> None:
    """With one level and no hidden layer, the output is the interpolation and nothing else."""
    values, slopes = [], []
    for name in ("Nearest", "Linear", "Smoothstep"):
        level = {"n_levels": 1, "n_features_per_level": 4, "base_resolution": 16}
        trainer = fit(GRID | level | {"interpolation": name}, n_hidden_layers=0)
        along_x = np.zeros_like(POINTS) + np.float32([1, 0])
        slope = trainer.model.jvp(POINTS, trainer.inference_params, dx=along_x).mean(axis=-1)
        values.append(Panel(name, trainer.predict(POINTS)))
        slopes.append(Panel("its slope along x", 0.5 + slope / 24))
    draw("interpolation.jpg", [values, slopes])


def draw_encodings() -> None:
    fixed = {
        "Identity": {},
        "Frequency": {"n_frequencies": 8},
        "TriangleWave": {"n_frequencies": 8},
        "OneBlob": {"n_bins": 64},
    }
    levels = {"n_levels": 6, "per_level_scale": 2}
    tables = {
        "DenseGrid": levels | {"base_resolution": 8},
        "HashGrid": levels | {"base_resolution": 8, "log2_hashmap_size": 12},
        "Permuto": levels | {"base_scale": 16, "log2_hashmap_size": 12},
    }
    first, second = (
        [fitted(otype, {"otype": otype, **keys}) for otype, keys in row.items()]
        for row in (fixed, tables)
    )
    draw("encodings-compared.jpg", [first, [*second, Panel("the photograph", PORTRAIT)]])


def draw_demo() -> None:
    """This is the command of `make demo`."""
    photograph = Path(skimage.data.__file__).with_name("astronaut.png")
    with tempfile.TemporaryDirectory() as folder:
        outputs = ["--out", f"{folder}/fit.safetensors", "--picture", f"{folder}/fit.png"]
        tinyenc.cli.main(["fit", str(photograph), "--device", "cpu", *outputs])
        with Image.open(f"{folder}/fit.png") as picture:
            picture.save(IMAGES / "demo.jpg", quality=80, optimize=True)


def draw_example(name: str, script: str, *runs: list[str]) -> None:
    """Runs an example once for each list of arguments, and keeps the picture that it leaves."""
    with tempfile.TemporaryDirectory() as folder:
        for arguments in runs:
            command = [sys.executable, ROOT / "examples" / script, *arguments]
            subprocess.run(command, cwd=folder, check=True)
        with Image.open(f"{folder}/{name}.png") as picture:
            picture.save(IMAGES / f"{name}.jpg", quality=90, optimize=True)


PICTURES = {
    "demo": draw_demo,
    "levels": draw_levels,
    "table-size": draw_table_sizes,
    "interpolation": draw_interpolations,
    "encodings-compared": draw_encodings,
    "nerf": lambda: draw_example("nerf", "nerf.py", [], ["--load", "nerf.safetensors"]),
    "sdf": lambda: draw_example("sdf", "fit_sdf.py", ["--resolution", "384"]),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PICTURES:
        PICTURES[name]()
