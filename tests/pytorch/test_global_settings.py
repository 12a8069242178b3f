"""No setting of PyTorch changes a module's results, and no module changes a setting."""

import contextlib

import pytest
import torch
from torch.autograd import grad

import tinyenc.torch as tcnn
from pytorch import common
from pytorch.common import assert_close, points
from tinyenc import _core
from tinyenc.torch import _tensors


def trained(module, x):
    y = module(x)
    return y, *grad(y.float().sum(), list(module.parameters()))


def compiled(module, x):
    torch.compiler.reset()
    return trained(torch.compile(module, backend="aot_eager", fullgraph=True), x)


def normals(module, x):
    results = module.value_and_gradient(x)
    return *results, *grad(results[1].square().mean(), module.params)


def transformed(module, x):
    return torch.func.vmap(torch.func.jacfwd(module))(x)


def third_order(module, x):
    x = x.detach().requires_grad_()
    result = module(x)
    for _ in range(3):
        (result,) = grad(result.float().square().mean(), x, create_graph=True)
    return result, *grad(result.sum(), module.params)


USES = {
    "training": (common.model, trained),
    "eikonal": (common.model, common.eikonal_step),
    "value and gradient": (common.model, normals),
    "compiled": (common.model, compiled),
    "transformed": (common.model, transformed),
    "third order": (common.model, third_order),
}


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("cast", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("use", USES)
def test_autocast_changes_nothing_in_any_pass(use, cast, dtype, device):
    if (device, cast) == ("cpu", torch.float16) and torch.__version__ < "2.2":
        pytest.skip("needs PyTorch 2.2")
    make, run = USES[use]
    module, x = make(device, dtype), points(64, 3, device=device)
    expected = run(module, x)
    with torch.autocast(device, cast):
        assert_close(run(module, x), expected)


def test_autocast_changes_nothing_in_a_convolution(device):
    config = {"extent": 1, "use_dense_layer_for_center": True, "window_function": "Poly6"}
    module, x = tcnn.ContinuousConv(3, 2, config, device=device), points(20, 3, device=device)

    def run():
        y = module(x, x)
        return y, *grad(y.square().sum(), list(module.parameters()))

    expected = run()
    with torch.autocast(device):
        assert_close(run(), expected)


@contextlib.contextmanager
def changed(read, write, value):
    before = read()
    write(value)
    try:
        yield
        assert read() == value
    finally:
        write(before)


def product_flag(name, value, since):
    matmul = torch.backends.cuda.matmul
    if torch.__version__ < since:
        pytest.skip(f"needs PyTorch {since}")
    return changed(lambda: getattr(matmul, name), lambda to: setattr(matmul, name, to), value)


SETTINGS = {
    "precision": lambda: changed(
        torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "medium"
    ),
    "float16 sums": lambda: product_flag("allow_fp16_accumulation", True, since="2.7"),
    "default type": lambda: changed(torch.get_default_dtype, torch.set_default_dtype, torch.half),
    "default device": lambda: torch.device("meta"),
}


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("use", [name for name in USES if name != "compiled"])
@pytest.mark.parametrize("setting", SETTINGS)
def test_a_setting_changes_nothing_and_stays(setting, use, dtype, device):
    make, run = USES[use]
    x, module, other = points(64, 3, device=device), make(device, dtype), make(device, dtype)
    expected = run(other, x)
    with SETTINGS[setting]():
        found = run(module, x)
    assert_close(found, expected)


@pytest.mark.parametrize(("quota", "expected"), [(None, 48), (4, 4), (64, 48)])
def test_pytorchs_threads_are_used_up_to_a_containers_quota(monkeypatch, quota, expected):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 48)
    monkeypatch.setattr(_core, "cpu_quota", lambda: quota)
    assert _tensors.current_call(torch.zeros(1))[4] == expected
