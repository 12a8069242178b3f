import pytest
import torch
from torch import func
from torch.autograd import forward_ad, grad, gradcheck, gradgradcheck

import reference
import samples
import tinyenc.torch as tcnn
from pytorch import common
from pytorch.common import assert_close, native_calls, points

# The inputs whose derivatives are zero by definition, not by calculus.
N_FIXED_INPUTS = {"permuto": 2, "lod-hard": 1, "lod-soft": 1}


@pytest.mark.parametrize("name", samples.SAMPLES)
def test_derivatives_agree_with_finite_differences(name, device):
    n_inputs, config = samples.SAMPLES[name]
    module = common.filled(tcnn.Encoding(n_inputs, config, device=device).double())
    x = points(4, n_inputs, device=device, dtype=torch.float64)
    free, fixed = x.tensor_split([n_inputs - N_FIXED_INPUTS.get(name, 0)], dim=1)
    # A few directions stand for the table, so that whole Jacobians can be compared.
    basis = points(3, module.params.numel(), device=device, dtype=torch.float64, seed=1) - 0.5

    def function(free, mix):
        return common.functional(module)(torch.cat([free, fixed], 1), mix @ basis)

    inputs = free.clone().requires_grad_(), basis.new_tensor([1, -2, 3]).requires_grad_()
    options = {"nondet_tol": 1e-9, "fast_mode": module.n_output_dims > 8}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        assert gradcheck(function, inputs, check_forward_ad=True, **options)
        assert gradgradcheck(function, inputs, check_fwd_over_rev=True, **options)


@pytest.mark.parametrize("name", samples.SAMPLES)
def test_second_derivatives_in_any_mix_agree_with_the_reference(name, device):
    n_inputs, config = samples.SAMPLES[name]
    module = common.filled(tcnn.Encoding(n_inputs, config, dtype=torch.float32, device=device))
    x, v = points(2, 33, n_inputs)
    dy, w = points(33, module.n_output_dims, seed=1), points(module.params.numel(), seed=2)
    expected = reference.evaluate(common.plain(module), x, module.params.cpu(), dy, v, w)

    x, dy = x.to(device).requires_grad_(), dy.to(device).requires_grad_()
    y = module(x)
    first = grad(y, (x, module.params), dy, create_graph=True)
    second = grad(first, (x, module.params, dy), (v.to(device), w.to(device)))
    assert_close((y, *first, *second), expected.values(), 1e-4)


@pytest.mark.parametrize("kind", ["plain", "negated view", "batched", "dual", "recorded"])
def test_a_gradient_of_normals_agrees_with_the_reference_however_it_is_asked_for(kind, device):
    module = common.encoding(device)
    x, v = points(2, 33, 3)
    dy = points(33, module.n_output_dims, seed=1)
    params = module.params.cpu()
    results = reference.evaluate(common.plain(module), x, params, dy, v, torch.zeros_like(params))
    expected = list(results.values())[3:]

    x, dy, v = x.to(device).requires_grad_(), dy.to(device).requires_grad_(), v.to(device)
    inputs = x, module.params, dy
    (normals,) = grad(module(x), x, dy, create_graph=True)
    if kind == "batched":
        found = [g[0] for g in grad(normals, inputs, many(v), is_grads_batched=True)]
    elif kind == "dual":
        with forward_ad.dual_level():
            duals = grad(normals, inputs, forward_ad.make_dual(v.cos(), v.clone()))
            found = [forward_ad.unpack_dual(dual).tangent for dual in duals]
    else:
        v = torch._neg_view(-v) if kind == "negated view" else v
        found = grad(normals, inputs, v, create_graph=kind == "recorded")
    assert_close(found, expected, 1e-4)


def scalar(f):
    return lambda x, params: f(x, params).sin().sum()


def cotangent_product(f, x, params):
    y, pull_back = func.vjp(f, x, params)
    return pull_back(y.cos())


def dual_numbers(f, x, params):
    with forward_ad.dual_level():
        y = f(forward_ad.make_dual(x, x.cos()), forward_ad.make_dual(params, params.sin()))
        return tuple(forward_ad.unpack_dual(y))


def push(f):
    return lambda x, params: func.jvp(f, (x, params), (x.cos(), params.sin()))[1]


def of_x(f, params):
    return lambda x: f(x, params)


def many(tensor):
    return torch.stack([tensor, 0.5 * tensor, 0.25 * tensor])


BOTH = (0, 1)
TRANSFORMS = {
    "grad": lambda f, *at: func.grad(scalar(f), BOTH)(*at),
    "vjp": cotangent_product,
    "jvp": lambda f, *at: push(f)(*at),
    "dual numbers": dual_numbers,
    "jacrev": lambda f, *at: func.jacrev(f, BOTH)(*at),
    "jacfwd": lambda f, *at: func.jacfwd(f)(*at),
    "jacfwd of params": lambda f, x, p: func.jacfwd(lambda m: f(x, m @ many(p)))(x[0]),
    "hessian": lambda f, *at: func.hessian(scalar(f))(*at),
    "jacrev of jacrev": lambda f, *at: func.jacrev(func.jacrev(scalar(f)), BOTH)(*at),
    "jacrev of jacfwd": lambda f, *at: func.jacrev(func.jacfwd(scalar(f)), BOTH)(*at),
    "jvp of grad": lambda f, *at: push(func.grad(scalar(f), BOTH))(*at),
    "grad of jvp": lambda f, *at: func.grad(scalar(push(f)), BOTH)(*at),
    "grad of grad of params": lambda f, *at: func.grad(scalar(func.grad(scalar(f), 1)), BOTH)(*at),
    "vmap of points": lambda f, x, p: func.vmap(f, (1, None))(many(x), p),
    "vmap of tables": lambda f, x, p: func.vmap(f, (None, 1))(x, many(p).T),
    "vmap of both": lambda f, x, p: func.vmap(f)(many(x), many(p)),
    "vmap of grad": lambda f, *at: func.vmap(func.grad(scalar(f), BOTH), (0, None))(*at),
    "vmap of hessian": lambda f, *at: func.vmap(func.hessian(f), (0, None))(*at),
    "grad of vmap": lambda f, *at: func.grad(scalar(func.vmap(f, (0, None))), BOTH)(*at),
    "vectorised jacobian": lambda f, *at: torch.autograd.functional.jacobian(f, at, vectorize=True),
    "vectorised hessian": lambda f, x, p: torch.autograd.functional.hessian(
        of_x(scalar(f), p), x, vectorize=True
    ),
    "hvp": lambda f, x, p: torch.autograd.functional.hvp(scalar(f), (x, p), (x.cos(), p.sin())),
}


@pytest.mark.parametrize("make", [common.encoding, common.model])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_agree_with_the_reference(name, make, device):
    module = make(device).double()
    x, params = points(2, 3, dtype=torch.float64), module.params.detach()
    found = TRANSFORMS[name](common.functional(module), x.to(device), params)
    assert_close(found, TRANSFORMS[name](common.plain(module), x, params.cpu()), 1e-9)


def test_a_transform_of_the_input_still_trains_the_parameters(device):
    module = common.model(device).double()
    x = points(5, 3, dtype=torch.float64)

    def eikonal_gradient(f, x, params, transform):
        return grad(func.vmap(transform(f))(x).square().sum(), params)

    params = module.params.detach().cpu().requires_grad_()
    expected = eikonal_gradient(of_x(common.plain(module), params), x, params, func.jacrev)
    for transform in (func.jacrev, func.jacfwd):
        found = eikonal_gradient(module, x.to(device), module.params, transform)
        assert_close(found, expected, 1e-9)


def third_by_autograd(f, x):
    result = f(x.requires_grad_())
    for _ in range(3):
        (result,) = grad(result.square().sum(), x, create_graph=True)
    return result


HIGHER_ORDERS = {
    "autograd": third_by_autograd,
    "jacfwd of jacfwd": lambda f, x: func.jacfwd(func.jacfwd(f))(x),
    "jacrev three times": lambda f, x: func.jacrev(func.jacrev(func.jacrev(f)))(x),
    "jacfwd of hessian": lambda f, x: func.jacfwd(func.hessian(f))(x),
    "jacrev of hessian": lambda f, x: func.jacrev(func.hessian(f))(x),
    "hessian of jacfwd": lambda f, x: func.hessian(func.jacfwd(f))(x),
    "jacrev twice of jacfwd": lambda f, x: func.jacrev(func.jacrev(func.jacfwd(f)))(x),
}


# The higher derivatives of a table are beyond the range of float16.
@pytest.mark.parametrize(
    ("make", "dtype", "tolerance"),
    [(common.model, torch.float32, 1e-4), (common.network, torch.float16, 3e-2)],
)
@pytest.mark.parametrize("name", HIGHER_ORDERS)
def test_a_model_has_every_order(name, make, dtype, tolerance, device):
    module = make(device, dtype)
    exact = of_x(common.plain(module), module.params.detach().cpu())
    found = HIGHER_ORDERS[name](module, points(3, device=device))
    assert_close(found, HIGHER_ORDERS[name](exact, points(3, dtype=torch.float64)), tolerance)


def trained_hessian(f, x, params):
    hessian = func.vmap(func.hessian(of_x(f, params.requires_grad_())))(x)
    return grad(hessian.square().sum(), params)


def fourth_in_everything(f, x, params):
    inputs = x.requires_grad_(), params.requires_grad_()
    results = [f(*inputs)]
    for _ in range(4):
        results = grad(sum(r.sin().mean() for r in results), inputs, create_graph=True)
    return results


def dual_of_second(f, x, params):
    with forward_ad.dual_level():
        x = forward_ad.make_dual(x.requires_grad_(), x.detach().cos())
        (first,) = grad(f(x, params).square().sum(), x, create_graph=True)
        (second,) = grad(first.square().sum(), x)
        return forward_ad.unpack_dual(second).tangent


def jvp_thrice(f, x, params):
    return push(push(push(f)))(x, params)


@pytest.mark.parametrize(
    "derive", [trained_hessian, fourth_in_everything, dual_of_second, jvp_thrice]
)
def test_a_model_has_higher_orders_in_its_parameters_too(derive, device):
    config = {**common.MLP, "n_neurons": [8, 5], "n_hidden_layers": 2, "use_bias": True}
    module = common.filled(
        tcnn.NetworkWithInputEncoding(3, 2, common.SMOOTH, config, device=device).double()
    )
    x, params = points(4, 3, dtype=torch.float64), module.params.detach()
    found = derive(common.functional(module), x.clone().to(device), params.clone())
    assert_close(found, derive(common.plain(module), x, params.cpu()), 1e-9)


@common.needs_torch("2.4")
@pytest.mark.parametrize("name", ["hessian", "grad of jvp", "jacrev of jacrev"])
def test_the_second_order_of_a_network_stays_in_the_core(name, monkeypatch):
    monkeypatch.delattr("tinyenc.torch._portable.for_higher_orders")
    module = common.network("cpu")
    with native_calls() as calls:
        TRANSFORMS[name](common.functional(module), points(2, 3), module.params.detach())
    assert any(call.startswith("double_backward") for call in calls)


@pytest.mark.parametrize("is_leaf", [True, False])
def test_an_eikonal_step_computes_only_what_was_asked_for(is_leaf, device):
    module = common.encoding(device)
    x = points(9, 3, device=device).requires_grad_()
    x = x if is_leaf else x * 1
    with native_calls() as calls:
        y = module(x)
        (normals,) = grad(y, x, torch.ones_like(y), create_graph=True)
        grad(normals.square().sum(), module.params)
    assert calls == ["forward", "backward dx", "double_backward dparams"]


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_normals_through_a_network_scatter_nothing(dtype, device):
    module = common.model(device, dtype)
    x = points(9, 3, device=device).requires_grad_()
    with native_calls() as calls:
        grad(module(x).sum(), x, create_graph=True)
    assert common.without_tapes(calls) == ["forward", "backward dx"]


def test_a_training_step_is_one_node_and_two_calls(device):
    module = common.encoding(device)
    x = points(9, 3, device=device)
    with native_calls() as calls:
        y = module(x)
        y.sum().backward()
        module(x.requires_grad_()).sum().backward()
    assert calls == ["forward", "backward dparams", "forward", "backward dx dparams"]
    assert [node.variable for node, _ in y.grad_fn.next_functions if node] == [module.params]


def test_no_parameters_and_a_fixed_input_need_no_backward_call(device):
    module = tcnn.Encoding(3, {"otype": "Frequency"}, device=device)
    with native_calls() as calls:
        module(points(9, 3, device=device)).sum().backward()
    assert calls == ["forward"]
    assert module.params.grad.shape == (0,)


def test_parameters_changed_before_backward_raise():
    module = common.encoding("cpu")
    y = module(points(9, 3).requires_grad_())
    with torch.no_grad():
        module.params.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
