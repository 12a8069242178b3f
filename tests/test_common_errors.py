"""Each message on the page of common errors is one that tinyenc gives."""

import re
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch

import tinyenc
import tinyenc.torch as tcnn
from manual import DOCS, ROOT, blocks_of

BLOCKS = blocks_of(DOCS / "errors.md")
QUOTED = [" ".join(text.split()) for language, text in BLOCKS if language == "text"]
GRID = {"otype": "HashGrid", "n_levels": 2, "log2_hashmap_size": 8}
NETWORK = {"n_neurons": 16, "n_hidden_layers": 1}
CONFIG = {"encoding": GRID, "network": NETWORK, "loss": {}, "optimizer": {}}
# These depend on the machine, so they are looked for in the source.
STARTS_OF_UNPROVOKED = (
    "Building tinyenc on Windows",
    "tinyenc.torch needs PyTorch",
    "no NVIDIA driver",
    "no installed NVRTC",
)


def load_spoilt(spoil):
    path = Path("model.safetensors")
    path.write_bytes(spoil(Path("whole.safetensors").read_bytes()))
    tinyenc.load(path)


def mistakes():
    module = tcnn.NetworkWithInputEncoding(3, 1, GRID, NETWORK, device="cpu")
    module.save("whole.safetensors")
    torch.save(module.state_dict(), "old.pt")
    trainer, x = tinyenc.Trainer(3, 1, CONFIG), np.zeros((8, 3), np.float32)
    larger = CONFIG | {"encoding": GRID | {"n_levels": 3}}
    return [
        lambda: tinyenc.create(3, GRID | {"n_levels": 2.5}),
        lambda: tinyenc.create(3, CONFIG),
        lambda: tinyenc.Trainer(3, 1, "config.json"),
        lambda: tinyenc.create(3, {"otype": "DenseGrid", "per_level_scale": 2}),
        lambda: tinyenc.create(3, {"otype": "HashGrid", "n_levels": 32}),
        lambda: module(torch.zeros(3, 8)),
        lambda: module(torch.zeros(8, 3, dtype=torch.int64)),
        lambda: module(torch.zeros(8, 3, device="meta")),
        lambda: trainer.step(x, x[:, 0]),
        lambda: (trainer.step(x, x[:, :1] + np.nan), trainer.n_skipped_steps),
        lambda: tinyenc.load("old.pt"),
        lambda: tinyenc.load("old.pt", config=larger, n_input_dims=3, n_output_dims=1),
        lambda: load_spoilt(lambda data: data[:-100]),
        lambda: load_spoilt(lambda data: data[:-1] + bytes([data[-1] ^ 1])),
        lambda: tinyenc.Trainer.load("whole.safetensors"),
    ]


def is_in(text, quoted):
    return re.search(".*".join(map(re.escape, quoted.split("…"))), text)


def test_the_mistakes_give_the_quoted_messages(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    said = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for mistake in mistakes():
            try:
                mistake()
            except (TypeError, ValueError) as error:
                said.append(str(error))
    said += [str(warning.message) for warning in caught]
    text = "\n".join([*said, caplog.text])
    provoked = [quoted for quoted in QUOTED if not quoted.startswith(STARTS_OF_UNPROVOKED)]
    assert [quoted for quoted in provoked if not is_in(text, quoted)] == [], text


@pytest.mark.parametrize("start", STARTS_OF_UNPROVOKED)
def test_the_other_messages_are_in_the_source(start):
    patterns = ["src/**/*.cpp", "python/**/*.py", "cmake/*.cmake", "CMakeLists.txt"]
    files = [file for pattern in patterns for file in ROOT.glob(pattern)]
    source = "".join(file.read_text("utf-8") for file in files)
    joined = re.sub(r'"\s+f?"', "", source)
    (quoted,) = (quoted for quoted in QUOTED if quoted.startswith(start))
    assert [piece for piece in quoted.split("…") if piece not in joined] == []
