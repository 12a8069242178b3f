"""The reference is trusted because it reproduces the recordings."""

import pytest
import torch

import reference
import vectors


@pytest.mark.parametrize("name", vectors.names())
def test_reproduces_the_recording(name):
    meta, arrays = vectors.load(name)
    enc = reference.build(meta["n_input_dims"], meta["config"])
    assert (enc.n_output_dims, enc.n_params) == (meta["n_output_dims"], meta["n_params"])

    x, dy = torch.from_numpy(arrays.pop("x")), torch.from_numpy(arrays.pop("dy"))
    v = torch.from_numpy(arrays.pop("v")) if "v" in arrays else torch.zeros_like(x)
    found = reference.evaluate(enc, x, torch.from_numpy(vectors.params(enc.n_params)), dy, v)
    if "init_index" in arrays:
        index = torch.from_numpy(arrays.pop("init_index")).long()
        found["init_value"] = enc.init_params(index=index)
    for key, recorded in arrays.items():
        vectors.assert_close(found[key], recorded, meta["tolerance"], key)
