"""Modules with large parameters, and the same functions in plain float64 PyTorch."""

import contextlib

import pytest
import torch

import reference
import samples
import tinyenc.torch as tcnn
import vectors
from tinyenc.torch import _kernels

SMOOTH = samples.grid(interpolation="Smoothstep")
MLP = {"otype": "FullyFusedMLP", "activation": "Tanh", "n_neurons": 16, "n_hidden_layers": 2}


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


def plain(module):
    """The function of one of the three modules above, of CPU tensors (x, params)."""
    config = module.encoding_config or {"otype": "Identity"}
    if module.network_config is None:
        return reference.build(module.n_input_dims, config)
    encode = reference.build(module.n_input_dims, config, alignment=16)

    def function(x, params):
        first, second, last = params[:768].double().view(3, 16, 16)
        features = encode(x, params[768:])
        return ((features @ first.T).tanh() @ second.T).tanh() @ last[:2].T

    return function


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
    """Records each call of the core with the results that it was asked for."""
    calls = []
    results = {"backward": {3: "dx", 4: "dparams"}}
    results["double_backward"] = {5: "dx", 6: "dparams", 8: "dy"}

    class Spy:
        def __init__(self, native):
            self.native = native

        def __getattr__(self, name):
            def call(*args):
                asked = [result for at, result in results.get(name, {}).items() if args[at]]
                calls.append(" ".join([name, *asked]))
                return getattr(self.native, name)(*args)

            return call

    find = _kernels._find
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            _kernels, "_find", lambda *key: find(*key)._replace(native=Spy(find(*key).native))
        )
        yield calls
