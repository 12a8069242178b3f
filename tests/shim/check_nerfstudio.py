"""Trains nerfacto with nerfstudio's own `ns-train` on the CPU, and resumes from its checkpoint.

`make test-nerfstudio` runs this where nerfstudio, tinyenc and the shim are installed.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

SIZE, FOCAL_LENGTH, N_VIEWS, N_STEPS = 32, 40.0, 12, 60


def write_scene(folder):
    """Views of a unit sphere whose colour is its normal, in nerfstudio's own format."""
    frames = []
    for view in range(N_VIEWS):
        angle = 2 * np.pi * view / N_VIEWS
        back = np.array([0.8 * np.cos(angle), 0.8 * np.sin(angle), 0.6])
        right = np.array([-np.sin(angle), np.cos(angle), 0])
        up, eye = np.cross(back, right), 3 * back
        x, y = np.meshgrid(*2 * [(np.arange(SIZE) + 0.5 - SIZE / 2) / FOCAL_LENGTH])
        rays = x[..., None] * right - y[..., None] * up - back
        rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
        middle = -(rays @ eye)[..., None]
        half_chord_squared = middle**2 - eye @ eye + 1
        normals = eye + rays * (middle - np.sqrt(half_chord_squared.clip(0)))
        colours = np.where(half_chord_squared > 0, (normals + 1) / 2, 0)
        Image.fromarray((255 * colours).astype(np.uint8)).save(folder / f"{view}.png")
        pose = np.eye(4)
        pose[:3] = np.column_stack([right, up, back, eye])
        frames.append({"file_path": f"{view}.png", "transform_matrix": pose.tolist()})
    camera = {"w": SIZE, "h": SIZE, "cx": SIZE / 2, "cy": SIZE / 2}
    camera |= {"fl_x": FOCAL_LENGTH, "fl_y": FOCAL_LENGTH}
    (folder / "transforms.json").write_text(json.dumps(camera | {"frames": frames}))


def spare_a_download(torch_home):
    """nerfacto loads AlexNet for a metric that training does not use, so zeros will do."""
    with torch.device("meta"):
        weights = torchvision.models.alexnet().state_dict()
    path = (
        torch_home / "hub/checkpoints" / Path(torchvision.models.AlexNet_Weights.DEFAULT.url).name
    )
    path.parent.mkdir(parents=True)
    torch.save({name: torch.zeros(()).expand(each.shape) for name, each in weights.items()}, path)


def train(folder, name, *options):
    """The folder of a run's results, and the colour loss at each step."""
    command = [
        *(Path(sys.executable).with_name("ns-train"), "nerfacto", "--data", folder),
        *("--output-dir", folder, "--experiment-name", "sphere", "--timestamp", name),
        *("--machine.device-type", "cpu", "--vis", "tensorboard", "--logging.steps-per-log", "1"),
        *("--pipeline.datamanager.train-num-rays-per-batch", "256", *options),
    ]
    environment = os.environ | {"TORCH_HOME": str(folder)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Install tcnn" not in result.stdout and "ConfigWarning" not in result.stderr
    results = folder / "sphere/nerfacto" / name
    events = EventAccumulator(str(results)).Reload().Scalars("Train Loss Dict/rgb_loss")
    return results, np.array([event.value for event in events])


with tempfile.TemporaryDirectory() as temporary:
    scene = Path(temporary)
    write_scene(scene)
    spare_a_download(scene)
    run, losses = train(scene, "first", "--max-num-iterations", str(N_STEPS))
    models = run / "nerfstudio_models"
    state = torch.load(next(models.glob("*.ckpt")))["pipeline"]
    # nerfstudio's fallback in plain PyTorch has no parameters of this name.
    assert "_model.field.mlp_base.model.params" in state
    _, resumed = train(scene, "resumed", "--max-num-iterations", "5", "--load-dir", models)

first, last, again = losses[:5].mean(), losses[-5:].mean(), resumed.mean()
print(
    f"PyTorch {torch.__version__}: the loss went from {first:.4f} to {last:.4f}, then {again:.4f}"
)
assert len(losses) == N_STEPS and last < first / 3 and again < first / 3
