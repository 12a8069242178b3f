"""What happens when memory runs out, or when a file asks for too much of it."""

import json
import os
import subprocess
import sys
import zlib

import numpy as np
import pytest
import torch

import samples
import tinyenc
import tinyenc.torch as tcnn
from checkpoint.files import redescribe, save_small
from pytorch.common import assert_close, encoding, points, step
from systems import needs_limits

MORE_POINTS_THAN_ADDRESSES = 2**56


def test_numpy_goes_on_after_running_out_of_memory():
    enc, x = tinyenc.create(3, samples.grid()), np.float32([[0.1, 0.2, 0.3]])
    params = enc.init_params()
    before = enc.forward(x, params)
    with pytest.raises(MemoryError):
        enc.forward(np.broadcast_to(x, (MORE_POINTS_THAN_ADDRESSES, 3)), params)
    assert np.array_equal(enc.forward(x, params), before)


def test_a_module_goes_on_after_running_out_of_memory(device):
    module, x = encoding(device), points(33, 3, device=device)
    before = step(module, x)
    with pytest.raises(RuntimeError, match=r"out of memory|allocate memory|not enough memory"):
        module(x[:1].expand(2**50, 3))
    assert_close(step(module, x), before)


@pytest.mark.cuda
def test_a_backward_pass_goes_on_after_a_gpu_runs_out_of_memory():
    torch.cuda.empty_cache()  # A table cut from a larger block would leave room for its gradient.
    module = tcnn.Encoding(3, samples.grid(log2_hashmap_size=24, base_resolution=256))
    y = module(points(33, 3, device="cuda"))
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + module.params.nbytes // 2
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(torch.OutOfMemoryError):
            y.sum().backward(retain_graph=True)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert module.params.grad is None
    y.sum().backward()
    assert module.params.grad.sum().item() == pytest.approx(y.numel(), rel=1e-4)


def run_capped(*arguments):
    """The command, with 1 GiB of addresses and a minute of a processor's time."""
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    return subprocess.run(
        [sys.executable, "-m", "tinyenc", *arguments],
        preexec_fn=cap,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Each of its threads takes addresses.
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def write_deep_config(path):
    path.write_text('{"nested": [' * 10**6)


def write_huge_config(path):
    with path.open("w") as file:
        file.write('{"otype": ')
        file.truncate(2**31)


def write_huge_tensor(path):
    entry = {"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]}
    header = json.dumps({"params": entry}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header)


def write_huge_table(path):
    save_small(path)
    grid = {"n_levels": 1, "log2_hashmap_size": 30, "base_resolution": 2**16}
    levels = [{"scale": 2.0**16 - 1, "rows": 2**30}]
    redescribe(path, lambda old: old.update(encoding=old["encoding"] | grid, levels=levels))


def write_endless_snapshot(path):
    deflater = zlib.compressobj()
    blocks = [deflater.compress(bytes(1 << 20)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in "ab"]
    path.write_bytes(blocks[0] + blocks[1] * 4000)


@pytest.mark.unsanitized(reason="the cap leaves too few addresses")
@pytest.mark.parametrize(
    ("write", "message"),
    [
        (write_deep_config, "nested more than 64 deep"),
        (write_huge_config, "more than 16777216 bytes"),
        (write_huge_tensor, "cut short"),
        (write_huge_table, "expected params of 2,147,483,648"),
        (write_endless_snapshot, "inflates past"),
    ],
)
@needs_limits
def test_a_file_past_a_limit_is_refused_in_little_memory(write, message, tmp_path):
    write(tmp_path / "file")
    done = run_capped("validate", tmp_path / "file")
    assert (done.returncode, message in done.stdout) == (1, True), done.stdout


@pytest.mark.unsanitized(reason="the cap leaves too few addresses")
@needs_limits
def test_a_command_that_runs_out_of_memory_says_so_and_writes_nothing(tmp_path):
    config = tmp_path / "config.json"
    config.write_text(json.dumps(samples.grid(log2_hashmap_size=26, base_resolution=512)))
    done = run_capped("export", config, "--slang", tmp_path / "out")
    assert done.returncode == 1
    assert done.stdout.splitlines()[-1].startswith("tinyenc: error: Unable to allocate 2.00 GiB")
    assert list(tmp_path.iterdir()) == [config]
