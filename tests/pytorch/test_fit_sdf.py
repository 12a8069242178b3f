import importlib.util
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from pytorch.common import assert_close

SCRIPT = Path(__file__).parents[2] / "examples" / "fit_sdf.py"


@pytest.fixture(scope="module")
def example():
    spec = importlib.util.spec_from_file_location("fit_sdf", SCRIPT)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_a_short_run_learns_the_plate_and_draws_its_hole(example, tmp_path, monkeypatch, capsys):
    options = ["--steps", "200", "--batch", "512", "--resolution", "33"]
    monkeypatch.setattr(sys, "argv", ["fit_sdf.py", *options, "--output", str(tmp_path / "a.png")])
    example.main()
    assert float(re.search(r"([\d.]+)% of the shape's size", capsys.readouterr().out)[1]) < 1
    with Image.open(tmp_path / "a.png") as picture:
        is_empty = (np.asarray(picture) == 255).all(axis=2)
    assert is_empty[0, 0] and is_empty[16, 16] and not is_empty[24, 16]


@pytest.mark.parametrize("name", ["box.obj", "box.PLY", "box.stl", "box.glb"])
def test_a_mesh_is_sampled_centred_and_scaled(example, name, tmp_path):
    box = pytest.importorskip("trimesh").creation.box([4, 2, 1])
    box.apply_translation([1e6, 0, 0]).export(tmp_path / name)
    points, normals = example.sample_mesh(tmp_path / name, torch.device("cpu"))
    half = torch.tensor([0.5, 0.25, 0.125])
    assert_close(points.aminmax(dim=0)[:], (-half, half))
    assert_close((points * normals).sum(1), normals.abs() @ half)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.obj", "v 1 2 3\nv 4 5 6"), ("a.obj", ""), ("a.ply", "no"), ("a.txt", "1")],
)
def test_a_file_with_no_mesh_is_explained(example, name, text, tmp_path, monkeypatch):
    pytest.importorskip("trimesh")
    (tmp_path / name).write_text(text)
    monkeypatch.setattr(sys, "argv", ["fit_sdf.py", str(tmp_path / name)])
    with pytest.raises(SystemExit, match=f"{name}: "):
        example.main()
