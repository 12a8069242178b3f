"""The results recorded from tiny-cuda-nn, for encodings and networks alike."""

import warnings

import pytest

import tinyenc
import vectors

NAMES = [f"{kind}/{name}" for kind in ("encodings", "networks") for name in vectors.names(kind)]
every_recording = pytest.mark.parametrize("name", NAMES)


def exhaustive_but(names, usual):
    """Cases of a test, of which only the usual ones run by default."""
    assert set(usual) <= set(names)
    marks = pytest.mark.exhaustive
    return [name if name in usual else pytest.param(name, marks=marks) for name in names]


class Recording:
    def __init__(self, path):
        folder, name = path.split("/")
        meta, arrays = vectors.load(name, folder)
        with warnings.catch_warnings():  # Two of the configs are doubtful on purpose.
            warnings.simplefilter("ignore", tinyenc.ConfigWarning)
            if folder == "encodings":
                self.model = tinyenc.create(meta["n_input_dims"], meta["config"])
            else:
                config = {key: meta[key] for key in ("encoding", "network")}
                self.model = tinyenc.create_model(
                    meta["n_input_dims"], meta["n_output_dims"], config
                )
        self.params = vectors.params(self.model.n_params) / (1 if folder == "encodings" else 2)
        self.x, self.dy, self.v = (arrays.pop(key, None) for key in ("x", "dy", "v"))
        self.results = {key: each for key, each in arrays.items() if not key.startswith("init_")}
        self._tolerance = meta["tolerance"]

    def check(self, found, keys=None):
        for key in keys or self.results:
            vectors.assert_close(found[key], self.results[key], self._tolerance, key)
