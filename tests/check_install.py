"""Checks an installed tinyenc, with neither PyTorch nor pytest: `python tests/check_install.py`."""

import json
import subprocess
import sys
import tempfile
import warnings
from importlib.resources import files
from pathlib import Path

import numpy as np

import tinyenc
import vectors


def check_vector(name):
    meta, recorded = vectors.load(name)
    enc = tinyenc.create(meta["n_input_dims"], meta["config"])
    assert enc.n_params == meta["n_params"], name
    x, params = recorded.pop("x"), vectors.params(enc.n_params)
    found = {"y": enc.forward(x, params)}
    if "init_index" in recorded:
        found["init_value"] = enc.init_params()[recorded.pop("init_index")]
    if "dy" in recorded:
        dy = recorded.pop("dy")
        found["dx"], found["dparams"] = enc.backward(x, params, dy)
    if "v" in recorded:
        second = enc.double_backward(x, params, dy, recorded.pop("v"))
        found["ddx"], found["ddparams"], found["ddy"] = second
    for key, expected in recorded.items():
        vectors.assert_close(found[key], expected, meta["tolerance"], f"{name}: {key}")


def check_files(folder):
    config = {"otype": "HashGrid", "log2_hashmap_size": 10}
    enc = tinyenc.create(3, tinyenc.schemas.parse(config))
    params = enc.init_params()
    tinyenc.save(folder / "grid.safetensors", enc, params)
    loaded, loaded_params = tinyenc.load(folder / "grid.safetensors")
    assert loaded == enc and np.array_equal(loaded_params, params)

    command = [sys.executable, "-m", "tinyenc", "export", "grid.safetensors", "--slang", "."]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    assert "IDifferentiablePtrType" in next(folder.glob("*.slang")).read_text("utf-8")

    package = files("tinyenc")
    assert (package / "py.typed").is_file() and (package / "_core.pyi").is_file()
    assert "$schema" in json.loads((package / "schemas" / "config.schema.json").read_bytes())


if __name__ == "__main__":
    warnings.simplefilter("ignore", tinyenc.ConfigWarning)  # Two configs are doubtful on purpose.
    for name in vectors.names():
        check_vector(name)
    with tempfile.TemporaryDirectory() as folder:
        check_files(Path(folder))
    print(f"{tinyenc.__file__}: {len(vectors.names())} recorded results and the files hold")
