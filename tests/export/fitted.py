"""Files of `tinyenc fit`, for the tests of every reader."""

import numpy as np

import tinyenc
from checkpoint.files import description_of

FITS = {"plain fit": None, "8-bit fit": 12_000}


def fit(path, name):
    """Gives some points in the data's units, and the values of the fit there."""
    points = np.random.default_rng(0).uniform([2000, -700], [3000, -200], (2000, 2)).astype("f4")
    targets = np.stack([300 + 50 * np.sin(points[:, 0] / 200), points[:, 1] / 2], -1)
    options = {"max_size": FITS[name], "steps": 60, "batch_size": 256, "device": "cpu"}
    found = tinyenc.fit((points, targets), out=path, **options).predict(points[:64])
    assert np.abs(found - targets[:64]).mean() < 5
    assert ("table_bits" in description_of(path)) == (FITS[name] is not None)
    return points[:64], found
