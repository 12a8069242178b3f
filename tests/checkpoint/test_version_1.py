"""Every release must open these files, which 0.1.0 wrote. Add to them, but never change one."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import tinyenc
import tinyenc.torch
import vectors
from tinyenc.checkpoint._loading import load_contents

FOLDER = Path(__file__).parent / "version-1"
with np.load(FOLDER / "outputs.npz") as file:
    OUTPUTS = dict(file)


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_version_1_file_gives_the_outputs_that_it_gave(name):
    path = FOLDER / f"{name}.safetensors"
    encoding, params = tinyenc.load(path)
    x = (vectors.params(8 * encoding.n_input_dims).reshape(8, -1) + 1) / 2
    vectors.assert_close(encoding.forward(x, params), OUTPUTS[name], 1e-5)
    assert np.array_equal(
        load_contents(path).params, safetensors.torch.load_file(path)["params"].double()
    )
    assert tinyenc.read_metadata(path) == {"name": name}


def test_a_version_1_module_gives_the_outputs_that_it_gave():
    module = tinyenc.torch.load(FOLDER / "module.safetensors", device="cpu")
    kept = torch.load(FOLDER / "pickles.pt", weights_only=False)
    x, y = kept["saved module"]
    vectors.assert_close(module(x).detach(), y, 2**-9)  # Two layers in float16.


def test_pickles_still_find_their_private_classes():
    kept = torch.load(FOLDER / "pickles.pt", weights_only=False)
    assert kept["encoding"] == tinyenc.create(3, {"otype": "Permuto", "n_levels": 2})
    assert len(kept["modules"]) == 5
    for module, inputs, y in kept["modules"]:
        vectors.assert_close(module(*inputs).detach(), y, 1e-5)
