"""A loss on an output and on its normals takes one pass of the core, in either order of nodes."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.autograd import grad
from torch.utils.checkpoint import checkpoint

from pytorch import common
from pytorch.common import assert_close, native_calls, points, without_tapes


@pytest.fixture(params=["this thread", "another thread"])
def normals_of(request):
    """Each thread numbers its own nodes, and those with higher numbers run first."""

    def normals(y, x, dy=None):
        def take():
            return grad(y, x, torch.ones_like(y) if dy is None else dy, create_graph=True)[0]

        if request.param == "this thread":
            return take()
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(take).result()

    return normals


def both(module, x, normals_of):
    y = module(x)
    return grad(y.sin().sum() + normals_of(y, x).square().sum(), (x, module.params))


def accumulated(module, x, normals_of):
    y = module(inner := 0.9 * x)
    (y.sin().sum() + normals_of(y, inner).square().sum()).backward()
    return x.grad, module.params.grad


def in_separate_passes(module, x, normals_of):
    y = module(x)
    losses = y.sin().sum(), normals_of(y, x).square().sum()
    order = *losses, sum(losses), losses[1], sum(losses), losses[0]
    return [grad(loss, module.params, retain_graph=True)[0] for loss in order]


def through_dy(module, x, normals_of):
    y = module(x)
    normals = normals_of(y, x, y.cos())
    found = grad(normals, module.params, x.detach(), retain_graph=True)
    return *found, *grad(y.sum() + normals.square().sum(), module.params)


def with_trained_dy(module, x, normals_of):
    y = module(x)
    dy = torch.ones_like(y, requires_grad=True)
    loss = y.sin().sum() + normals_of(y, x, dy).square().sum()
    return *grad(loss, dy, retain_graph=True), *grad(loss, (dy, module.params))


def several_normals(module, x, normals_of):
    y = module(x)
    first, second = normals_of(y, x), normals_of(y, x, y.detach())
    return grad(y.sin().sum() + (first * second).sum(), module.params)


def stopping_at_the_nodes(module, x, normals_of):
    y = module(x)
    normals = normals_of(y, x)
    loss = y.sin().sum() + normals.square().sum()
    return [grad(loss, (each, module.params), retain_graph=True) for each in (y, normals)]


def frozen_at_first(module, x, normals_of):
    y = module.requires_grad_(False)(x)
    module.requires_grad_(True)
    return grad(y.sin().sum() + normals_of(y, x).square().sum(), x)


def checkpointed(module, x, normals_of):
    y = checkpoint(module, x, use_reentrant=False)
    return grad(y.sin().sum() + normals_of(y, x).square().sum(), module.params)


def batched(module, x, normals_of):
    y = module(x)
    losses = torch.stack([y.sin().sum(), normals_of(y, x).square().sum()])
    return grad(losses, module.params, torch.eye(2, device=x.device), is_grads_batched=True)


def once_more(module, x, normals_of):
    y = module(x)
    (second,) = grad(y.sin().sum() + normals_of(y, x).square().sum(), x, create_graph=True)
    return grad(second.sum() + y.sum(), module.params)


@pytest.mark.parametrize("make", [common.encoding, common.model])
@pytest.mark.parametrize(
    "derive",
    [
        both,
        accumulated,
        in_separate_passes,
        through_dy,
        with_trained_dy,
        several_normals,
        stopping_at_the_nodes,
        frozen_at_first,
        checkpointed,
        batched,
        once_more,
    ],
)
def test_the_gradients_are_those_of_the_portable_route(derive, make, normals_of, device):
    module, reference, x = make(device), make(device), points(33, 3, device=device)
    reference.portable = True
    found, expected = (
        derive(each, x.clone().requires_grad_(), normals_of) for each in (module, reference)
    )
    assert_close(found, expected, 1e-4)


def test_the_two_nodes_make_one_call(normals_of, device):
    module, x = common.model(device), points(33, 3, device=device).requires_grad_()
    with native_calls() as calls:
        both(module, x, normals_of)
    assert without_tapes(calls) == ["forward", "backward dx", "double_backward dx dparams"]


def test_the_nodes_do_not_keep_each_other_alive(device):
    module, x = common.model(device), points(33, 3, device=device).requires_grad_()
    gc.disable()
    try:
        y = module(x)
        (normals,) = grad(y.sum(), x, create_graph=True)
        nodes = weakref.ref(y.grad_fn), weakref.ref(normals.grad_fn)
        del y, normals
        assert [node() for node in nodes] == [None, None]
    finally:
        gc.enable()
