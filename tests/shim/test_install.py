"""Installing changes nothing that a user has, but for a tiny-cuda-nn that the shim replaces."""

import importlib.metadata
import os
import runpy
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement

pytestmark = pytest.mark.unsanitized

SHIM = Path(__file__).parents[2] / "shim"
# Releases that must be left alone. They cover what nerfstudio has beside PyTorch 2.1.2.
INSTALLED = {
    "msgpack": ["1.0.4"],
    "numpy": ["1.23.0", "1.26.4"],
    "pydantic": ["2.7.0"],
    "pyyaml": ["6.0"],
    "tomli": ["2.0.1"],
    "torch": ["1.13.1", "2.1.0a0+git7bcf7da", "2.1.2+cu118", "2.14.1"],
    "tqdm": ["4.64.0"],
}


def run(*command, path=()):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_no_requirement_makes_pip_replace_a_package():
    requirements = map(Requirement, importlib.metadata.requires("tinyenc"))
    needed = [
        each for each in requirements if not each.marker or each.marker.evaluate({"extra": "torch"})
    ]
    assert {"numpy", "torch"} <= {each.name for each in needed} <= INSTALLED.keys()
    for each in needed:
        for version in INSTALLED[each.name]:
            assert each.specifier.contains(version, prereleases=True), f"{each} replaces {version}"


def test_tinyenc_does_not_bring_the_shim():
    installed = importlib.metadata.distribution("tinyenc")
    assert not [
        each for each in (*installed.files, *installed.requires) if "tinycudann" in str(each)
    ]


@pytest.mark.parametrize("version", ["1.13.1+cu117", "2.0.1"])
def test_an_old_pytorch_gets_one_sentence(version, tmp_path):
    """This PyTorch has nothing else, so the check must come before any use of it."""
    (tmp_path / "torch.py").write_text(f"__version__ = {version!r}")
    sentence = f"tinyenc.torch needs PyTorch 2.1 or later, but {version} is installed"
    errors = run(sys.executable, "-c", "import tinyenc.torch", path=[tmp_path]).stderr
    assert errors.endswith(f"ImportError: {sentence}\n") and errors.count("Traceback") == 1

    swallowing = "try: import tinycudann\nexcept ImportError: pass"
    result = run(sys.executable, "-c", swallowing, path=[tmp_path, SHIM])
    assert result.returncode == 0 and sentence in result.stderr


@pytest.mark.parametrize("version", ["2.1.0a0+git7bcf7da", "2.10.0", "3.0.0.dev20270101"])
def test_a_later_pytorch_passes_the_check(version, monkeypatch):
    importlib.import_module("tinyenc.torch")
    monkeypatch.setattr("torch.__version__", version)
    monkeypatch.delitem(sys.modules, "tinyenc.torch._check_version")
    assert runpy.run_module("tinyenc.torch._check_version")["torch"].__version__ == version


def test_the_shim_replaces_tiny_cuda_nn_and_fetches_nothing(tmp_path):
    def pip(*arguments):
        result = run(sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    venv.create(tmp_path / "venv", symlinks=os.name != "nt")
    python = next(tmp_path.glob("venv/*/python.exe" if os.name == "nt" else "venv/bin/python"))
    packages = next(tmp_path.glob("venv/**/site-packages"))
    metadata = "Metadata-Version: 2.1\nName: tinycudann\nVersion: 1.7"
    real = {
        "tinycudann/modules.py": "",
        "tinycudann_bindings/_86_C.so": "",
        "tinycudann-1.7.dist-info/METADATA": metadata,
        "tinycudann-1.7.dist-info/RECORD": "",
    }
    real["tinycudann-1.7.dist-info/RECORD"] = "".join(f"{name},,\n" for name in real)
    for name, text in real.items():
        (packages / name).parent.mkdir(exist_ok=True)
        (packages / name).write_text(text)

    # With no index, these fail if the shim asks for tinyenc or for anything else.
    pip("wheel", "--no-index", "--no-build-isolation", "--wheel-dir", tmp_path, SHIM)
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.name.endswith("-py3-none-any.whl")
    pip("--python", python, "install", "--no-index", wheel)
    (installed,) = importlib.metadata.distributions(path=[str(packages)])
    assert Requirement("tinycudann==2.0").specifier.contains(installed.version)
    assert not installed.requires and not (packages / "tinycudann_bindings/_86_C.so").exists()
    assert (packages / "tinycudann_bindings/_C.py").exists()
    assert "run `pip install .` in a clone" in run(python, "-c", "import tinycudann").stderr

    pip("--python", python, "uninstall", "--yes", "tinycudann")
    assert not list(packages.iterdir())
