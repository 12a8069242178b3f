import pickle

import numpy as np
import pytest
import torch

import tinyenc
import tinyenc.torch as tcnn
import vectors
from tinyenc.config._registry import registry
from vectors import assert_close


@pytest.mark.parametrize("name", vectors.names("losses"))
def test_recorded_losses_in_numpy(name):
    meta, data = vectors.load(name, "losses")
    loss = pickle.loads(pickle.dumps(tinyenc.create_loss(meta["loss"])))
    value, gradient = loss(data["prediction"], data["target"], pdf=data.get("pdf"))
    assert_close(value, data["loss"], meta["tolerance"])
    assert_close(gradient, data["gradient"], meta["tolerance"])


@pytest.mark.parametrize("name", vectors.names("losses"))
def test_recorded_losses_in_pytorch(name, device):
    meta, data = vectors.load(name, "losses")
    tensors = {key: torch.tensor(value, device=device) for key, value in data.items()}
    prediction = tensors["prediction"].requires_grad_()
    # With a density, the target is also laid out by columns.
    target = tensors["target"].T.contiguous().T if "pdf" in data else tensors["target"]
    value = tcnn.Loss(meta["loss"])(prediction, target, tensors.get("pdf"))
    (2 * value).backward()
    assert_close(value.item(), data["loss"], meta["tolerance"])
    assert_close(prediction.grad.cpu(), 2 * data["gradient"], meta["tolerance"])


@pytest.mark.parametrize(
    ("otype", "formula"),
    [
        ("smoothl1", lambda d: torch.where(d.abs() <= 0.1, d**2, 0.2 * d.abs() - 0.01)),
        ("LogL1", lambda d: d.abs().log1p()),
    ],
)
def test_the_losses_of_instant_ngp_on_a_large_batch(otype, formula, device):
    generator = torch.Generator().manual_seed(0)
    prediction, target = torch.rand(2, 7, 60_001, 3, generator=generator).to(device)
    exact = prediction.double().requires_grad_()
    expected = formula(exact - target).mean()
    expected.backward()
    value = tcnn.Loss({"otype": otype})(prediction.requires_grad_(), target)
    value.backward()
    assert_close(value.item(), expected.item(), 1e-5)
    assert_close(prediction.grad.cpu(), exact.grad.cpu().numpy(), 1e-5)


@pytest.mark.parametrize("otype", [entry["otype"] for entry in registry("loss")])
def test_every_route_gives_the_cores_value_and_gradient(otype, device):
    generator, loss = torch.Generator().manual_seed(0), tcnn.Loss({"otype": otype})
    prediction, target, pdf = 0.2 + torch.rand(3, 50, 7, generator=generator).to(device)
    target[0] = prediction[0]
    value = loss(prediction.requires_grad_(), target, pdf)
    (expected,) = torch.autograd.grad(value, prediction, retain_graph=True)
    torch.testing.assert_close(
        torch.autograd.grad(value, prediction, create_graph=True)[0], expected
    )
    found = torch.func.grad_and_value(loss)(prediction.detach(), target, pdf)
    torch.testing.assert_close(found, (expected, value))


@pytest.mark.parametrize(
    ("otype", "formula"),
    [
        ("L2", torch.nn.functional.mse_loss),
        ("RelativeL2", lambda p, y: ((p - y) ** 2 / (p.detach() ** 2 + 0.01)).mean()),
        ("CrossEntropy", lambda p, y: -(y * p.log()).mean()),
    ],
)
def test_higher_derivatives_have_the_losss_own_term(otype, formula, device):
    weights, target = 0.2 + torch.rand(2, 9, 2, generator=torch.Generator().manual_seed(0))
    weights, target = weights.to(device).requires_grad_(), target.to(device)

    def derivatives(loss):
        found = [loss(weights.exp(), target)]
        for _ in range(3):
            found += torch.autograd.grad(found[-1].square().sum(), weights, create_graph=True)
        return found

    found = derivatives(tcnn.Loss({"otype": otype}))
    torch.testing.assert_close(found, derivatives(formula), rtol=1e-4, atol=1e-7)


def test_a_target_may_come_from_inference_mode():
    with torch.inference_mode():
        target = torch.zeros(1, 1)
    prediction = torch.ones(1, 1, requires_grad=True)
    tcnn.Loss({"otype": "L2"})(prediction, target).backward()
    assert prediction.grad.item() == 2


def test_a_half_prediction_gets_a_half_gradient_under_the_compiler():
    prediction = torch.ones(4, 2, dtype=torch.float16, requires_grad=True)
    loss = tcnn.Loss({"otype": "L2"})
    torch.compile(lambda p: loss(2 * p, torch.zeros(4, 2)), backend="eager")(prediction).backward()
    assert prediction.grad.tolist() == [[1.0, 1.0]] * 4


def test_bad_arrays_are_refused():
    loss, ones = tinyenc.create_loss({"otype": "RelativeL2Luminance"}), np.ones((4, 3))
    with pytest.raises(ValueError, match=r"target: expected shape \[4, 3\], got \[4, 2\]"):
        loss(ones, ones[:, :2])
    with pytest.raises(ValueError, match="at least 3 outputs, got 2"):
        loss(ones[:, :2], ones[:, :2])
    with pytest.raises(ValueError, match="at least one value"):
        loss(ones[:0], ones[:0])
    with pytest.raises(TypeError, match="pdf: expected floating-point values"):
        loss(ones, ones, pdf=ones.astype(int))
    with pytest.raises(ValueError, match="target: only the prediction gets a gradient"):
        tcnn.Loss({})(torch.ones(4, 3), torch.ones(4, 3, requires_grad=True))
