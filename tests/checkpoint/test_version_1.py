"""Every release must open these files, which 0.1.0 wrote. Add to them, but never change one."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.torch

import tinyenc
import vectors
from tinyenc.checkpoint._model import load_model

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
        load_model(path).params, safetensors.torch.load_file(path)["params"].double()
    )
    assert tinyenc.read_metadata(path) == {"name": name}


def test_a_version_1_module_keeps_its_network():
    model = load_model(FOLDER / "module.safetensors")
    assert (model.network["n_neurons"], model.n_output_dims, model.encoding.alignment) == (
        16,
        3,
        16,
    )
