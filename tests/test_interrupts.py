"""Ctrl-C, other signals and the interpreter's exit, in the middle of a call on the CPU."""

import contextlib
import multiprocessing
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import torch

import samples
import tinyenc
import tinyenc.torch as tcnn
from systems import IS_WINDOWS, needs_fork

GRID = samples.grid(n_levels=16, per_level_scale=1.3)
WAVES = {"otype": "Frequency", "n_frequencies": 16}
MODEL = {
    "encoding": GRID,
    "network": {"n_neurons": 256, "n_hidden_layers": 8},
    "loss": {"otype": "L2"},
    "optimizer": {"otype": "Adam"},
}


@contextlib.contextmanager
def handled_soon(handler):
    """Runs the handler of a signal once this process has worked for 50 ms more."""
    number = signal.SIGBREAK if IS_WINDOWS else signal.SIGVTALRM
    before = signal.signal(number, handler)
    try:
        with (raised_by_a_thread if IS_WINDOWS else raised_by_a_timer)(0.05):
            yield
    finally:
        signal.signal(number, before)


@contextlib.contextmanager
def raised_by_a_timer(seconds):
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


@contextlib.contextmanager
def raised_by_a_thread(seconds):
    """Windows has no such timer, and raises the console's signals in a thread of their own too."""
    due, is_over = time.process_time() + seconds, threading.Event()

    def wait_and_raise():
        while not is_over.wait(0.005):
            if time.process_time() >= due:
                return signal.raise_signal(signal.SIGBREAK)

    (thread := threading.Thread(target=wait_and_raise)).start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


def interrupt(call):
    with pytest.raises(KeyboardInterrupt), handled_soon(signal.default_int_handler):
        call()


def endless(width, n_points=2**36):
    """More points than any machine gets through, in no memory."""
    return np.broadcast_to(np.full(width, 0.3, np.float32), (n_points, width))


@pytest.mark.parametrize("n_threads", [1, 3])
def test_a_scatter_stops(n_threads):
    encoding = tinyenc.create(3, GRID)
    x, params, dy = endless(3), encoding.init_params(), endless(encoding.n_output_dims)
    interrupt(lambda: encoding.backward(x, params, dy, wrt="params", n_threads=n_threads))


def test_a_network_stops():
    model = tinyenc.create_model(3, 1, MODEL | {"encoding": WAVES})
    x, params = endless(3), model.init_params()
    interrupt(lambda: model.backward(x, params, endless(1), wrt="params", n_threads=3))


@pytest.mark.parametrize("make", [samples.grid, samples.permuto])
def test_a_forward_pass_stops_before_its_end_and_the_next_one_is_right(make):
    encoding = tinyenc.create(7, make(n_levels=32, n_features_per_level=1, per_level_scale=1.1))
    x, params = endless(7, 2**20).astype(np.float64), encoding.init_params()
    expected = encoding.forward(x[:5000], params)
    out = np.zeros((len(x), encoding.n_output_dims))
    interrupt(lambda: encoding.forward(x, params, out=out, n_threads=2))
    assert not out.all()
    assert np.array_equal(encoding.forward(x[:5000], params), expected)


def test_a_search_and_a_convolution_stop():
    points = torch.rand(2**20, 3)
    transpose = tcnn.ContinuousConvTranspose(1, 1, {"extent": 9}, device="cpu")
    interrupt(lambda: transpose.find_neighbors(points))
    index, splits = torch.zeros(2**22, dtype=torch.int32), torch.arange(65) * 2**16
    module = tcnn.ContinuousConv(2**16, 1, {"extent": 1, "kernel_size": 1}, device="cpu")
    edges = {"neighbors_index": index, "neighbors_row_splits": splits}
    interrupt(lambda: module(torch.ones(1, 2**16), points[:1], points[:64], **edges))


def batch(n_points):
    x = np.random.default_rng(0).random((n_points, 3), np.float32)
    return x, x[:, :1].copy()


def test_an_interrupted_step_leaves_no_trace():
    trainer, untouched = (tinyenc.Trainer(3, 1, MODEL, n_threads=2) for _ in range(2))
    for each in (trainer, untouched):
        each.step(*batch(100))
    large = batch(2**18)
    interrupt(lambda: trainer.step(*large))
    assert trainer.n_steps == 1
    assert trainer.step(*batch(200)) == untouched.step(*batch(200))
    assert np.array_equal(trainer.params, untouched.params)


def test_a_handler_that_returns_may_save_a_trainer_but_not_step_it(tmp_path):
    trainer, untouched = (tinyenc.Trainer(3, 1, MODEL, n_threads=1) for _ in range(2))
    initial, large, seen = trainer.params, batch(2**15), []
    trainer.save(tmp_path / "a")

    def handler(*_):
        trainer.save(tmp_path / "a")
        with pytest.raises(RuntimeError, match="a signal handler can only read or save"):
            trainer.step(*batch(10))
        seen.append(trainer.n_steps)

    with handled_soon(handler):
        loss = trainer.step(*large)
    assert seen == [0] and np.array_equal(tinyenc.Trainer.load(tmp_path / "a").params, initial)
    assert loss == untouched.step(*large)
    assert np.array_equal(trainer.params, untouched.params)


def test_an_optimizer_steps_all_its_tensors_or_none():
    module = torch.nn.ParameterList(torch.zeros(2**18) for _ in range(16))
    for params in module:
        params.grad = torch.ones_like(params)
    optimizer = tcnn.Optimizer(module, {"otype": "Adam"})

    def train():
        while True:
            optimizer.step()

    for _ in range(5):
        interrupt(train)
        torch.set_grad_enabled(True)  # PyTorch's own `no_grad` can be interrupted on its way out.
        assert (
            len({(float(each.detach().min()), float(each.detach().max())) for each in module}) == 1
        )


@pytest.mark.unsanitized(reason="its allocator's locks do not survive a fork beside threads")
@pytest.mark.filterwarnings("ignore:.* is multi-threaded")
@needs_fork
def test_a_child_gets_a_whole_step_of_a_trainer_that_another_thread_is_stepping():
    config, data = MODEL | {"network": {"n_neurons": 16, "n_hidden_layers": 1}}, batch(2000)
    trainer, is_over = tinyenc.Trainer(3, 1, config), threading.Event()

    def train():
        while not is_over.is_set():
            trainer.step(*data)

    def compare():
        alone = tinyenc.Trainer(3, 1, config)
        for _ in range(trainer.n_steps):
            alone.step(*data)
        assert np.array_equal(trainer.params, alone.params)

    trainer.step(*data)
    (thread := threading.Thread(target=train)).start()
    children = [multiprocessing.get_context("fork").Process(target=compare) for _ in range(3)]
    for child in children:
        child.start()
    is_over.set()
    thread.join()
    for child in children:
        child.join(60)
        child.kill()
    assert [child.exitcode for child in children] == [0] * 3


DAEMONS = """
import sys, threading, time, numpy as np, tinyenc
config = {"encoding": {"otype": "Grid", "n_levels": 4, "log2_hashmap_size": 8}, "network": {},
          "loss": {}, "optimizer": {}}
trainer, x = tinyenc.Trainer(3, 3, config), np.ones((64, 3), np.float32)
model, params = trainer.model, trainer.params
calls = [
    tinyenc.devices,
    model.init_params,
    lambda: model.backward(x, params, x),
    lambda: trainer.step(x, x),
    lambda: tinyenc.Trainer(3, 3, config),
    lambda: tinyenc.save(sys.argv[1], model, params),
]
def repeat(call):
    while True:
        call()
for call in calls:
    call()
    threading.Thread(target=repeat, args=[call], daemon=True).start()
time.sleep(0.1)
"""


@pytest.mark.parametrize("attempt", range(3))
def test_daemon_threads_inside_calls_let_the_process_end(attempt, tmp_path):
    command = [sys.executable, "-c", DAEMONS, tmp_path / "a"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
