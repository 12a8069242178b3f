"""Runs every kind of loop in a thread with a small stack: `python tests/small_stack.py KIB`."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import tinyenc
from samples import SAMPLES


def run_every_loop():
    for name, (n_inputs, encoding) in SAMPLES.items():
        if name == "empty":  # A network needs some feature.
            continue
        model = tinyenc.create_model(n_inputs, 1, {"encoding": encoding, "network": {}})
        for dtype in (np.float32, np.float64):
            x, dy = np.full((3, n_inputs), 0.3, dtype), np.ones((3, 1), dtype)
            params = model.init_params().astype(dtype)
            assert np.isfinite(model.forward(x, params, n_threads=1)).all()
            assert np.isfinite(model.backward(x, params, dy, n_threads=1).dx).all()
            model.double_backward(x, params, dy, x, n_threads=1)


if __name__ == "__main__":
    threading.stack_size(int(sys.argv[1]) * 1024)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(run_every_loop).result()
