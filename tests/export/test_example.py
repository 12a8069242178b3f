"""examples/slang, and the code in docs/slang.md."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import tinyenc
from export.pages import ROOT, blocks
from export.shader import buffer, kernel, read, session
from vectors import assert_close


@pytest.fixture
def example(vulkan):
    return runpy.run_path(str(ROOT / "examples/slang/render.py"))


def test_the_picture_is_the_demos_and_the_steps_are_pythons(example, vulkan, tmp_path, capsys):
    import skimage.data
    import torch
    from PIL import Image

    import tinyenc.torch as tcnn
    from tinyenc.cli import main

    Image.fromarray(skimage.data.astronaut()[::16, ::8]).save(tmp_path / "photo.png")
    outputs = ["--out", str(tmp_path / "fit.safetensors"), "--picture", str(tmp_path / "fit.png")]
    assert main(["fit", str(tmp_path / "photo.png"), "--steps=30", "--device=cpu", *outputs]) == 0
    example["main"](["--out", str(tmp_path), "--steps", "5"])

    fit = np.hsplit(np.array(Image.open(tmp_path / "fit.png"), int), 2)[1]
    rendered = np.hsplit(np.array(Image.open(tmp_path / "slang.png"), int), 2)[0]
    assert np.abs(rendered - fit).max() <= 1 and np.mean(rendered != fit) < 0.01
    before, after = map(
        float, re.search(r"Loss: (.+), then (.+)", capsys.readouterr().out).groups()
    )
    assert after < 0.8 * before

    field = example["Field"](vulkan, tmp_path / "fit.safetensors", tmp_path / "slang")
    model = tcnn.load(tmp_path / "fit.safetensors", device="cpu")
    table = model.params.detach()
    rates = torch.full_like(table, example["GRID_RATE"])
    rates[: field.n_weights] = example["NETWORK_RATE"]
    start, random = table.numpy().copy(), np.random.default_rng(0)
    for _ in range(3):
        positions, targets = (
            random.random((300, n), np.float32) * k for n, k in [(2, 31), (3, 255)]
        )
        field.step(positions, targets)
        loss = (model(torch.tensor(positions)) - torch.tensor(targets)).square().mean()
        (gradient,) = torch.autograd.grad(loss, model.params)
        table -= rates / 255**2 * gradient
    steps = field.table.to_numpy().view(np.float32) - start, table.numpy() - start
    for found, expected in zip(*(np.split(each, [field.n_weights]) for each in steps), strict=True):
        assert_close(found, expected, 1e-4)


def test_the_example_needs_the_demo_first(example, tmp_path, capsys):
    with pytest.raises(SystemExit):
        example["main"](["--out", str(tmp_path)])
    assert "make demo" in capsys.readouterr().err


def test_the_code_in_the_docs(vulkan, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = {}
    exec(blocks("slang.md", "python")[0], page)
    Path("shaders/train.slang").write_text(blocks("slang.md", "slang")[1])
    exec(blocks("slang.md", "py")[0], page)

    y = page["enc"].forward(page["x"], page["params"])
    dy = np.zeros_like(y)
    dy[:, [0, 7]] = y[:, [7, 0]]
    assert_close(page["dparams"], page["enc"].backward(page["x"], page["params"], dy).dparams, 1e-5)


def test_the_normal_in_the_docs(vulkan, tmp_path):
    network = {"n_neurons": 16, "n_hidden_layers": 1, "activation": "Tanh"}
    model = tinyenc.create_model(3, 1, {"encoding": None, "network": network})
    params, x = model.init_params(), np.float32([[0.25, 0.5, 0.75]])
    tinyenc.export.slang(tmp_path, model, params, name="sdf")
    (tmp_path / "user.slang").write_text(
        blocks("slang.md", "slang")[0]
        + 'RWStructuredBuffer<float> found; [shader("compute")][numthreads(1, 1, 1)] void main() {'
        + "for (int k = 0; k < 3; ++k) found[k] = normal_at(float3(0.25, 0.5, 0.75))[k]; }"
    )
    found = buffer(vulkan, np.zeros(3))
    resources = {"found": found, "params": {"buffer": buffer(vulkan, params)}}
    kernel(session(vulkan, tmp_path), "user", "main").dispatch([1, 1, 1], vars=resources)
    gradient = model.backward(x, params, np.ones((1, 1), np.float32)).dx
    assert_close(read(found, (1, 3)), gradient / np.linalg.norm(gradient), 1e-5)


def test_one_shader_imports_several_exports(vulkan, tmp_path):
    # Among them names that the module uses for other things.
    names = ["grid", "table", "encode", "Table", "floor", "x", "_"]
    for scale, name in enumerate(names):
        config = {"otype": "Identity", "scale": scale}
        tinyenc.export.slang(tmp_path, tinyenc.create(1, config), name=name)
    (tmp_path / "user.slang").write_text(
        "".join(f"import {name}; uniform {name}.Table {name}_rows;" for name in names)
        + 'RWStructuredBuffer<float> found; [shader("compute")][numthreads(1, 1, 1)] void main() {'
        + "".join(f"found[{i}] = {n}.encode({n}_rows, {{ 2 }})[0];" for i, n in enumerate(names))
        + "}"
    )
    found = buffer(vulkan, np.zeros(len(names)))
    kernel(session(vulkan, tmp_path), "user", "main").dispatch([1, 1, 1], vars={"found": found})
    np.testing.assert_array_equal(read(found, -1), 2 * np.arange(len(names)))
