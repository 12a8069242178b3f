"""The modules under the features of PyTorch that any module must bear, with their own search."""

import copy
import io

import pytest
import torch
from torch import func
from torch.autograd import grad
from torch.nn.utils import parametrizations

import tinyenc.torch as tcnn
from pytorch.common import needs_torch
from pytorch.test_activation_checkpointing import checkpointed, every_mode
from pytorch.test_global_settings import SETTINGS

CONFIG = {
    "extent": 0.9,
    "kernel_size": [2, 1, 3],
    "window_function": "Poly6",
    "use_dense_layer_for_center": True,
    "activation": "Tanh",
}


@pytest.fixture(params=[tcnn.ContinuousConv, tcnn.ContinuousConvTranspose], ids=["conv", "up"])
def kind(request):
    torch.manual_seed(0)
    return request.param


@pytest.fixture
def module(kind, device):
    return kind(2, 3, CONFIG, device=device)


@pytest.fixture
def cloud(kind, device):
    return torch.randn(12, 2).to(device), torch.rand(12, 3).to(device)


def trained(function, module, features, positions):
    features = features.detach().requires_grad_()
    module.zero_grad()
    y = function(features, positions)
    y.float().square().sum().backward()
    return y, features.grad, *(values.grad for values in module.parameters())


@every_mode
def test_activation_checkpointing(mode, module, cloud):
    expected = trained(module, module, *cloud)
    torch.testing.assert_close(trained(checkpointed(module, mode), module, *cloud), expected)


@pytest.mark.parametrize("setting", [*SETTINGS, "autocast"])
def test_a_setting_changes_nothing_and_stays(setting, kind, device):
    # These are enough values for the CPU to take oneDNN's product.
    module = kind(32, 32, CONFIG | {"extent": 0.2, "kernel_size": 4}, device=device)
    cloud = torch.randn(600, 32).to(device), torch.rand(600, 3).to(device)
    expected = trained(module, module, *cloud)
    with torch.autocast(device) if setting == "autocast" else SETTINGS[setting]():
        found = trained(module, module, *cloud)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.cuda
@pytest.mark.parametrize("allow_tf32", [False, True])
def test_tf32_is_not_left_on(kind, allow_tf32):
    matmul = torch.backends.cuda.matmul
    module = kind(2, 3, CONFIG | {"allow_tf32": allow_tf32}, device="cuda")
    before = matmul.allow_tf32, torch.backends.cudnn.allow_tf32
    trained(module, module, torch.randn(12, 2).cuda(), torch.rand(12, 3).cuda())
    assert (matmul.allow_tf32, torch.backends.cudnn.allow_tf32) == before
    assert not matmul.allow_tf32


@pytest.mark.parametrize("jacobian", [func.jacrev, func.jacfwd])
def test_jacobians(jacobian, module, cloud):
    features, positions = cloud
    expected = torch.autograd.functional.jacobian(lambda f: module(f, positions), features)
    torch.testing.assert_close(jacobian(module)(features, positions), expected)


def test_a_hessian(module, cloud):
    def loss(features):
        return module(features, cloud[1]).square().sum()

    expected = torch.autograd.functional.hessian(loss, cloud[0])
    torch.testing.assert_close(func.hessian(loss)(cloud[0]), expected)


def test_gradients_for_each_sample(module, cloud):
    def loss(params, features):
        return func.functional_call(module, params, (features, cloud[1])).square().sum()

    params, batch = dict(module.named_parameters()), torch.stack([cloud[0], 1 - cloud[0]])
    found = func.vmap(func.grad(loss), (None, 0))(params, batch)
    for i, features in enumerate(batch):
        expected = grad(loss(params, features), list(params.values()))
        torch.testing.assert_close([found[name][i] for name in params], list(expected))


def test_an_ensemble(module, cloud):
    other = copy.deepcopy(module)
    other.reset_parameters()
    params, _ = func.stack_module_state([module, other])
    found = func.vmap(lambda own: func.functional_call(module, own, cloud))(params)
    torch.testing.assert_close(found, torch.stack([module(*cloud), other(*cloud)]))


@needs_torch("2.5")
def test_a_batch_of_clouds_needs_its_edges(module, cloud):
    features, positions = cloud
    batch, edges = torch.stack([positions, positions / 2]), module.find_neighbors(positions)
    expected = torch.stack([module(features, each, **edges) for each in batch])
    torch.testing.assert_close(func.vmap(lambda p: module(features, p, **edges))(batch), expected)
    with pytest.raises(ValueError, match="vmap cannot search a batch of clouds"):
        func.vmap(lambda p: module(features, p))(batch)


def test_a_parametrization_runs_once_and_is_saved_by_its_values(module, cloud, tmp_path):
    parametrizations.weight_norm(module, "kernel", dim=4)
    parametrizations.orthogonal(module.dense)
    calls = []
    module.parametrizations.kernel[0].register_forward_hook(lambda *_: calls.append(1))
    y, *gradients = trained(module, module, *cloud)
    assert len(calls) == 1 and all(gradient.any() for gradient in gradients)
    module.save(tmp_path / "a")
    for other in (tcnn.load(tmp_path / "a", device=y.device), copy.deepcopy(module)):
        torch.testing.assert_close(other(*cloud), y)


def test_the_meta_device(kind, cloud, device):
    with torch.device("meta"):
        module = kind(2, 3, CONFIG)
        y, *gradients = trained(module, module, torch.empty(7, 2), torch.empty(7, 3))
    assert y.is_meta and y.shape == (7, 3) and all(each.is_meta for each in gradients)
    torch.manual_seed(1)
    module.to_empty(device=device).reset_parameters()
    torch.manual_seed(1)
    fresh = kind(2, 3, CONFIG, device=device)
    torch.testing.assert_close(module(*cloud), fresh(*cloud))
    # A GPU sums a transpose's normalizers in any order, so only the CPU repeats their bits.
    on_cpu = [each.cpu() for each in cloud]
    assert torch.equal(module.cpu()(*on_cpu), fresh.cpu()(*on_cpu))


def test_inference_mode(module, cloud):
    expected = module(*cloud)
    with torch.inference_mode():
        torch.testing.assert_close(module(*cloud), expected)


def test_the_compiler_takes_the_search_too(module, cloud):
    torch.compiler.reset()
    compiled = torch.compile(module, backend="aot_eager", fullgraph=torch.__version__ >= "2.11")
    for features, positions in (cloud, (cloud[0], cloud[1] / 2)):
        expected = trained(module, module, features, positions)
        torch.testing.assert_close(trained(compiled, module, features, positions), expected)


@needs_torch("2.11")
def test_an_exported_program_searches_each_cloud_anew(module, cloud):
    n_points = {0: torch.export.Dim("n_points", max=10**6)}
    program = torch.export.export(module, cloud, dynamic_shapes=[n_points, n_points])
    torch.export.save(program, file := io.BytesIO())
    other = cloud[0][:9], cloud[1][:9] / 2
    torch.testing.assert_close(torch.export.load(file).module()(*other), module(*other))
