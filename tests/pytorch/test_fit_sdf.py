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


ROWS = ["1e6 0 0 0 0 2", "1000004 2 0 0 3 0"]
PLY = ["ply", "format ascii 1.0", "element vertex 2"]
PLY += [f"property float {name}" for name in ("x", "y", "z", "nx", "ny", "nz")] + ["end_header"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cloud.xyz", "\n".join(ROWS)),
        ("cloud.csv", "\ufeff" + "\r\n".join(ROWS).replace(" ", ", ") + "\r\n"),
        ("cloud.PLY", "\n".join([*PLY, *ROWS, ""])),
    ],
)
def test_clouds_are_read_centred_and_scaled(example, name, text, tmp_path):
    if name.endswith("PLY"):
        pytest.importorskip("trimesh")
    (tmp_path / name).write_bytes(text.encode())
    expected = torch.tensor([[[-0.5, -0.25, 0], [0.5, 0.25, 0]], [[0, 0, 1], [0, 1, 0]]])
    assert_close(example.read_cloud(tmp_path / name, torch.device("cpu")), expected.unbind())


@pytest.mark.parametrize("text", ["1 2 3\n4 5 6", "1 2 3 0 0 1", "1 2 3 0 0 1\nnan 2 3 0 0 1"])
def test_a_bad_cloud_is_explained(example, text, tmp_path, monkeypatch):
    (tmp_path / "cloud.xyz").write_text(text)
    monkeypatch.setattr(sys, "argv", ["fit_sdf.py", str(tmp_path / "cloud.xyz")])
    with pytest.raises(SystemExit, match=r"cloud\.xyz: expected"):
        example.main()
