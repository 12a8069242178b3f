"""The installed C++ library, built by the commands of docs/cpp.md."""

import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tinyenc
import vectors
from export.pages import ROOT, blocks
from samples import SAMPLES

SOURCES = ["CMakeLists.txt", "pyproject.toml", "cmake", "examples", "include", "src"]


def run(folder, script, text="", status=0):
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {
        **os.environ,
        "PATH": search_path,
        "CMAKE_PREFIX_PATH": os.pathsep.join(map(os.path.abspath, sys.path)),  # for nlohmann/json
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "CCACHE_BASEDIR": str(folder),
    }
    if shutil.which("ccache"):
        environment["CMAKE_CXX_COMPILER_LAUNCHER"] = "ccache"
    if shutil.which("ninja", path=search_path):
        environment["CMAKE_GENERATOR"] = "Ninja"
    script = f'tinyenc() {{ "$0" -m tinyenc "$@"; }}\n{script}'
    command = ["bash", "-ec", script, sys.executable]
    done = subprocess.run(
        command, cwd=folder, env=environment, input=text, text=True, capture_output=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """Has the example, built against a prefix. The library's sources and build are gone by then."""
    folder = tmp_path_factory.mktemp("clone")
    for name in SOURCES:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    install, example = blocks("cpp.md", "sh")
    run(folder, install)
    for name in ("build/library", "cmake", "include", "src"):
        shutil.rmtree(folder / name)
    assert len(run(folder, example).stdout.splitlines()[-1].split()) == 32
    return folder


def check_outputs(clone, flag):
    for name, (n_input_dims, config) in SAMPLES.items():
        encoding = tinyenc.create(n_input_dims, config, alignment=16)
        params = vectors.params(encoding.n_params)
        tinyenc.export.slang(clone / name, encoding, params)
        x = np.random.default_rng(0).random((100, n_input_dims), np.float32)
        text = "\n".join(" ".join(map(str, point)) for point in x)
        printed = run(clone, f"build/example/evaluate {name}/encoding.json {flag}", text)
        assert ("Running on" in printed.stderr) == bool(flag)
        expected = encoding.forward(x, params)
        found = np.array(printed.stdout.split(), np.float32).reshape(expected.shape)
        vectors.assert_close(found, expected, 1e-5 if flag else 0, name)


def check_refusals(clone):
    evaluate = "build/example/evaluate build/export/encoding.json"
    for text in ("1 2 3", "1 2 x", "1,2"):
        assert "expected 2 numbers" in run(clone, evaluate, text, status=1).stderr
    cut = run(clone, f"echo > build/export/encoding.bin; {evaluate}", status=1)
    assert "bytes, got 1" in cut.stderr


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
    for language, name in [("cmake", "CMakeLists.txt"), ("cpp", "train.cpp")]:
        (clone / "train" / name).write_text(blocks("cpp.md", language)[0])
    run(clone, 'cmake -S train -B train -DCMAKE_PREFIX_PATH="$PWD/build/prefix"')
    run(clone, "cmake --build train")
    found = np.loadtxt(io.StringIO(run(clone, "train/train").stdout))

    encoding = tinyenc.create(2, {"otype": "HashGrid", "n_levels": 4})
    x, params = np.float32([[0.1, 0.2], [0.5, 0.4], [0.9, 0.6]]), encoding.init_params()
    before = encoding.forward(x, params)
    after = encoding.forward(x, params - encoding.backward(x, params, before).dparams)
    np.testing.assert_allclose(found, [np.sum(y**2) / 2 for y in (before, after)], rtol=1e-4)


def check_the_trainer_in_the_docs(clone):
    source = blocks("training.md", "cpp")[0]
    (clone / "train/train.cpp").write_text(source)
    run(clone, "cmake --build train")
    found = np.loadtxt(io.StringIO(run(clone, "train/train").stdout))

    trainer = tinyenc.Trainer(1, 1, json.loads(source.split('R"(')[1].split(')"')[0]))
    expected = [trainer.step([[0.1], [0.5], [0.9]], [[1.0], [0.0], [1.0]]) for _ in range(10)]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_installed_library(clone):
    """One test, so that parallel workers do not each build the library."""
    check_outputs(clone, "")
    check_refusals(clone)
    check_headers(clone)
    check_the_program_in_the_docs(clone)
    check_the_trainer_in_the_docs(clone)


@pytest.mark.cuda
def test_installed_library_on_a_cuda_stream(clone, monkeypatch):
    from cuda.pathfinder import load_nvidia_dynamic_lib

    # A toolkit may come without NVRTC, so the program gets the one that Python uses.
    nvrtc = Path(load_nvidia_dynamic_lib("nvrtc").abs_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(nvrtc.parent), prepend=os.pathsep)
    check_outputs(clone, "--cuda")


def test_says_how_to_get_nlohmann_json(tmp_path):
    nowhere = "-DCMAKE_FIND_ROOT_PATH=$PWD -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"
    (tmp_path / "source").symlink_to(ROOT)
    failed = run(tmp_path, f"cmake -S source -B build {nowhere}", status=1)
    assert "nlohmann-json3-dev" in failed.stderr
