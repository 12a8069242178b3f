"""Whatever happens to a writer, the previous file stays whole."""

import errno
import random
import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest

import tinyenc
from checkpoint.files import NETWORK, save_small
from systems import IS_WINDOWS, needs_fork, needs_limits
from test_interrupts import handled_soon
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


@needs_fork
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


@contextmanager
def repeating(action):
    done = threading.Event()

    def repeat():
        while not done.is_set():
            action()

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize("is_field", [False, True])
def test_values_that_change_during_a_save_give_a_file_that_loads(path, is_field):
    encoding = tinyenc.create(2, LARGE)
    params = np.zeros(encoding.n_params, np.float32)
    arguments = [{"grid": (encoding, params), "copy": params}] if is_field else [encoding, params]
    with repeating(lambda: np.add(params, 1, out=params)):
        for _ in range(200):
            tinyenc.save(path, *arguments)
            if np.ptp(tinyenc.load(path)[1]) > 0:
                return
    pytest.fail("the values never changed in the middle of a save")


def test_a_trainer_that_steps_during_a_save_gives_one_whole_step(path):
    optimizer = {"otype": "Adam", "learning_rate": 0.01}
    config = {"encoding": LARGE, "network": NETWORK, "loss": {}, "optimizer": optimizer}
    trainer, quiet = (tinyenc.Trainer(2, 1, config) for _ in range(2))
    batch = np.random.default_rng(0).random((64, 2)), np.ones((64, 1))
    trainer.step(*batch)
    with repeating(lambda: trainer.step(*batch)):
        trainer.save(path)
    for _ in range(tinyenc.Trainer.load(path).n_steps):
        quiet.step(*batch)
    quiet.save(expected := path.with_name("expected"))
    assert path.read_bytes() == expected.read_bytes()


@pytest.mark.unsanitized
def test_ctrl_c_stops_a_save_in_the_middle(path):
    save_small(path)
    before, sizes = path.read_bytes(), []

    def press_ctrl_c(*_):
        sizes.extend(each.stat().st_size for each in path.parent.glob(".tinyenc-*"))
        raise KeyboardInterrupt

    zeros = np.zeros(2**31, np.uint8)  # Pages that are only read take no memory.
    with pytest.raises(KeyboardInterrupt), handled_soon(press_ctrl_c):
        tinyenc.save(path, {"zeros": zeros})
    assert len(sizes) == 1 and 0 < sizes[0] < zeros.size
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == before


@pytest.mark.unsanitized
def test_a_signal_handler_cannot_step_a_trainer_that_is_being_saved(path):
    optimizer = {"otype": "Average", "n_samples": 128, "nested": {"otype": "SGD"}}
    config = {"encoding": LARGE, "network": NETWORK, "loss": {}, "optimizer": optimizer}
    trainer = tinyenc.Trainer(2, 1, config)
    save_small(path)
    with (
        pytest.raises(RuntimeError, match="a signal handler can only read or save"),
        handled_soon(lambda *_: trainer.step([[0.1, 0.2]], [[1.0]])),
    ):
        trainer.save(path)


def save_large(path, params):
    tinyenc.save(path, tinyenc.create(2, LARGE), params)


@pytest.mark.parametrize("write", [save_large, _trainer_file.write, _state_dict.write])
@needs_limits
def test_a_writer_that_runs_out_of_space(path, write):
    import resource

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


# Windows limits a whole path to 260 characters by default, and macOS takes only whole characters.
NAMES = ["\u5f20\u4f1f \u043c\u043e\u0434\u0435\u043b\u044c \U0001f600 \xe9"]
if not IS_WINDOWS:
    NAMES += ["x" * 255, "é" * 127, "\U0001f600" * 63, "a b\n"]
if sys.platform == "linux":
    NAMES += ["caf\udce9"]


@pytest.mark.parametrize("name", NAMES, ids=range(len(NAMES)))
def test_any_name_works_for_a_file_and_its_folder(tmp_path, name):
    path = tmp_path / name / name
    with pytest.raises(FileNotFoundError) as caught:
        save_small(path)
    assert caught.value.filename == str(path)
    path.parent.mkdir()
    for _ in range(2):
        encoding, _ = save_small(path)
    assert tinyenc.load(path)[0] == encoding
    assert list(path.parent.iterdir()) == [path]
