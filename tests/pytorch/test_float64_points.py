"""Float64 points keep their precision in a small box far from 0, where the model is float32."""

import numpy as np
import pytest
import torch

import tinyenc
import tinyenc.torch as tcnn
import vectors
from cases import uniform
from pytorch import common
from samples import composite, domain, grid

CORNER = torch.tensor([5e6 + 0.1, -3e7, 0.0], dtype=torch.float64)
NETWORK = {"n_neurons": 16, "n_hidden_layers": 1, "activation": "Tanh"}


def field(corner):
    """It also reads an input with no box, and has a Domain in a Domain."""
    inner = domain(grid(initial_range=[-1, 1]), "Contract", 0.25, 0.75)
    boxed = domain(inner, "Extend", corner.tolist(), (corner + 1).tolist())
    bare = {
        "otype": "Identity",
        "scale": 1e-7 * bool(corner.any()),
        "offset": 0.5 * (not corner.any()),
    }
    return composite((3, boxed, 0), (1, bare, 0))


@pytest.mark.parametrize("route", ["eager", "portable", "compiled", "func", "autocast"])
def test_a_module(route, device):
    near, far = (
        common.filled(tcnn.Encoding(3, field(corner), dtype=torch.float32, device=device))
        for corner in (0 * CORNER, CORNER)
    )
    far.params.data.copy_(near.params)
    far.portable = route == "portable"
    if route == "compiled":
        far = torch.compile(far, backend="aot_eager", fullgraph=True)
    u = uniform(50, 3, seed=0, low=0).to(device).requires_grad_()
    x = u + CORNER.to(device)
    with torch.autocast(torch.device(device).type, enabled=route == "autocast"):
        found = torch.func.vmap(far)(x) if route == "func" else far(x)
    expected = near(u)
    assert found.dtype == torch.float32
    vectors.assert_close(found.detach().cpu(), expected.detach().cpu(), 2e-5)
    gradients = [torch.autograd.grad(y.sum(), u)[0].cpu() for y in (found, expected)]
    vectors.assert_close(*gradients, 2e-5)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_trainer(library, device):
    u = uniform(200, 3, seed=0, low=0)
    results = []
    for corner in (0 * CORNER, CORNER):
        config = {"encoding": field(corner), "network": NETWORK}
        config |= {"loss": {"otype": "L2"}, "optimizer": {"otype": "SGD"}}
        x, target = u + corner, u[:, :1]
        if library == "torch":
            trainer = tcnn.Trainer(3, 1, config, device=device, dtype=torch.float32)
            x, target = x.to(device), target.to(device)
        else:
            trainer = tinyenc.Trainer(3, 1, config, device=str(device), dtype="float32")
            x, target = x.numpy(), target.numpy()
        loss = float(trainer.step(x, target))
        results.append([loss, *np.ravel(trainer.predict(x).tolist())])
    vectors.assert_close(*map(np.array, results), 2e-5)


def test_a_wide_box_around_0_costs_another_part_no_precision(device):
    config = composite((3, domain(grid(), "Extend", -1e4, 1e4), 0), (3, {"otype": "Identity"}, 0))
    module = tcnn.Encoding(3, config, dtype=torch.float32, device=device)
    x = uniform(50, 3, seed=0).to(device)
    assert torch.equal(module(x)[:, -3:], x.float())
