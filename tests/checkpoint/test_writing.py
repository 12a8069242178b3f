"""Whatever happens to a writer, the previous file stays whole."""

import errno
import random
import resource
import subprocess
import sys

import numpy as np
import pytest

import tinyenc
from checkpoint.files import save_small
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
        most_files = 0
        for _ in range(30):
            print(moments.uniform(0, 0.06), file=run.stdin, flush=True)
            assert run.stdout.readline() == "-9\n"
            assert (tinyenc.load(path)[1] == tinyenc.read_metadata(path)["step"]).all()
            most_files = max(most_files, len(list(path.parent.iterdir())))
    assert most_files > 1, "no writer was killed in the middle of a file"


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


@pytest.mark.parametrize(
    "name", ["x" * 255, "é" * 127, "\U0001f600" * 63, "a b\n", "caf\udce9"], ids=range(5)
)
def test_any_file_name_works(tmp_path, name):
    encoding, _ = save_small(tmp_path / name)
    assert tinyenc.load(tmp_path / name)[0] == encoding
