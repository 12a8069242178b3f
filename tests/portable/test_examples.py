import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import Image

import tinyenc

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(script, *arguments):
    runpy.run_path(str(EXAMPLES / script))["main"](list(map(str, arguments)))


def test_poisson_comes_within_one_percent_and_draws_the_solution(tmp_path, capsys):
    run("poisson.py", "--steps", 160, "--output", tmp_path / "a.png")
    assert float(re.search(r"largest error: ([\d.]+)%", capsys.readouterr().out)[1]) < 1
    with Image.open(tmp_path / "a.png") as picture:
        found, known, _ = np.hsplit(np.asarray(picture).astype(int), 3)
    assert np.abs(found - known).max() <= 3 and known.min() == 0


def test_a_few_steps_of_optax_give_a_checkpoint_of_the_photograph(tmp_path, capsys):
    pytest.importorskip("optax")
    run("fit_image_jax.py", "--steps", 40, "--output", tmp_path / "a.safetensors")
    assert float(re.fullmatch(r"PSNR: (.+) dB\n", capsys.readouterr().out)[1]) > 22
    model, params = tinyenc.load_model(tmp_path / "a.safetensors")
    found = model.forward(np.array([350.5, 150.5]) / 512, params)
    assert found == pytest.approx(skimage.data.astronaut()[350, 150] / 255, abs=0.15)
