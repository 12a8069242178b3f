import pytest
import torch
from torch import func
from torch.autograd import grad

import tinyenc.torch as tcnn
from pytorch import common
from pytorch.common import assert_close, every_kind, native_calls, points, without_tapes

LOSSES = {
    "both": lambda y, normals: y.sin().sum() + normals.square().sum(),
    "value": lambda y, normals: y.sin().sum(),
    "gradient": lambda y, normals: normals.square().sum(),
}


def by_reference(module, x, output):
    y = common.plain(module)(x.cpu(), module.params.cpu())
    return y, grad(y[..., output].sum(), x, create_graph=True)[0].cpu()


@pytest.mark.parametrize("make", [common.encoding, common.network, common.model, common.biased])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("batch", "output"), [((33,), 0), ((2, 5), 1), ((), -1)])
def test_the_results_and_their_gradients_agree_with_the_reference(
    make, loss, batch, output, device
):
    module, x = make(device), points(*batch, 3, device=device).requires_grad_()

    def derive(results):
        return *results, *grad(LOSSES[loss](*results), (x, module.params))

    found = derive(module.value_and_gradient(x, output))
    assert (found[0].shape, found[1].shape) == ((*batch, module.n_output_dims), x.shape)
    assert_close(found, derive(by_reference(module, x, output)), 1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 2e-2), (torch.bfloat16, 1e-1)])
def test_a_narrow_module_gives_float32_normals(dtype, tolerance, device):
    module, x = common.model(device, dtype), points(64, 3, device=device).requires_grad_()
    y, normals = module.value_and_gradient(x)
    assert (y.dtype, normals.dtype) == (dtype, torch.float32)
    found = grad(y.float().square().mean() + normals.square().mean(), (x, module.params))
    assert_close((y, normals, *found), common.eikonal_step(common.model(device), x), tolerance)


@every_kind
def test_a_step_is_one_node_and_three_calls(make, device):
    module, x = make(device, None), points(9, 3, device=device)
    with native_calls() as calls:
        y, normals = module.value_and_gradient(x)
        LOSSES["both"](y, normals).backward()
    assert without_tapes(calls) == ["forward", "backward dx", "double_backward dparams"]
    assert y.grad_fn is normals.grad_fn
    assert [node.variable for node, _ in y.grad_fn.next_functions if node] == [module.params]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_needs_no_autograd_and_trains_afterwards(mode, device):
    module = tcnn.Network(3, 7, common.MLP, dtype=torch.float32, device=device)
    for count in (5, 0, 9):
        x = points(count, 3, device=device)
        with mode():
            found = module.value_and_gradient(x, 6)
        assert not any(result.requires_grad for result in found)
        trained = module.value_and_gradient(x, 6)
        assert grad(trained[1].sum(), module.params)[0].any() == bool(count)
        assert_close(found, by_reference(module, x.requires_grad_(), 6))


@every_kind
def test_transforms(make, device):
    module, x = make(device).double(), points(4, 3, device=device, dtype=torch.float64)

    def normal(point):
        return module.value_and_gradient(point, 1)[1]

    assert_close(func.vmap(module.value_and_gradient)(x), module.value_and_gradient(x), 1e-9)
    hessians = func.vmap(func.hessian(lambda point: module(point)[1]))(x)
    for jacobian in (func.jacrev, func.jacfwd):
        assert_close(func.vmap(jacobian(normal))(x), hessians, 1e-9)


def test_a_network_differentiates_its_normals_twice(device):
    module = common.network(device).double()
    x = points(4, 3, device=device, dtype=torch.float64).requires_grad_()

    def derive(results):
        (first,) = grad(LOSSES["both"](*results), x, create_graph=True)
        return grad(first.square().sum(), (x, module.params))

    assert_close(derive(module.value_and_gradient(x)), derive(by_reference(module, x, 0)), 1e-9)


@pytest.mark.parametrize("output", [2, -3, 0.5, None])
def test_a_bad_output_is_explained(output):
    with pytest.raises(ValueError, match="output: expected an integer from -2 to 1"):
        common.model("cpu").value_and_gradient(points(4, 3), output)
