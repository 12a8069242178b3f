"""The disk cache of compiled kernels."""

import logging
import subprocess
import sys

import pytest

import tinyenc
from tinyenc import _core

pytestmark = pytest.mark.usefixtures("nvrtc")

N_KERNELS = 4


@pytest.fixture
def cache(tmp_path, monkeypatch):
    folder = tmp_path / "\u7f13\u5b58 \xe9"  # No legacy code page of Windows has all these letters.
    monkeypatch.setenv("TINYENC_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def build(caplog):
    """Gives the machine code of some kernels, and how many had to be compiled."""
    caplog.set_level(logging.INFO, "tinyenc")

    def run(architecture=90, scale=1):
        caplog.clear()
        native = tinyenc.create(1, {"otype": "Identity", "scale": scale})._native
        kernels = _core.compile_kernels(native, architecture, *[_core.FLOAT32] * 3, False)
        return kernels, sum(message.startswith("compiled") for message in caplog.messages)

    return run


def test_a_kernel_is_compiled_once_for_each_source_and_architecture(cache, build):
    kernels, n_compiled = build()
    assert n_compiled == len(list(cache.iterdir())) == N_KERNELS
    assert build() == (kernels, 0)
    assert build(architecture=80)[1] == N_KERNELS
    assert build(scale=2)[1] == N_KERNELS


def test_damaged_entries_are_replaced(cache, build):
    kernels, _ = build()
    empty, cut, flipped, swapped = sorted(cache.iterdir())
    swapped.write_bytes(empty.read_bytes())
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-1])
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    assert build() == (kernels, N_KERNELS)
    assert build() == (kernels, 0)


def test_a_cache_that_cannot_be_written_only_costs_time(cache, build, caplog):
    cache.write_text("A file stops even root from making the folder.")
    assert build()[1] == N_KERNELS
    assert "TINYENC_CACHE_DIR names another folder" in caplog.text


def test_eight_processes_fill_one_cache(cache, build):
    program = (
        "import tinyenc; from tinyenc import _core\n"
        "native = tinyenc.create(1, {'otype': 'Identity'})._native\n"
        "_core.compile_kernels(native, 90, *[_core.FLOAT32] * 3, False)"
    )
    processes = [subprocess.Popen([sys.executable, "-c", program]) for _ in range(8)]
    assert [process.wait() for process in processes] == [0] * 8
    assert len(list(cache.iterdir())) == N_KERNELS
    assert build()[1] == 0
