"""A module's one eager node, against its operators and against the float64 reference."""

import pytest
import torch
from torch.autograd import forward_ad, grad

import tinyenc.torch as tcnn
from pytorch import common
from pytorch.common import assert_close, native_calls, points, without_tapes
from reference.network import ACTIVATIONS

TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 6e-2, torch.float32: 1e-5, torch.float64: 1e-12}
ENCODINGS = {"grid": common.SMOOTH, "frequency": {"otype": "Frequency"}, "none": None}


def build(encoding, n_outputs=2, *, dtype, device, **network):
    configs = [config for config in (ENCODINGS[encoding], {**common.MLP, **network}) if config]
    kind = tcnn.Network if encoding == "none" else tcnn.NetworkWithInputEncoding
    return common.filled(kind(3, n_outputs, *configs, dtype=dtype, device=device))


def single_node(module, x):
    y = module(x)
    inputs = [node.variable for node, _ in y.grad_fn.next_functions if node]
    assert [id(each) for each in inputs] == [id(t) for t in (x, module.params) if t.requires_grad]
    return y


def through_operator(module, x):
    settings = module._model_text, module.dtype, None, module.loss_scale
    return torch.ops.tinyenc.model(x, module.params, *settings)


def by_reference(module, x):
    return common.plain(module)(x.cpu(), module.params.cpu()).to(x.device)


def assert_routes_agree(derive, module, tolerance=1e-5, other=through_operator):
    real = torch.promote_types(module.dtype, torch.float32)
    x = points(33, 3, device=module.params.device, dtype=real).requires_grad_()
    found, expected = (derive(route(module, x), x) for route in (single_node, other))
    assert_close(found, expected, tolerance)


def first_order(module):
    return lambda y, x: (y, *grad(y, (x, module.params), y.detach().cos()))


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("n_outputs", [1, 16])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_first_derivatives(encoding, n_outputs, dtype, device):
    module = build(encoding, n_outputs, activation="ReLU", dtype=dtype, device=device)
    assert_routes_agree(first_order(module), module, TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_every_slope(name, dtype, device):
    network = {"activation": name, "output_activation": name, "n_hidden_layers": 1}
    module = build("grid", **network, dtype=dtype, device=device)
    module.params.data.mul_(0.25)
    # Rounding to float16 can flip a ReLU, so only float32 is held to the exact slopes.
    other = by_reference if dtype == torch.float32 else through_operator
    assert_routes_agree(first_order(module), module, TOLERANCES[dtype], other)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_second_derivatives(encoding, dtype, device):
    module = build(encoding, dtype=dtype, device=device)
    module.params.data.mul_(0.25)

    def derive(y, x):
        first = grad(y.float().square().mean(), (x, module.params), create_graph=True)
        loss = y.float().mean() + sum(gradient.square().mean() for gradient in first)
        return *first, *grad(loss, (x, module.params))

    assert_routes_agree(derive, module, 2 * TOLERANCES[dtype])


def test_batched_and_dual_gradients(device):
    module = common.model(device)

    def derive(y, x):
        inputs, many = (x, module.params), points(4, *y.shape, device=device).to(y.dtype)
        batched = grad(y, inputs, many, retain_graph=True, is_grads_batched=True)
        mapped = torch.func.vmap(lambda dy: grad(y, inputs, dy, retain_graph=True))(many)
        with forward_ad.dual_level():
            (dual,) = grad(y, x, forward_ad.make_dual(many[0].clone(), many[1].clone()))
            return batched, mapped, forward_ad.unpack_dual(dual).tangent

    assert_routes_agree(derive, module, other=by_reference)


@pytest.mark.parametrize("route", [single_node, through_operator])
def test_the_derivatives_get_the_tape_that_the_forward_kept(route, device):
    module, x = common.model(device, None), points(9, 3, device=device).requires_grad_()
    with native_calls() as calls:
        (normals,) = grad(route(module, x).sum(), x, create_graph=True)
        grad(normals.square().sum(), module.params)
        with torch.no_grad():
            module(x)
    tape = " tape" if module._kernels.new_tape(x) is not None else ""
    training = [call + tape for call in ("forward", "backward dx", "double_backward dparams")]
    assert calls == [*training, "forward"]


def test_a_module_applied_to_its_own_output_counts_each_path_once(device):
    module = build("none", 3, dtype=torch.float32, device=device)
    y = module(module(points(9, 3, device=device))).sum()
    hook_calls = []
    module.params.register_hook(hook_calls.append)
    assert_close(grad(y, module.params, create_graph=True), grad(y, module.params))
    assert len(hook_calls) == 2


@pytest.mark.parametrize("create_graph", [False, True])
def test_backward_uses_the_settings_of_its_forward(create_graph, device):
    module, x = common.model(device), points(9, 3, device=device)
    expected, y = grad(module(x).sum(), module.params), module(x)
    module.max_level, module.dtype = 0.3, torch.float16
    assert_close(grad(y.sum(), module.params, create_graph=create_graph), expected)


def test_only_what_was_asked_for_is_computed(device):
    module, x = common.model(device, torch.float16), points(9, 3, device=device).requires_grad_()
    with native_calls() as calls:
        y = single_node(module, x).sum()
        grad(y, x, retain_graph=True)
        grad(y, module.params, retain_graph=True)
        grad(y, x, create_graph=True)
    assert without_tapes(calls) == ["forward", "backward dx", "backward dparams", "backward dx"]


@pytest.mark.filterwarnings("ignore:x. expected a tensor on")
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("batch", [(), (6,), (2, 3)])
def test_an_eikonal_step_encodes_a_leaf_once_however_it_comes(batch, dtype, device):
    module, x = common.model(device), points(*batch, 3, dtype=dtype).requires_grad_()
    with native_calls() as calls:
        grad(module(x).sum(), x, create_graph=True)
    assert without_tapes(calls) == ["forward", "backward dx"]


def test_an_empty_batch_gives_a_gradient_of_zeros(device):
    module = build("grid", 16, activation="ReLU", dtype=torch.float16, device=device)
    single_node(module, points(0, 3, device=device)).sum().backward()
    assert not module.params.grad.any()


@pytest.mark.parametrize("make", [common.encoding, common.model])
def test_saved_tensors_obey_hooks_and_versions(make, device):
    module, x = make(device), points(9, 3, device=device)
    expected = grad(module(x).sum(), module.params)

    with torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone):
        from_copies = module(x)
    from_originals = module(x)
    x.zero_()
    assert_close(grad(from_copies.sum(), module.params), expected)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        from_originals.sum().backward()
