"""Modules with large parameters, and the same functions in plain float64 PyTorch."""

import contextlib

import pytest
import torch

import reference
import samples
import tinyenc.torch as tcnn
import vectors
from tinyenc import _core
from tinyenc.torch._native.core_calls import Kernels

SMOOTH = samples.grid(interpolation="Smoothstep")
MLP = {"otype": "FullyFusedMLP", "activation": "Tanh", "n_neurons": 16, "n_hidden_layers": 2}


def needs_torch(version):
    return pytest.mark.skipif(torch.__version__ < version, reason=f"needs PyTorch {version}")


def filled(module):
    with torch.no_grad():
        module.params.copy_(torch.from_numpy(vectors.params(module.params.numel())) / 2)
    return module


def encoding(device, dtype=torch.float32):
    return filled(tcnn.Encoding(3, SMOOTH, dtype=dtype, device=device))


def model(device, dtype=torch.float32):
    return filled(tcnn.NetworkWithInputEncoding(3, 2, SMOOTH, MLP, dtype=dtype, device=device))


def network(device, dtype=torch.float32):
    return filled(tcnn.Network(3, 2, MLP, dtype=dtype, device=device))


def biased(device, dtype=torch.float32):
    config = {"activation": "SiLU", "n_neurons": [24, 8], "use_bias": True}
    return filled(tcnn.NetworkWithInputEncoding(3, 2, SMOOTH, config, dtype=dtype, device=device))


every_kind = pytest.mark.parametrize("make", [encoding, network, model])


def plain(module):
    """The function of a module, of CPU tensors (x, params)."""
    if module.network_config is None:
        return reference.build(module.n_input_dims, module.encoding_config)
    config = {"encoding": module.encoding_config, "network": module.network_config}
    return reference.build_model(module.n_input_dims, module.n_output_dims, config)


def functional(module):
    return lambda x, params: torch.func.functional_call(module, {"params": params}, x)


def points(*shape, device="cpu", dtype=torch.float32, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.rand(shape, generator=generator, dtype=torch.float64).to(device, dtype)


def assert_close(found, expected, tolerance=1e-5):
    """Takes tensors, or nested sequences of them."""
    if isinstance(expected, torch.Tensor):
        found, expected = (t.detach().cpu().double() for t in (found, expected))
        vectors.assert_close(found, expected, tolerance)
    else:
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, tolerance)


def step(module, x):
    """The output, and a loss's gradients for the input and the parameters."""
    x = x.detach().requires_grad_()
    y = module(x)
    return y, *torch.autograd.grad(y.float().square().sum(), (x, module.params))


@contextlib.contextmanager
def native_calls():
    """Records each call of the core, with the results asked for and whether it had a tape."""
    calls = []
    names = {
        _core.FORWARD: "forward",
        _core.JVP: "jvp",
        _core.BACKWARD: "backward",
        _core.DOUBLE_BACKWARD: "double_backward",
    }

    def spy(kernels, operation, *tensors):
        vars(kernels)["_run"](operation, *tensors)
        tape, y, dy, dx, dparams = (*tensors, None, None, None)[2:7]
        given = {"dx": dx, "dparams": dparams, "dy": None if dy is None else y, "tape": tape}
        found = [name for name, each in given.items() if each is not None and each.numel()]
        calls.append(" ".join([names[operation], *found]))

    with pytest.MonkeyPatch.context() as patch:
        # A property comes before each object's own attribute.
        in_front = property(spy.__get__, lambda kernels, run: vars(kernels).update(_run=run))
        patch.setattr(Kernels, "_run", in_front, raising=False)
        yield calls


def eikonal_step(module, x):
    """The output, its normals by autograd, and the gradients of a loss on both."""
    x = x.detach().requires_grad_()
    y = module(x)
    (normals,) = torch.autograd.grad(y[..., 0].sum(), x, create_graph=True)
    loss = y.float().square().mean() + normals.square().mean()
    return y, normals, *torch.autograd.grad(loss, (x, module.params))


def gradient_scaler(device, **options):
    if hasattr(torch.amp, "GradScaler"):
        return torch.amp.GradScaler(device, **options)
    if device == "cpu":
        pytest.skip("needs PyTorch 2.3")
    return torch.cuda.amp.GradScaler(**options)


def without_tapes(calls):
    return [call.removesuffix(" tape") for call in calls]
