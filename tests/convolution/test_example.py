"""The example, with less training."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_neighbours_halve_the_error_of_the_example(tmp_path, monkeypatch, capsys):
    pytest.importorskip("PIL")
    image = tmp_path / "normals.png"
    monkeypatch.setattr("sys.argv", ["example", "--steps", "200", "--output", str(image)])
    runpy.run_path(str(ROOT / "examples/point_normals.py"), run_name="__main__")
    with_neighbors, without = map(float, re.findall(r"error (\S+)", capsys.readouterr().out))
    assert with_neighbors < without / 2
    assert image.read_bytes().startswith(b"\x89PNG")
