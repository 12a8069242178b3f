"""Whatever happens to a writer, the previous file stays whole."""

import errno
import os
import random
import resource
import stat
import subprocess
import sys

import numpy as np
import pytest
import safetensors

import tinyenc
from checkpoint.files import save_small
from tinyenc._atomic import replacing
from tinyenc.checkpoint.foreign import _state_dict, _trainer_file

LARGE = {"otype": "Permuto", "n_levels": 2, "log2_hashmap_size": 18}

# Forks a writer for each line of input, so that the imports are paid for once.
KILLER = f"""
import itertools, os, signal, sys, time
import numpy as np, tinyenc

encoding = tinyenc.create(2, {LARGE})
def save(step):
    params = np.full(encoding.n_params, step, np.float32)
    tinyenc.save(sys.argv[1], encoding, params, metadata=dict(step=step))

save(0)
for line in sys.stdin:
    if not (writer := os.fork()):
        for step in range(1, 1000):
            save(step)
        os._exit(0)
    time.sleep(float(line))
    os.kill(writer, signal.SIGKILL)
    print(os.waitstatus_to_exitcode(os.waitpid(writer, 0)[1]), flush=True)
"""


def test_a_writer_killed_at_random_moments(path):
    moments = random.Random(0)
    command = [sys.executable, "-c", KILLER, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        for _ in range(30):
            print(moments.uniform(0, 0.06), file=run.stdin, flush=True)
            assert run.stdout.readline() == "-9\n"
            assert (tinyenc.load(path)[1] == tinyenc.read_metadata(path)["step"]).all()
    assert len(list(path.parent.iterdir())) > 1, "no writer was killed in the middle of a file"


def save_large(path, params):
    tinyenc.save(path, tinyenc.create(2, LARGE), params)


@pytest.mark.parametrize("write", [save_large, _trainer_file.write, _state_dict.write])
def test_a_writer_that_runs_out_of_space(path, write):
    save_small(path)
    before = path.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            write(path, np.zeros(2**20, np.float32))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(path))
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before


@pytest.mark.parametrize("error", [KeyboardInterrupt(), MemoryError(), OSError(errno.ENOSPC, "")])
@pytest.mark.parametrize("step", [(safetensors, "serialize_file"), (os, "fsync")])
def test_a_writer_that_is_stopped(path, monkeypatch, step, error):
    save_small(path)
    before = path.read_bytes()
    function = getattr(*step)

    def run_and_fail(*arguments):
        function(*arguments)
        raise error

    monkeypatch.setattr(*step, run_and_fail)
    with pytest.raises(type(error)):
        save_small(path, np.float16)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before


def test_the_file_is_synced_before_the_rename_and_its_folder_after(path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, path.exists())))
    save_small(path)
    assert synced == [(path.stat().st_ino, False), (path.parent.stat().st_ino, True)]


def test_permissions_and_links_are_treated_as_by_open(path):
    plain, link = path.with_name("plain"), path.with_name("link")
    plain.touch()
    save_small(path)
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    save_small(link, metadata={"through": "link"})
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert tinyenc.read_metadata(path) == {"through": "link"}


@pytest.mark.parametrize(
    "name", ["x" * 255, "é" * 127, "\U0001f600" * 63, "a b\n", "caf\udce9"], ids=range(5)
)
def test_any_file_name_works(tmp_path, name):
    encoding, _ = save_small(tmp_path / name)
    assert tinyenc.load(tmp_path / name)[0] == encoding


def test_a_target_that_is_no_file_is_left_alone_and_named(path):
    os.mkfifo(path)
    for target in [path, path.parent, path.parent / "missing" / "model", f"{path}-folder/"]:
        with pytest.raises(OSError) as caught, replacing(target):
            pytest.fail("nothing should be written")
        assert caught.value.filename == str(target)
    assert path.is_fifo()
