"""How the build picks a compiler on Windows. CMake is told what it would find there."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from systems import not_on_windows

CMAKE = shutil.which("cmake", path=Path(sys.executable).parent) or shutil.which("cmake")
FOLDER = Path(__file__).parent.parent / "cmake"
STUDIO = {"CMAKE_GENERATOR": "Visual Studio 17 2022"}

pytestmark = pytest.mark.skipif(not CMAKE, reason="needs CMake")


def run(folder, name, settings, environment=None):
    lines = ["cmake_minimum_required(VERSION 3.20)"]
    lines += [f'set({key} "{value}")' for key, value in settings.items()]
    lines += [f'include("{(FOLDER / name).as_posix()}")']
    lines += ['message("${CMAKE_GENERATOR_TOOLSET}${CMAKE_CXX_COMPILER}")']
    (script := folder / "script.cmake").write_text("\n".join(lines), "utf-8")
    done = subprocess.run([CMAKE, "-P", script], env=environment, capture_output=True, text=True)
    return done.returncode, " ".join(done.stderr.split())


@pytest.mark.parametrize("compiler", ["MSVC", "GNU"])
def test_a_compiler_that_cannot_serve_is_refused_with_the_remedy(tmp_path, compiler):
    status, said = run(tmp_path, "compiler.cmake", {"WIN32": 1, "CMAKE_CXX_COMPILER_ID": compiler})
    assert status == 1 and "Building tinyenc on Windows needs clang-cl" in said


@not_on_windows("the stand-in for Visual Studio is a shell script")
@pytest.mark.parametrize(
    ("has_clang", "settings", "variables", "expected"),
    [
        (True, STUDIO, {}, "ClangCL"),
        (False, STUDIO, {}, ""),
        (True, STUDIO | {"CMAKE_GENERATOR_TOOLSET": "v143"}, {}, "v143"),
        (True, {"CMAKE_GENERATOR": "Ninja"}, {"VCINSTALLDIR": "VC"}, "clang-cl"),
        (True, {"CMAKE_GENERATOR": "Ninja"}, {"VCINSTALLDIR": "VC", "CXX": "clang++"}, ""),
        (True, {"CMAKE_GENERATOR": "Ninja"}, {}, ""),
    ],
)
def test_clang_cl_is_the_default(tmp_path, has_clang, settings, variables, expected):
    studio = tmp_path / "Microsoft Visual Studio"
    for name in ("Installer/vswhere.exe", "VC/Tools/Llvm/x64/bin/clang-cl"):
        (program := studio / name).parent.mkdir(parents=True)
        program.write_text(f"#!/bin/sh\necho '{studio if has_clang else ''}'")
        program.chmod(0o755)
    environment = {"PATH": os.environ["PATH"], "ProgramFiles(x86)": tmp_path, **variables}
    settings = settings | {"CMAKE_HOST_WIN32": 1}
    status, said = run(tmp_path, "prefer_clang_cl.cmake", settings, environment)
    assert (status, Path(said).name) == (0, expected)
