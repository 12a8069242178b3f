"""Compiles calls.cu with an exported header, and runs it on the CPU or on a GPU."""

import ctypes
import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

import tinyenc.export
from systems import IS_WINDOWS

HERE = Path(__file__).parent


def run(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def nvcc(source, folder, architecture, *options):
    """The machine code of a file. Any warning is an error."""
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    cubin = folder / "code.cubin"
    flags = "-cubin", f"-arch=sm_{architecture}", "--Werror=all-warnings", f"-I{folder}"
    run("nvcc", *flags, *options, source, "-o", cubin)
    return cubin.read_bytes()


@functools.cache
def _nvrtc_library():
    return ctypes.CDLL(tinyenc.devices()["cuda"]["nvrtc_path"])


def nvrtc(source, folder, architecture, *options):
    """The same, with NVRTC's default options and none of the toolkit's headers."""
    library, program, size = _nvrtc_library(), ctypes.c_void_p(), ctypes.c_size_t()

    def output(kind):
        getattr(library, f"nvrtcGet{kind}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(library, f"nvrtcGet{kind}")(program, text)
        return text.raw

    flags = [each.encode() for each in (f"-arch=sm_{architecture}", f"-I{folder}", *options)]
    library.nvrtcCreateProgram(ctypes.byref(program), source.read_bytes(), None, 0, None, None)
    status = library.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * 99)(*flags))
    log, cubin = output("ProgramLog").rstrip(b"\0").decode(), output("CUBIN")
    library.nvrtcDestroyProgram(ctypes.byref(program))
    assert (status, log) == (0, ""), log
    return cubin


class Header:
    """`compiler` is `nvcc` or `nvrtc` for the GPU, and None for the CPU."""

    def __init__(self, folder, model, params, compiler=None, dtype=torch.float32, options=()):
        _, raw = tinyenc.export.cuda(folder, model, params)
        self.device = "cuda" if compiler else "cpu"
        self.params = torch.from_file(str(raw), size=model.n_params).to(self.device, dtype)
        half = "__half" if compiler else "_Float16"
        options = f"-DPARAM={'float' if dtype == torch.float32 else half}", *options
        if compiler:
            architecture = "{}{}".format(*torch.cuda.get_device_capability())
            self.run = self._on_gpu(compiler(HERE / "calls.cu", folder, architecture, *options))
        else:
            self.run = self._on_cpu(folder, options)

    def __call__(self, kernel, x, dy, wants_dparams=True):
        """`y`, and the gradients for the upstream gradient dy * (1 + y / 4)."""
        x, dy = (each.to(self.device, torch.float32).contiguous() for each in (x, dy))
        found = {"y": torch.full_like(dy, torch.nan), "dx": torch.full_like(x, torch.nan)}
        if wants_dparams:
            found["dparams"] = x.new_zeros(len(self.params))
        addresses = [each.data_ptr() for each in (self.params, x, dy, *found.values())]
        self.run(kernel, (ctypes.c_uint64 * 7)(*[*addresses, 0][:6], len(x)), len(x))
        return {name: values.cpu() for name, values in found.items()}

    @staticmethod
    def _on_cpu(folder, options):
        if IS_WINDOWS:
            pytest.skip("builds a library with a POSIX compiler's command line")
        flags = "-std=c++17", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", f"-I{folder}"
        source, path = HERE / "calls_on_cpu.cpp", folder / "calls.so"
        # Without this flag, GCC gives every library that is loaded the first one's constants.
        run(
            os.environ.get("CXX", "c++"),
            *flags,
            "-fvisibility=hidden",
            *options,
            source,
            "-o",
            path,
        )
        library = ctypes.CDLL(str(path))
        return lambda kernel, arrays, _: getattr(library, kernel)(arrays)

    @staticmethod
    def _on_gpu(cubin):
        driver, module = (
            ctypes.CDLL("nvcuda.dll" if IS_WINDOWS else "libcuda.so.1"),
            ctypes.c_void_p(),
        )
        torch.cuda.synchronize()  # This makes PyTorch's context the current one.
        assert driver.cuModuleLoadData(ctypes.byref(module), cubin) == 0

        def launch(kernel, arrays, n_points):
            function = ctypes.c_void_p()
            assert driver.cuModuleGetFunction(ctypes.byref(function), module, kernel.encode()) == 0
            arguments = (ctypes.c_void_p * 1)(ctypes.addressof(arrays))
            shape = -(-n_points // 64), 1, 1, 8, 8, 1
            assert driver.cuLaunchKernel(function, *shape, 0, None, arguments, None) == 0
            torch.cuda.synchronize()

        return launch
