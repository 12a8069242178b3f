"""A module keeps the plan of each kind of call, and no later call may differ for it."""

import random

import pytest
import torch

from pytorch import common
from pytorch.common import assert_close, eikonal_step, points


@pytest.mark.parametrize("make", [common.encoding, common.network, common.model])
def test_any_order_of_batches_and_layouts_gives_the_values_of_the_portable_route(make, device):
    module, reference, draw = make(device), make(device), random.Random(0)
    reference.portable = True
    for _ in range(30):
        n_points, gap, shift = draw.choice([0, 1, 2, 3, 70, 300]), *draw.choices([0, 1, 4], k=2)
        memory = torch.zeros(shift + n_points * (3 + gap), device=device)[shift:]
        x = memory.view(n_points, 3 + gap)[:, :3].copy_(points(n_points, 3))
        x = x.T.contiguous().T if draw.random() < 0.3 else x
        with common.native_calls() as calls:
            y, normals, *gradients = eikonal_step(module, x)
        assert calls
        assert_close((y, normals, *gradients), eikonal_step(reference, x), 1e-4)


def test_a_kept_plan_still_refuses_tensors_of_other_sizes(device):
    module, x = common.model(device), points(5, 3).to(device)
    settings = module._model_text, torch.float32, None, 1.0, [True, True]
    dy, params = module(x).detach(), module.params.detach()
    torch.ops.tinyenc.model_backward(x, params, dy, None, *settings)
    for name, wrong in {
        "x": (x[:, :2], params, dy),
        "params": (x, params[:-1], dy),
        "dy": (x, params, dy[:4]),
    }.items():
        with pytest.raises(ValueError, match=f"{name}: expected"):
            torch.ops.tinyenc.model_backward(*wrong, None, *settings)


@pytest.mark.parametrize(
    "pack",
    [
        lambda saved: saved.t().contiguous().t(),
        lambda saved: torch.cat([saved.new_zeros(1), saved.flatten()])[1:].view(saved.shape),
        lambda saved: torch._neg_view(-saved),
    ],
    ids=["transposed", "shifted", "negated"],
)
def test_a_hook_may_give_saved_tensors_back_in_another_layout(pack, device):
    module, x = common.model(device), points(70, 3).to(device)
    expected = eikonal_step(module, x)
    plain = torch.autograd.grad(module(x).sum(), module.params)
    with torch.autograd.graph.saved_tensors_hooks(lambda saved: pack(saved.detach()), lambda s: s):
        assert_close(eikonal_step(module, x), expected, 1e-4)
        assert_close(torch.autograd.grad(module(x).sum(), module.params), plain, 1e-4)


@pytest.mark.parametrize("dtype", [torch.int64, torch.bool, torch.complex64])
@pytest.mark.parametrize("is_portable", [False, True])
def test_parameters_that_are_not_real_numbers_are_refused(dtype, is_portable):
    module, x = common.model("cpu"), points(5, 3)
    module.portable = is_portable
    module(x)
    with pytest.raises(TypeError, match=f"params: expected float16, .*, got {dtype}"):
        torch.func.functional_call(module, {"params": module.params.detach().to(dtype)}, x)


def test_a_gradient_may_be_zeros_that_have_no_memory(device):
    module, x = common.model(device), points(5, 3).to(device).requires_grad_()
    normals = torch.autograd.grad(module(x).sum(), x, create_graph=True)[0]
    for result in module(x), normals, *module.value_and_gradient(x):
        (gradient,) = torch.autograd.grad(result.sgn().sum(), module.params, retain_graph=True)
        assert not gradient.any()
