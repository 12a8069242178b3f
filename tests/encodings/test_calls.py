"""The contract of a native call: its checks, its workspace and its stream."""

import os
import subprocess
import sys

import pytest
import torch

from backends import Backend, view_of
from cases import Case, assert_all_close
from samples import SAMPLES
from tinyenc import _core
from tinyenc._records import Call, Direction, Params, Request


@pytest.mark.parametrize(
    ("name", "wrong", "message"),
    [
        ("x", torch.zeros(67, 2), r"expected .*\b3\b.*got .*\b2\b"),
        ("x", torch.zeros(67, 3).half(), r"expected .*float32.*got .*float16"),
        ("params", torch.zeros(5), r"expected .*\b2864\b.*got .*\b5\b"),
        ("dy", torch.zeros(66, 8), r"expected .*\b67\b.*got .*\b66\b"),
        ("dy", torch.zeros(67, 9), r"expected .*\b8\b.*got .*\b9\b"),
        ("dx", torch.zeros(67, 3).double(), r"expected .*float32.*got .*float64"),
    ],
)
def test_a_wrong_array_is_refused_before_anything_is_written(device, name, wrong, message):
    case = Case(*SAMPLES["grid"])
    arrays = case.inputs() | {"dx": torch.zeros(67, 3), "dparams": torch.ones(case.enc.n_params)}
    arrays = {key: values.to(device) for key, values in (arrays | {name: wrong}).items()}
    with pytest.raises(ValueError, match=message):
        Backend(device).run(case.enc, {key: view_of(array) for key, array in arrays.items()})
    assert not arrays["dx"].any() and arrays["dparams"].all()


def test_only_reductions_need_a_workspace(case):
    arrays = case.inputs()
    x, table, dy, v = (view_of(arrays[name]) for name in ("x", "params", "dy", "v"))
    dx, ddy = torch.empty_like(arrays["x"]), torch.empty_like(arrays["dy"])
    at = x, Params(table.address, table.dtype, table.n_features), Direction(v), dy
    request = Request(_core.DOUBLE_BACKWARD, *at, y=view_of(ddy), dx=view_of(dx))
    sizes = []
    _core.run(case.enc._native, request, Call(), lambda n: sizes.append(n) or torch.empty(n))
    assert bool(sizes) == (case.enc.hyperparams().get("reduction") in ("Sum", "Product"))


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["concatenation", "lod-soft", "overlap"])
def test_a_graph_captures_every_call(name):
    """Capture fails on an allocation or a wait, and misses work on any other stream."""
    case, cuda = Case(*SAMPLES[name]), Backend("cuda")
    inputs = case.inputs()
    expected = case.expected(inputs)
    results = {key: values.float().cuda().contiguous() for key, values in expected.items()}
    arrays = results | {key: values.cuda() for key, values in inputs.items()}
    views = {key: view_of(array) for key, array in arrays.items()}
    cuda.run(case.enc, views)  # Loads the kernels.

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        cuda.run(case.enc, views)
    for result in results.values():
        result.fill_(torch.nan)
    graph.replay()
    assert_all_close({key: result.cpu() for key, result in results.items()}, expected)


@pytest.mark.cuda
def test_changing_max_level_compiles_nothing(tmp_path):
    program = """
import os
from pathlib import Path
from backends import Backend
from cases import Case
from samples import SAMPLES

cache, case = Path(os.environ["TINYENC_CACHE_DIR"]), Case(*SAMPLES["grid"])
case.check(Backend("cuda"), max_level=0.3)
kernels = set(cache.rglob("*"))
assert kernels
for max_level in (0.0, 0.1, 0.6, 0.9, 2.0, None):
    case.check(Backend("cuda"), max_level=max_level)
assert set(cache.rglob("*")) == kernels
"""
    own = {"TINYENC_CACHE_DIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", program], check=True, timeout=300, env=os.environ | own)
