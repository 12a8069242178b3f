"""What programs that were written for tiny-cuda-nn do with `tinycudann`."""

import copy
import io
import pickle
import sys
from types import ModuleType, SimpleNamespace

import pytest
import torch

import tinycudann as tcnn
import tinyenc
import tinyenc.torch
from tinycudann.modules import _C, _module_function, _module_function_backward, _torch_precision

GRID = {"otype": "HashGrid", "n_levels": 2, "base_resolution": 3, "interpolation": "Smoothstep"}
MLP = {"otype": "FullyFusedMLP", "activation": "Softplus", "n_neurons": 16, "n_hidden_layers": 1}
SIZES = {"n_input_dims": 3, "n_output_dims": 2}
ARGUMENTS = {
    "Encoding": {"n_input_dims": 3, "encoding_config": GRID},
    "Network": SIZES | {"network_config": MLP},
    "NetworkWithInputEncoding": SIZES | {"encoding_config": GRID, "network_config": MLP},
}

every_kind = pytest.mark.parametrize("kind", ARGUMENTS)


def make(kind, package=tcnn, **options):
    """With large parameters, so that a wrong result is not lost in a tolerance."""
    module = getattr(package, kind)(**ARGUMENTS[kind], **options)
    with torch.no_grad():
        module.params.copy_(torch.arange(len(module.params)).sin())
    return module


def points(module):
    return torch.rand(5, 3, generator=torch.Generator().manual_seed(0)).to(module.params.device)


@every_kind
def test_a_module_is_tinyencs(kind, device):
    ours, theirs = (
        getattr(package, kind)(*ARGUMENTS[kind].values(), 7, device=device)
        for package in (tcnn, tinyenc.torch)
    )
    assert isinstance(ours, tcnn.modules.Module) and isinstance(ours, type(theirs))
    assert repr(ours) == repr(theirs) and list(ours.state_dict()) == ["params"]
    assert torch.equal(ours(points(ours)), theirs(points(ours)))


def test_integers_are_cast():
    module = make("Network")
    x = torch.tensor([[0, 1, 2]], device=module.params.device)
    assert torch.equal(module(x), module(x.float()))


@every_kind
def test_float16_is_switched_off_as_in_tiny_cuda_nn(kind, monkeypatch, device):
    monkeypatch.setenv("TCNN_HALF_PRECISION", "0")
    module = make(kind, device=device)
    assert module(points(module)).dtype == torch.float32
    assert _C.preferred_precision() == module.native_tcnn_module.param_precision()
    assert module._dtype == torch.float32  # On the CPU, nothing else tells it from the default.
    assert make(kind, dtype=torch.float16).dtype == torch.float16


def test_a_warning_points_at_the_program():
    with pytest.warns(tinyenc.ConfigWarning, match="include_xyz") as caught:
        for _ in range(3):
            tcnn.Encoding(3, GRID | {"include_xyz": True})
    assert [warning.filename for warning in caught] == [__file__]


def test_a_backward_hook_may_scale_the_gradient(device):
    plain, hooked = (make("Encoding", dtype=torch.float32, device=device) for _ in range(2))
    hooked.register_full_backward_hook(lambda module, dx, dy: (dx[0] / 128,))
    x = points(plain).requires_grad_()
    expected, found = (torch.autograd.grad(each(x).sum(), x)[0] for each in (plain, hooked))
    torch.testing.assert_close(found * 128, expected)


class Wrapped(tcnn.Network):
    def __init__(self):
        self.offset = 5
        super().__init__(3, 2, network_config=MLP, seed=42, dtype=torch.float32)

    def forward(self, x):
        return super().forward(x) + self.offset


def test_a_subclass_is_copied_whole_and_its_native_module_is_the_bare_network():
    module = Wrapped()
    x = points(module)
    _, bare = module.native_tcnn_module.fwd(x, module.params)
    assert torch.equal(module(x), bare[:, :2] + 5)
    twin = copy.deepcopy(module)
    assert type(twin) is Wrapped and torch.equal(twin(x), module(x))


@every_kind
def test_a_module_survives_a_pickle_and_a_checkpoint(kind, tmp_path):
    module = make(kind)
    assert module.native_tcnn_module is module.native_tcnn_module
    module.save(tmp_path / "module.safetensors")
    twins = pickle.loads(pickle.dumps(module)), tinyenc.torch.load(tmp_path / "module.safetensors")
    for twin in twins:
        assert torch.equal(twin(points(module)), module(points(module)))


def pickled_by_tiny_cuda_nn(kind, source, is_half):
    """Stand-ins with the binding's names and attributes, which `torch.save` writes as it does."""
    precision = type("Precision", (), {"__module__": "tinycudann_bindings._86_C"})
    precision.__getstate__ = lambda self: int(is_half)  # This is how pybind11 pickles an enum.
    cls = type(kind, (torch.nn.Module,), {"__module__": "tinycudann.modules"})
    module = cls()
    vars(module).update(
        ARGUMENTS[kind], n_output_dims=source.n_output_dims, seed=7, loss_scale=64.0
    )
    module.dtype = torch.float16 if is_half else torch.float32
    module.params = source.params
    if kind == "Encoding":
        module.precision = precision()
    file = io.BytesIO()
    with pytest.MonkeyPatch.context() as patch:
        for each in precision, cls:
            patch.setitem(sys.modules, each.__module__, ModuleType(each.__module__))
            setattr(sys.modules[each.__module__], each.__name__, each)
        torch.save(torch.nn.Sequential(module), file)
    return io.BytesIO(file.getvalue())


@every_kind
@pytest.mark.parametrize("is_half", [False, True])
def test_a_whole_module_that_tiny_cuda_nn_pickled_loads(kind, is_half, device):
    source = make(kind, tinyenc.torch, dtype=None if is_half else torch.float32, device=device)
    (module,) = torch.load(pickled_by_tiny_cuda_nn(kind, source, is_half), weights_only=False)
    assert type(module) is getattr(tcnn, kind)
    assert (module.seed, module.loss_scale, module.dtype) == (7, 64, source.dtype)
    y = module(points(module))
    assert torch.equal(y, source(points(module)))
    y.sum().backward()
    assert module.params.grad.any()


def test_precisions():
    half = make("Encoding", dtype=torch.float16)
    assert half.precision == half.native_tcnn_module.output_precision() == _C.Precision.Fp16
    assert pickle.loads(pickle.dumps(half.precision)) == _C.Precision.Fp16 != _C.Precision.Fp32
    assert _torch_precision(half.precision) == torch.float16
    assert _C.default_loss_scale(half.precision) == half.loss_scale
    assert _torch_precision(_C.preferred_precision()) == make("Network").dtype
    assert str(_C.Precision.Fp32) == "Precision.Fp32"


def test_a_native_module_is_made_from_a_config():
    module, native = tcnn.Network(3, 2, MLP, seed=7), _C.create_network(3, 2, MLP)
    assert (native.n_input_dims(), native.n_output_dims()) == (3, 16)
    assert (native.n_params(), native.hyperparams()) == (len(module.params), module.hyperparams())
    assert torch.equal(native.initial_params(7), module.params)
    assert torch.equal(native.fwd(points(module), module.params)[1][:, :2], module(points(module)))
    assert _C.create_encoding(3, GRID, _C.Precision.Fp32).name() == "Grid"


@every_kind
def test_the_native_derivatives_are_the_modules(kind, device):
    module = make(kind, dtype=torch.float32, device=device)
    native, params, width = module.native_tcnn_module, module.params, module.n_output_dims
    x = points(module).requires_grad_()
    dy = (x.sum(1, keepdim=True) + torch.arange(native.n_output_dims(), device=device)).cos()
    ddx = x.detach().sin()
    free_dy = dy.detach().requires_grad_()
    first = torch.autograd.grad(module(x), (x, params), free_dy[:, :width], create_graph=True)
    second = torch.autograd.grad(first[0], (free_dy, params, x), ddx)

    context, y = native.fwd(x, params)
    assert not y.requires_grad and y.shape == dy.shape
    torch.testing.assert_close(native.bwd(context, x, params, y, dy), first)
    torch.testing.assert_close(native.bwd_bwd_input(context, x, params, ddx, dy), second)
    torch.testing.assert_close(native.bwd(context, x.detach(), params, y, dy), (None, first[1]))

    y = _module_function.apply(native, x, params, 128.0)
    torch.testing.assert_close(torch.autograd.grad(y, (x, params), dy), first)
    context = SimpleNamespace(native_tcnn_module=native, loss_scale=128.0)
    dx, dparams = _module_function_backward.apply(context, free_dy, x, params, y)
    torch.testing.assert_close((dx, dparams), first)
    torch.testing.assert_close(torch.autograd.grad(dx, (free_dy, params, x), ddx), second)
    assert _module_function_backward.apply(context, dy, x, params.detach(), y)[1].shape == ()
