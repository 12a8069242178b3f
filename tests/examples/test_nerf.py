"""The NeRF example, with little training on tiny pictures."""

import json
import re
import runpy
from pathlib import Path

import pytest
import torch
from PIL import Image

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("has_test_views", "box_scale", "is_on_white"), [(True, 1, False), (False, 2, True)]
)
def test_it_learns_a_folder_and_renders_its_checkpoint(
    device, has_test_views, box_scale, is_on_white, tmp_path, monkeypatch, capsys
):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("torch.cuda.is_available", lambda: device == "cuda")
    example = runpy.run_path(str(EXAMPLES / "nerf.py"))
    made = example["nerf_views"].make(torch.device("cpu"), size=20)
    for name, views in zip(["train", "test"][: 1 + has_test_views], made, strict=False):
        positions = (views.origins.roll(1, 1) - 0.5) / 0.33
        poses = torch.cat([views.rotations.roll(1, 1), positions[..., None]], 2).tolist()
        frames = [{"file_path": f"{name}{i}", "transform_matrix": m} for i, m in enumerate(poses)]
        for frame, picture in zip(frames, views.pictures, strict=True):
            if is_on_white:
                picture = picture[..., :3] + (255 - picture[..., 3:])
            Image.fromarray(picture.numpy()).save(f"{frame['file_path']}.png")
        layout = {"camera_angle_x": 0.7, "aabb_scale": box_scale, "frames": frames}
        Path(f"transforms_{name}.json").write_text(json.dumps(layout))
    config = {
        "parent": str(EXAMPLES / "nerf_small.json"),
        "sampling": {"resolution": 12, "steps_across": 32},
        "training": {"rays": 512, "candidates": 4096, "samples": 2048},
    }
    Path("tiny.json").write_text(json.dumps(config))

    example["main"]([".", "--config", "tiny.json", "--steps", "300"])
    example["main"]([".", "--load", f"{Path.cwd().name}.safetensors", "--output", "again"])
    trained, loaded = map(float, re.findall(r"test PSNR: (\S+)", capsys.readouterr().out))
    of_an_empty_scene = 10 if is_on_white else 16
    assert trained == loaded > of_an_empty_scene + 5
    assert Image.open("again.png").size == (80, 20)
