"""The results recorded from tiny-cuda-nn; data/README.md describes them."""

import json
from pathlib import Path

import numpy as np

DATA = Path(__file__).parent / "data"


def names(folder="encodings"):
    return sorted(path.stem for path in (DATA / folder).glob("*.npz"))


def load(name, folder="encodings"):
    """A vector's `meta` and its arrays, with the parameter gradients made dense."""
    with np.load(DATA / folder / f"{name}.npz", allow_pickle=False) as file:
        arrays = dict(file)
    meta = json.loads(str(arrays.pop("meta")))
    for key in ("dparams", "ddparams"):
        if f"{key}_index" in arrays:
            arrays[key] = np.zeros(meta["n_params"], np.float32)
            arrays[key][arrays.pop(f"{key}_index")] = arrays.pop(f"{key}_value")
    return meta, arrays


def params(count):
    """The parameters of the recordings: multiples of 2^-10 in [-1, 1), exact in float16."""
    h = np.arange(1, count + 1, dtype=np.uint32)
    h *= np.uint32(2654435761)
    h ^= h >> 15
    h *= np.uint32(2246822519)
    return (h >> 21).astype(np.float32) / 1024 - 1


def assert_close(found, expected, tolerance, what="result"):
    """The rule of the recordings: max|found - expected| <= tolerance * max|expected|.

    So zeros must be matched exactly, and a NaN fails. Takes arrays and CPU tensors.
    """
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape, f"{what}: expected {expected.shape}, got {found.shape}"
    errors = np.abs(found - expected)
    bound = tolerance * float(np.abs(expected).max(initial=0))
    if not errors.max(initial=0) <= bound:
        worst = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
        raise AssertionError(
            f"{what}{list(worst)}: expected {expected[worst]} within {bound:.3g}, got "
            f"{found[worst]} ({np.count_nonzero(~(errors <= bound))} of {errors.size} are off)"
        )
