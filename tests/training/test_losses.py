import pickle

import numpy as np
import pytest
import torch

import tinyenc
import tinyenc.torch as tcnn
import vectors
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
