"""The installed C++ library, built by the commands of docs/cpp.md."""

import io
import itertools
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import drawn
import tinyenc
import tinyenc.torch as tcnn
import vectors
from checkpoint.files import SMALL, description_of, redescribe, save_small, split
from export.fitted import FITS, fit
from export.pages import ROOT, blocks
from samples import SAMPLES, composite
from systems import needs_posix_compiler
from tinyenc.cli import main

pytestmark = needs_posix_compiler

SOURCES = ["CMakeLists.txt", "pyproject.toml", "cmake", "examples", "include", "src"]
NETWORKS = [
    {"n_neurons": 32, "n_hidden_layers": 2, "activation": "Tanh"},
    {"n_neurons": [24, 7], "activation": "Softplus", "use_bias": True},
    {"n_neurons": 16, "n_hidden_layers": 1, "activation": "SiLU", "output_activation": "Sigmoid"},
]


def run(folder, script, text="", status=0):
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {
        **os.environ,
        "PATH": search_path,
        "CMAKE_PREFIX_PATH": os.pathsep.join(map(os.path.abspath, sys.path)),  # for nlohmann/json
        "CCACHE_BASEDIR": str(folder),
    }
    if shutil.which("ccache"):
        environment["CMAKE_CXX_COMPILER_LAUNCHER"] = "ccache"
    if shutil.which("ninja", path=search_path):
        environment["CMAKE_GENERATOR"] = "Ninja"
    command = ["bash", "-ec", script]
    done = subprocess.run(
        command, cwd=folder, env=environment, input=text, text=True, capture_output=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """Has the examples, built against a prefix. The library's sources and build are gone."""
    folder = tmp_path_factory.mktemp("clone")
    for name in SOURCES:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    install, examples, _ = blocks("cpp.md", "sh")
    run(folder, install)
    for name in ("build/library", "cmake", "include", "src"):
        shutil.rmtree(folder / name)
    run(folder, examples)
    build_test_program(folder, "answer")
    return folder


def build_test_program(clone, name):
    flags = "-std=c++20 -Wall -Wextra -Werror -pthread -I build/prefix/include"
    source = shlex.join(["-I", str(ROOT / "src"), str(ROOT / f"tests/native/{name}.cpp")])
    run(clone, f"c++ {flags} {source} $(find build/prefix -name libtinyenc.a) -ldl -o {name}")


def check_the_examples(clone, flag):
    pixels = np.random.default_rng(0).integers(0, 256, (9, 14, 3), np.uint8)
    Image.fromarray(pixels).save(clone / "photo.png")
    fitted, torus = str(clone / "out/fit.safetensors"), clone / "out/torus.safetensors"
    options = ["--steps", "20", "--batch-size", "256", "--device", "cpu"]
    assert main(["fit", str(clone / "photo.png"), "--out", fitted, *options]) == 0
    assert main(["predict", fitted, "grid", str(clone / "expected.png")]) == 0
    torus.unlink(missing_ok=True)

    render, train = (f"{line} {flag}" for line in blocks("cpp.md", "sh")[2].splitlines())
    assert ("Running on" in run(clone, render).stderr) == bool(flag)
    found, expected = (np.int32(Image.open(clone / f)) for f in ("out/fit.ppm", "expected.png"))
    assert np.ptp(expected) > 50 and np.abs(found - expected).max() <= (2 if flag else 0)

    assert "step 300:" in run(clone, train).stdout
    assert "step 600:" in run(clone, train).stdout
    trainer = tinyenc.Trainer.load(torus)
    distances = trainer.predict([[0.8, 0.5, 0.65], [0.5, 0.5, 0.7], [0.5, 0.1, 0.5]])
    np.testing.assert_allclose(distances[:, 0], [0.05, np.hypot(0.3, 0.2) - 0.1, 0], atol=0.01)

    picture = (clone / "out/fit.ppm").read_bytes()
    assert (
        "checkpoint of an image" in run(clone, render.replace("fit.s", "torus.s"), status=1).stderr
    )
    assert (clone / "out/fit.ppm").read_bytes() == picture


def check_every_encoding_with_a_network(clone, device):
    """C++ loads one field of all the models, and saves their outputs and gradients in another."""
    field, random = {}, np.random.default_rng(0)
    for (name, (n_inputs, encoding)), network in zip(SAMPLES.items(), itertools.cycle(NETWORKS)):
        if name == "empty":  # A network needs some feature.
            encoding = composite((1, encoding), (1, {"otype": "Identity"}))
        model = tinyenc.create_model(n_inputs, 3, {"encoding": encoding, "network": network})
        field[name] = model, random.uniform(-0.5, 0.5, model.n_params).astype(np.float32)
        field[f"{name}.x"] = random.random((100, n_inputs), np.float32)
        field[f"{name}.dy"] = random.random((100, 3), np.float32)
    tinyenc.save(clone / "question", field)
    run(clone, f"./answer derivatives question answered {device}")
    field = tinyenc.load_field(clone / "answered")
    for name in SAMPLES:
        (model, params), x = field[name], field[f"{name}.x"]
        gradients = model.backward(x, params, field[f"{name}.dy"])
        results = {"y": model.forward(x, params), "dx": gradients.dx, "dparams": gradients.dparams}
        for part, expected in results.items():
            found = field[f"{name}.{part}"].reshape(expected.shape)
            assert expected.any()
            vectors.assert_close(found, expected, 0 if device < 0 else 1e-4, f"{name}.{part}")


def check_drawn_modules(clone, device):
    modules = {f"drawn{seed}": drawn.module(seed) for seed in range(24)}
    field = dict(modules)
    for name, module in modules.items():
        field[f"{name}.x"] = drawn.points(module)
        field[f"{name}.dy"] = module(drawn.points(module)).detach()
    tcnn.save(clone / "question", field)
    run(clone, f"./answer derivatives question answered {device}")
    answers = tinyenc.load_field(clone / "answered")
    for name, module in modules.items():
        vectors.assert_close(answers[f"{name}.y"], field[f"{name}.dy"].flatten(), 2e-4, name)
        assert answers[name][0].max_level == module.max_level


def check_fits(clone):
    """C++ reads each file, and then evaluates what it has read as a module of a field."""
    for name, max_size in FITS.items():
        x, expected = fit(clone / name, name)
        run(clone, f"./answer model '{name}' again -1")
        field = {"fit": tinyenc.load_model(clone / "again"), "fit.x": x, "fit.dy": expected}
        tinyenc.save(clone / "question", field, table_bits=8 if max_size else None)
        run(clone, "./answer derivatives question answered -1")
        found = tinyenc.load_field(clone / "answered")["fit.y"]
        vectors.assert_close(found, expected.flatten(), 1e-6, name)


def check_that_both_languages_write_the_same_bytes(clone, device):
    config = {"encoding": SMALL, "network": NETWORKS[1], "loss": {"otype": "L1"}}
    trainer = tinyenc.Trainer(2, 1, config | {"optimizer": {"otype": "EMA", "nested": {}}})
    for _ in range(3):
        trainer.step([[0.1, 0.2]], [[1.0]])
    metadata = {"é": [2**70, 1e-320, "\ud800\n"]}
    trainer.save(clone / "trainer.file", metadata=metadata)
    tinyenc.save(
        clone / "model.file", trainer.model, trainer.params.astype("f2"), metadata=metadata
    )
    for kind in ("model", "trainer"):
        run(clone, f"./answer {kind} {kind}.file again {device}")
        assert (clone / "again").read_bytes() == (clone / f"{kind}.file").read_bytes()


def check_that_both_languages_say_the_same(clone):
    path = clone / "wrong"
    for spoil in [
        lambda: path.write_bytes(path.read_bytes()[:-1]),
        lambda: path.write_bytes(path.read_bytes()[:-1] + b"\xff"),
        lambda: redescribe(path, lambda header: header.update(format_version=2)),
        lambda: redescribe(path, lambda header: header["encoding"].update(n_levels=0)),
        lambda: redescribe(path, lambda header: header["encoding"].update(n_features_per_level=4)),
    ]:
        save_small(path)
        spoil()
        with pytest.raises(tinyenc.CheckpointError) as caught:
            tinyenc.load_model(path)
        said = run(clone, f"./answer model {shlex.quote(str(path))} again -1", status=1).stderr
        assert said == str(caught.value)

    save_small(path)
    redescribe(path, lambda header: header["levels"][1].update(scale=2.9375))
    with pytest.warns(tinyenc.ConfigWarning) as warned:
        tinyenc.load_model(path)
    assert run(clone, "./answer model wrong again -1").stderr == f"warning: {warned[0].message}\n"


def check_the_released_files(clone):
    for path in ROOT.glob("tests/released/*/*.safetensors"):
        if description_of(path)["kind"] == "encoding":
            kind = "trainer" if "training" in description_of(path) else "model"
            run(clone, f"./answer {kind} {shlex.quote(str(path))} again -1")
            stored = split(path)[1]
            if "table_bits" in description_of(path):  # C++ writes the values of the codes.
                stored = tinyenc.load_model(path)[1].tobytes()
            assert split(clone / "again")[1] == stored
            assert description_of(clone / "again")["levels"] == description_of(path)["levels"]


def check_headers(clone):
    """Each stands alone, with nothing of CUDA or nlohmann/json."""
    headers = list((clone / "build/prefix/include/tinyenc").iterdir())
    assert {each.name for each in headers} == {each.name for each in ROOT.glob("include/*/*.h")}
    check = "c++ -std=c++20 -Wall -Wextra -Werror -I build/prefix/include -x c++ -fsyntax-only -H -"
    for header in headers:
        included = run(clone, check, f"#include <tinyenc/{header.name}>").stderr
        assert "cuda" not in included and "nlohmann" not in included


def check_the_program_in_the_docs(clone):
    (clone / "train").mkdir()
    (clone / "train/CMakeLists.txt").write_text(blocks("cpp.md", "cmake")[0])
    (clone / "train/train.cpp").write_text(blocks("cpp.md", "cpp")[1])
    run(clone, 'cmake -S train -B train -DCMAKE_PREFIX_PATH="$PWD/build/prefix"')
    run(clone, "cmake --build train")
    found = np.loadtxt(io.StringIO(run(clone, "train/train").stdout))

    encoding = tinyenc.create(2, {"otype": "HashGrid", "n_levels": 4})
    x, params = np.float32([[0.1, 0.2], [0.5, 0.4], [0.9, 0.6]]), encoding.init_params()
    before = encoding.forward(x, params)
    after = encoding.forward(x, params - encoding.backward(x, params, before).dparams)
    np.testing.assert_allclose(found, [np.sum(y**2) / 2 for y in (before, after)], rtol=1e-4)


def check_the_model_in_the_docs(clone):
    (clone / "train/train.cpp").write_text(blocks("cpp.md", "cpp")[2])
    run(clone, "cmake --build train")
    found = np.loadtxt(io.StringIO(run(clone, "train/train").stdout))
    field = tinyenc.load_field(clone / "scene.safetensors")
    model, params = field["distance"]
    x = np.float32([[0.2, 0.4, 0.6]])
    expected = [*model.forward(x, params)[0], *model.backward(x, params, [[1.0]]).dx[0]]
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    assert field["box"].tolist() == [-1, -1, -1, 1, 1, 1]


def check_the_trainer_in_the_docs(clone):
    source = blocks("cpp.md", "cpp")[0]
    (clone / "train/train.cpp").write_text(source)
    run(clone, "cmake --build train")
    found = np.loadtxt(io.StringIO(run(clone, "train/train").stdout))

    trainer = tinyenc.Trainer(1, 1, json.loads(source.split('R"(')[1].split(')"')[0]))
    expected = [trainer.step([[0.1], [0.5], [0.9]], [[1.0], [0.0], [1.0]]) for _ in range(10)]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_installed_library(clone):
    """One test, so that parallel workers do not each build the library."""
    check_the_examples(clone, "")
    check_every_encoding_with_a_network(clone, -1)
    check_drawn_modules(clone, -1)
    check_fits(clone)
    check_that_both_languages_write_the_same_bytes(clone, -1)
    check_that_both_languages_say_the_same(clone)
    check_the_released_files(clone)
    for name in ("model", "checkpoint"):
        build_test_program(clone, name)
        run(clone, f"./{name} out")
    check_headers(clone)
    check_the_program_in_the_docs(clone)
    check_the_model_in_the_docs(clone)
    check_the_trainer_in_the_docs(clone)


@pytest.mark.cuda
def test_installed_library_on_a_cuda_stream(clone, monkeypatch):
    # A toolkit may come without NVRTC, so the program gets the one that Python uses.
    nvrtc = tinyenc.devices()["cuda"]["nvrtc_path"]
    monkeypatch.setenv("TINYENC_NVRTC", nvrtc)
    check_the_examples(clone, "--cuda")
    check_every_encoding_with_a_network(clone, 0)
    check_that_both_languages_write_the_same_bytes(clone, 0)


def test_says_how_to_get_nlohmann_json(tmp_path):
    nowhere = "-DCMAKE_FIND_ROOT_PATH=$PWD -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"
    (tmp_path / "source").symlink_to(ROOT)
    failed = run(tmp_path, f"cmake -S source -B build {nowhere}", status=1)
    assert "nlohmann-json3-dev" in failed.stderr
