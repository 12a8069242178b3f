"""What only a process of its own shows."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest

from checkpoint.files import save_small
from systems import as_printed, needs_fifos, press_ctrl_c, start_interruptible

TINYENC = [sys.executable, "-m", "tinyenc"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def start(*arguments):
    return start_interruptible([*TINYENC, *arguments], **PIPES)


def test_validate_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", *TINYENC[1:], "validate", "-"]
    done = subprocess.run(command, input='{"otype": "Grid"}', capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "tinyenc._core" in imported) == (0, True)
    assert imported.isdisjoint(["numpy", "pydantic", "torch", "yaml", "matplotlib"])


@pytest.mark.parametrize("command", ["schema", "--help"])
def test_a_closed_pipe_is_quiet(command):
    read_end, write_end = os.pipe()
    os.close(read_end)
    with os.fdopen(write_end) as closed:
        done = subprocess.run([*TINYENC, command], stdout=closed, stderr=subprocess.PIPE)
    assert done.returncode in (0, 141)
    assert done.stderr == b""


@needs_fifos
def test_ctrl_c_gives_no_traceback(tmp_path):
    os.mkfifo(tmp_path / "slow.json")
    process = start("validate", tmp_path / "slow.json")
    with (tmp_path / "slow.json").open("w"):  # This returns once the command has opened it too.
        press_ctrl_c(process)
    assert process.communicate(timeout=60) == (b"", as_printed("tinyenc: interrupted"))
    assert process.returncode == 130


def test_ctrl_c_in_a_long_command_leaves_the_old_output(tmp_path):
    files = model, points, output = [tmp_path / name for name in ("model", "in.npy", "out.npy")]
    save_small(model)
    np.lib.format.open_memmap(points, "w+", np.float32, (2**28, 2))  # It takes no disk.
    output.write_text("old")
    process = start("encode", "--force", *files)
    while process.poll() is None and not any(f.stat().st_size for f in tmp_path.glob(".*")):
        time.sleep(0.01)
    press_ctrl_c(process)
    assert process.communicate(timeout=60) == (b"", as_printed("tinyenc: interrupted"))
    assert (process.returncode, output.read_text()) == (130, "old")
    assert set(tmp_path.iterdir()) == set(files)


def test_redirected_output_keeps_the_letters_of_a_name(tmp_path):
    name = "\u5f20\u4f1f \xe9.json"
    (tmp_path / name).write_text('{"otype": "Identity"}')
    done = subprocess.run([*TINYENC, "validate", name], cwd=tmp_path, capture_output=True)
    assert f"{name}: valid" in done.stdout.decode()


def test_a_terminal_without_unicode():
    done = subprocess.run(
        [*TINYENC, "validate", "-"],
        input='{"otype": "\N{SNOWMAN}"}'.encode(),
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert (done.returncode, done.stderr, b"\\u2603" in done.stdout) == (1, b"", True)
