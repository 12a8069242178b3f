"""Checks an installed tinyenc, with neither PyTorch nor pytest: `python tests/check_install.py`."""

import json
import os
import subprocess
import sysconfig
import tempfile
import warnings
from importlib.resources import files
from pathlib import Path

import numpy as np

import tinyenc
import vectors
from training.common import batch


def check_encoding(name):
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


def check_network(name):
    meta, recorded = vectors.load(name, "networks")
    config = {key: meta[key] for key in ("encoding", "network")}
    model = tinyenc.create_model(meta["n_input_dims"], meta["n_output_dims"], config)
    y = model.forward(recorded["x"], vectors.params(model.n_params) / 2)
    vectors.assert_close(y, recorded["y"], meta["tolerance"], name)


def check_trainer(name):
    meta, recorded = vectors.load(name, "trainers")
    dims = meta["n_input_dims"], meta["n_output_dims"]
    trainer = tinyenc.Trainer(*dims, meta["config"])
    losses = [float(trainer.step(*batch(step, *dims))) for step in range(10)]
    np.testing.assert_allclose(losses, recorded["losses"][:10], rtol=0.01, err_msg=name)


def run_command(folder, line):
    """Runs the installed program with nothing else on the path, and so with no compiler."""
    scripts = sysconfig.get_path("scripts")
    command = [Path(scripts, "tinyenc"), *line.split()]
    environment = {**os.environ, "PATH": scripts}
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)


def check_fit(folder):
    i, j, k = np.mgrid[:12, :12, :12] / 12
    volume = np.sin(5 * i) * np.cos(3 * j) + k
    np.save(folder / "volume.npy", volume)
    run_command(folder, "fit volume.npy --out fit.safetensors --steps 200 --batch-size 512")
    run_command(folder, "predict fit.safetensors grid again.npy")
    error = np.load(folder / "again.npy").reshape(volume.shape) - volume
    assert np.sqrt(np.mean(error**2)) < 0.05 * volume.std()


def check_files(folder):
    config = {"otype": "HashGrid", "log2_hashmap_size": 10}
    enc = tinyenc.create(3, tinyenc.schemas.parse(config))
    params = enc.init_params()
    tinyenc.save(folder / "grid.safetensors", enc, params)
    loaded, loaded_params = tinyenc.load(folder / "grid.safetensors")
    assert loaded == enc and np.array_equal(loaded_params, params)

    run_command(folder, "export grid.safetensors --slang .")
    assert "IDifferentiablePtrType" in next(folder.glob("*.slang")).read_text("utf-8")

    package = files("tinyenc")
    assert (package / "py.typed").is_file() and (package / "_core.pyi").is_file()
    assert "$schema" in json.loads((package / "schemas" / "config.schema.json").read_bytes())


if __name__ == "__main__":
    warnings.simplefilter("ignore", tinyenc.ConfigWarning)  # Two configs are doubtful on purpose.
    checks = {"encodings": check_encoding, "networks": check_network, "trainers": check_trainer}
    for kind, check in checks.items():
        assert vectors.names(kind), f"tests/data/{kind} is missing"
        for name in vectors.names(kind):
            check(name)
    with tempfile.TemporaryDirectory() as folder:
        check_files(Path(folder))
        check_fit(Path(folder))
    print(f"{tinyenc.__file__}: the recorded results, the files and a fit all hold")
