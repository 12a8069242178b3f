"""Every key of every result recorded from tiny-cuda-nn."""

import warnings

import numpy as np
import pytest
import torch

import tinyenc
import vectors
from backends import RESULTS

pytestmark = pytest.mark.parametrize("name", vectors.names())


def create(meta):
    with warnings.catch_warnings():  # Two of the configs are doubtful on purpose.
        warnings.simplefilter("ignore", tinyenc.ConfigWarning)
        return tinyenc.create(meta["n_input_dims"], meta["config"])


def assert_holds(found, recorded, key=None):
    if isinstance(recorded, dict):
        for name, value in recorded.items():
            assert_holds(found[name], value, name)
    elif isinstance(recorded, list):
        for ours, theirs in zip(found, recorded, strict=True):
            assert_holds(ours, theirs, key)
    elif key in ("scales_table", "shifts_table"):
        assert abs(found - recorded) <= 8 * 2**-23 * max(1, abs(found)), key
    elif isinstance(recorded, float):
        assert np.float32(found) == np.float32(recorded), key
    else:
        assert found == recorded, key


def test_description(name):
    meta, arrays = vectors.load(name)
    enc = create(meta)
    for size in ("n_input_dims", "n_output_dims", "n_params"):
        assert getattr(enc, size) == meta[size]
    assert_holds(enc.hyperparams(), meta["hyperparams"])
    if "init_index" in arrays:
        initial = enc.init_params()[arrays["init_index"]]
        vectors.assert_close(initial, arrays["init_value"], meta["tolerance"], "init_value")


def test_results(backend, name):
    meta, arrays = vectors.load(name)
    enc = create(meta)
    inputs = {key: torch.from_numpy(arrays.pop(key)) for key in ("x", "dy", "v") if key in arrays}
    inputs["params"] = torch.from_numpy(vectors.params(enc.n_params))
    wanted = [key for key in arrays if not key.startswith("init_")]
    assert "y" in wanted and set(wanted) <= set(RESULTS)
    for key, found in backend.evaluate(enc, inputs, wanted).items():
        vectors.assert_close(found, arrays[key], meta["tolerance"], key)
