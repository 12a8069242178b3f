"""Each pairing of a driver, a GPU and the installed NVRTCs, with stand-ins for all three."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tinyenc
from tinyenc import _core
from tinyenc._records import Call, Params, Request, View

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are built for Linux")

HERE = Path(__file__).parent
COMMAND = 'pip install "nvidia-cuda-nvrtc-cu12>=12.1"'
WHAT_THE_COMMAND_INSTALLS = "12.9"
NAMES = {"11": "libnvrtc.so.11.2", "12": "libnvrtc.so.12", "13": "libnvrtc.so.13"}


class StandIns:
    def __init__(self, root):
        self.root, self.library, self.n_environments = root, root / "stand_in.so", 0
        compiler = os.environ.get("CXX", "c++")
        build = [compiler, "-shared", "-fPIC", "-Wl,-Bsymbolic", HERE / "stand_in.cpp", "-ldl"]
        subprocess.run([*build, "-o", self.library], check=True)
        self.system = root / "system"
        self.system.mkdir()
        for name in ["libcuda.so.1", "libnvidia-ml.so.1"]:
            shutil.copy(self.library, self.system / name)
        # An empty file makes the loader give up, and so hides an NVRTC that this machine has.
        for name in [*NAMES.values(), "libnvrtc.so"]:
            (self.system / name).touch()

    def put_nvrtc(self, folder, version):
        folder.mkdir(parents=True, exist_ok=True)
        file = folder / NAMES[version[:2]]
        shutil.copy(self.library, file)
        (folder / f"libnvrtc-builtins.so.{version}").symlink_to(self.library)
        Path(f"{file}.version").write_text(version)
        return file

    def environment(self, *versions):
        """A folder of packages, laid out as NVIDIA's wheels are. Later ones replace earlier."""
        self.n_environments += 1
        packages = self.root / f"environment-{self.n_environments}"
        for version in versions:
            folder = "cu13" if version.startswith("13") else "cuda_nvrtc"
            self.put_nvrtc(packages / "nvidia" / folder / "lib", version)
        return packages

    def run(self, *machines):
        calls = self.root / "calls"
        calls.write_text("")
        hidden = ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "TINYENC_NVRTC", "TINYENC_CUDA_ARCH")
        variables = {name: value for name, value in os.environ.items() if name not in hidden}
        variables |= {"LD_LIBRARY_PATH": self.system, "CALLS": calls}
        variables |= {"TINYENC_CACHE_DIR": self.root / "cache"}
        result = subprocess.run(
            [sys.executable, HERE / "stand_in_program.py"],
            input=json.dumps(machines, default=str),
            env=variables,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    return StandIns(tmp_path_factory.mktemp("stand-ins"))


def machine(driver, gpus, environment, **variables):
    major, minor = map(int, driver.split("."))
    version = str(1000 * major + 10 * minor)
    return {"DRIVER": version, "GPUS": gpus, "ENVIRONMENT": environment, **variables}


def code_loaded(outcome, gpu=0):
    """Who compiled the kernel that reached the driver, which must be what the listing promised."""
    listed, launch = outcome["gpus"][gpu], outcome["launches"][gpu]
    assert launch["error"] == listed["problem"]
    loads = [call.removeprefix("load ") for call in launch["calls"] if call.startswith("load")]
    promised = f"{listed['nvrtc_version']} {listed['target']}"
    assert [load.removesuffix("a") for load in loads] == ([] if listed["problem"] else [promised])
    return promised.strip()


def works(driver, gpu, nvrtc):
    """What NVIDIA's releases can do, written apart from the rule under test."""
    if nvrtc == "13.0":
        return driver.startswith("13") and gpu != 70
    return nvrtc != "11.8" and (nvrtc != "12.0" or gpu < 90)


def test_every_pairing_works_or_gives_a_command_that_repairs_it(stand_ins):
    installed = [
        [version for version in choice if version]
        for choice in itertools.product(
            [None, "11.8"], [None, "12.0", "12.1", "12.9"], [None, "13.0"]
        )
    ]
    environments = [stand_ins.environment(*versions) for versions in installed]
    pairs = [(d, g) for d in ["12.0", "12.4", "12.8", "13.0"] for g in [70, 75, 86, 90, 120]]
    pairs = [(driver, gpu) for driver, gpu in pairs if gpu < 120 or driver >= "12.8"]
    cases = list(itertools.product(pairs, zip(installed, environments, strict=True)))
    outcomes = stand_ins.run(*(machine(d, str(g), place) for (d, g), (_, place) in cases))

    to_repair = []
    for ((driver, gpu), (versions, _)), outcome in zip(cases, outcomes, strict=True):
        suitable = [version for version in versions if works(driver, gpu, version)]
        chosen = code_loaded(outcome).partition(" ")[0]
        assert chosen in (suitable or [""]), (driver, gpu, versions)
        if not suitable:
            assert COMMAND in outcome["problem"]
            assert all(f"NVRTC {version} " in outcome["problem"] for version in versions)
            kept = [version for version in versions if not version.startswith("12")]
            repaired = stand_ins.environment(*kept, WHAT_THE_COMMAND_INSTALLS)
            to_repair.append(machine(driver, str(gpu), repaired))

    assert len(to_repair) > 50
    for outcome in stand_ins.run(*to_repair):
        assert code_loaded(outcome).startswith(f"{WHAT_THE_COMMAND_INSTALLS} sm_")


def test_machine_code_comes_before_ptx_and_then_the_newest_that_suits(stand_ins):
    both, old = stand_ins.environment("12.1", "13.0"), stand_ins.environment("12.1")
    toolkit = stand_ins.root / "toolkit"
    stand_ins.put_nvrtc(toolkit / "lib64", "12.9")
    cases = {
        "13.0 sm_90": machine("13.0", "90", both),
        "12.1 sm_90": machine("12.4", "90", both),
        "12.1 sm_70": machine("13.0", "70", both),
        "12.1 compute_90": machine("12.8", "120", both),
        "12.9 sm_120": machine("12.8", "120", old, CUDA_HOME=toolkit),
        "12.1 sm_86": machine("12.8", "86", old, CUDA_HOME=toolkit),
    }
    assert list(map(code_loaded, stand_ins.run(*cases.values()))) == list(cases)


def test_ptx_is_never_newer_than_the_driver(stand_ins):
    (outcome,) = stand_ins.run(machine("12.4", "87", stand_ins.environment("12.9")))
    assert "NVRTC 12.9 needs a driver for CUDA 12.9 on this GPU" in outcome["problem"]


def test_the_variable_names_a_file_or_a_folder_and_hides_the_rest(stand_ins):
    newest = stand_ins.environment("13.0")
    file = stand_ins.put_nvrtc(stand_ins.root / "chösen", "12.1")
    by_file, by_folder, misspelt = stand_ins.run(
        *(
            machine("13.0", "90", newest, TINYENC_NVRTC=value)
            for value in [file, file.parent, file.parent / "nothing"]
        )
    )
    assert code_loaded(by_file) == code_loaded(by_folder) == "12.1 sm_90"
    assert by_folder["nvrtc_path"] == str(file)
    assert "nothing cannot be loaded" in misspelt["problem"]
    assert "unset TINYENC_NVRTC" in misspelt["problem"]


@pytest.mark.parametrize("name", ["libnvrtc.so.12", "libnvrtc-builtins.so.12.7"])
def test_a_damaged_copy_is_passed_over_or_installed_again(stand_ins, name):
    alone, beside = stand_ins.environment("12.7"), stand_ins.environment("13.0", "12.7")
    for file in (
        alone / "nvidia/cuda_nvrtc/lib" / name,
        beside / "nvidia/cu13/lib/libnvrtc.so.13",
    ):
        file.unlink()
        file.write_text("cut short")
    refused, served = stand_ins.run(machine("13.0", "90", alone), machine("13.0", "90", beside))
    assert "libnvrtc.so.12 cannot be loaded" in refused["problem"]
    assert "pip install --force-reinstall" in refused["problem"]
    assert code_loaded(served) == "12.7 sm_90"


def test_an_old_driver_or_gpu_names_its_remedy(stand_ins):
    packages = stand_ins.environment("12.1")
    driver, gpu, none = stand_ins.run(
        machine("11.8", "80", packages),
        machine("12.4", "61", packages),
        machine("12.4", "", packages),
    )
    assert code_loaded(driver) == code_loaded(gpu) == ""
    assert "CUDA 11.8 at most: install driver 525" in driver["problem"]
    assert "sm_61, and tinyenc needs sm_70 or later: choose another GPU" in gpu["problem"]
    assert none["problem"] == "the NVIDIA driver finds no GPU"


def test_each_gpu_gets_its_own_nvrtc_and_an_unusable_one_blocks_no_other(stand_ins):
    (outcome,) = stand_ins.run(machine("13.0", "61 0 70 90", stand_ins.environment("12.1", "13.0")))
    assert [code_loaded(outcome, gpu) for gpu in range(4)] == ["", "", "12.1 sm_70", "13.0 sm_90"]
    assert "the GPU is lost" in outcome["gpus"][1]["problem"]
    assert (outcome["problem"], outcome["nvrtc_version"]) == ("", "12.1")
    assert outcome["launches"][3]["calls"] == ["retain 3", "load 13.0 sm_90a"]


def test_listing_leaves_no_context(stand_ins):
    packages = stand_ins.environment("12.1")
    usual, without_nvml = stand_ins.run(
        machine("12.4", "80 90", packages), machine("12.4", "80 90", packages, NO_NVML="1")
    )
    assert usual["calls"] == []
    assert [gpu["free_memory"] for gpu in usual["gpus"]] == [7_000_000, 7_000_001]
    assert without_nvml["calls"] == ["retain 0", "release 0", "retain 1", "release 1"]
    assert [gpu["free_memory"] for gpu in without_nvml["gpus"]] == [5_000_000] * 2


def test_the_workspace_size_covers_a_tape_and_strided_inputs(stand_ins):
    """Either may change a network's kernels. JAX asks for the size before it has the arrays."""
    variables = os.environ | {"LD_LIBRARY_PATH": stand_ins.system, "CALLS": os.devnull}
    variables |= {"DRIVER": "13000", "GPUS": "90 80", "TINYENC_CUDA_ARCH": ""}
    output = subprocess.check_output([sys.executable, HERE / "workspace_program.py"], env=variables)
    for sizes in json.loads(output):
        assert 0 < sizes["taken"] <= sizes["promised"]


@pytest.mark.cuda
def test_listing_leaves_no_context_on_a_real_gpu():
    program = """
import ctypes, tinyenc
assert tinyenc.devices()["cuda"]["gpus"][0]["free_memory"] > 0
flags, is_active = ctypes.c_uint(), ctypes.c_int(1)
state = ctypes.CDLL("libcuda.so.1").cuDevicePrimaryCtxGetState
assert state(0, ctypes.byref(flags), ctypes.byref(is_active)) == 0 and not is_active.value
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_call_with_no_driver_says_to_install_one():
    if _core.cuda_info()["driver_version"]:
        pytest.skip("needs a machine with no driver")
    x = np.zeros((1, 1), np.float32)
    view = View(x.ctypes.data, _core.FLOAT32, 1, 1, 1, 1)
    request = Request(_core.FORWARD, view, Params(0, _core.FLOAT32, 0), y=view)
    native = tinyenc.create(1, {"otype": "Identity"})._native
    with pytest.raises(RuntimeError, match=r"no NVIDIA driver was found.*install one"):
        _core.run(native, request, Call(device=0), None)
