"""The optimizers alone, on two matrices of 16 x 16 and a table of 128 values."""

import copy
import io

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector

import tinyenc
import tinyenc.torch as tcnn
import vectors
from tinyenc import _core
from training import reference
from training.common import (
    ADAM,
    GRID,
    NETWORK,
    SGD,
    STACKS,
    composite,
    wrapped,
)
from vectors import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:.*parameters over")

MATRICES = [(16, 16), (16, 16)]
RUN = vectors.load("adam-ngp", "optimizers")[1]


class InNumPy:
    def __init__(self, config, initial):
        self.optimizer = tinyenc.create_optimizer(config, initial.copy(), matrices=MATRICES)
        self.step = self.optimizer.step

    def both_params(self):
        return self.optimizer.params, self.optimizer.inference_params


class InPyTorch:
    """The same values as three tensors of ordinary layers."""

    def __init__(self, config, initial, device):
        layers = [torch.nn.Linear(16, 16, bias=False) for _ in MATRICES]
        self.module = torch.nn.ModuleList([*layers, torch.nn.Embedding(64, 2)]).to(device)
        for params, values in self.paired_with(initial):
            params.data = values
        self.optimizer = tcnn.Optimizer(self.module, config)

    def paired_with(self, flat):
        for params, values in zip(
            self.module.parameters(), np.split(flat, [256, 512]), strict=True
        ):
            yield params, torch.tensor(values, device=params.device).view_as(params)

    def step(self, gradient):
        for params, values in self.paired_with(gradient):
            params.grad = values
        self.optimizer.step()

    def both_params(self):
        with self.optimizer.inference_params():
            inference = parameters_to_vector(self.module.parameters()).numpy(force=True)
        return parameters_to_vector(self.module.parameters()).numpy(force=True), inference


@pytest.fixture(
    params=[*_core.cpu_info()["paths"], "cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
)
def create(request):
    """NumPy on each instruction set, and PyTorch on each device."""
    if request.param in ("cpu", "cuda"):
        yield lambda config, initial: InPyTorch(config, initial, request.param)
        return
    _core.set_cpu_path(request.param)
    yield InNumPy
    _core.set_cpu_path(_core.cpu_info()["paths"][0])


@pytest.mark.parametrize("name", vectors.names("optimizers"))
def test_recorded_optimizers(name, create):
    meta, data = vectors.load(name, "optimizers")
    initial, after = data["initial"], data["after"].tolist()
    subject = create(meta["optimizer"], initial)
    for step, gradient in enumerate(data["gradients"], 1):
        subject.step(gradient)
        if step in after:
            for found, key in zip(
                subject.both_params(), ("params", "inference_params"), strict=True
            ):
                expected = data[key][after.index(step)]
                assert_close(found - initial, expected - initial, meta["tolerance"])


@pytest.mark.parametrize("name", STACKS)
def test_stacks_agree_with_the_reference(name, create):
    initial = RUN["initial"]
    subject = create(STACKS[name], initial)
    exact = reference.create(subject.optimizer.hyperparams(), initial.astype(float), [256, 256])
    for gradient in RUN["gradients"]:
        subject.step(gradient)
        exact.step(gradient.astype(float))
        for found, expected in zip(
            subject.both_params(), (exact.w, exact.inference()), strict=True
        ):
            np.testing.assert_allclose(found, expected, rtol=0, atol=5e-7)


def test_a_gradient_that_is_not_finite_changes_nothing(caplog):
    subject, twin = (InNumPy(STACKS["every-wrapper"], RUN["initial"]) for _ in range(2))
    for gradient in RUN["gradients"]:
        subject.step(np.where(np.arange(640) == 600, np.inf, gradient))
        subject.step(gradient)
        twin.step(gradient)
    assert np.array_equal(subject.both_params(), twin.both_params())
    assert subject.optimizer.n_skipped_steps == 12
    assert "not finite" in caplog.text


def test_hyperparams_show_the_decayed_rate_and_updates_keep_the_state():
    subject, twin = (InNumPy(STACKS["usual"], RUN["initial"]) for _ in range(2))
    for gradient in RUN["gradients"]:
        subject.optimizer.update_hyperparams({"otype": "ema", "nested": {"decay_base": 0.5}})
        subject.step(gradient)
        twin.step(gradient)
    assert np.array_equal(subject.both_params(), twin.both_params())
    assert subject.optimizer.hyperparams()["nested"]["nested"]["learning_rate"] == 0.01 / 16

    before = subject.optimizer.params.copy()
    subject.optimizer.update_hyperparams({"nested": {"nested": {"learning_rate": 0}}})
    subject.step(gradient)
    assert np.array_equal(subject.optimizer.params, before)


@pytest.mark.parametrize(
    ("config", "changes", "message"),
    [
        (STACKS["average"], {"n_samples": 5}, "n_samples: this cannot change"),
        (composite((640, SGD)), {"nested": [{"n_params_to_optimize": 512}]}, "cannot change"),
        (composite((640, SGD)), {"nested": [{}, {}]}, "nested: this cannot change"),
        (STACKS["usual"], {"nested": {"nested": {"beta1": 1}}}, r"nested\.nested\.beta1"),
        (STACKS["usual"], {"nested": 3}, "expected an object"),
    ],
)
def test_a_bad_update_changes_nothing(config, changes, message):
    optimizer = InNumPy(config, RUN["initial"]).optimizer
    before = optimizer.hyperparams()
    with pytest.raises(tinyenc.ConfigError, match=message):
        optimizer.update_hyperparams(changes)
    assert optimizer.hyperparams() == before


def test_what_does_not_fit_the_parameters_is_refused():
    params = RUN["initial"].copy()
    with pytest.raises(tinyenc.ConfigError, match="inside a matrix; 256 would take all of it"):
        InNumPy(composite((100, SGD)), params)
    with pytest.raises(tinyenc.ConfigError, match="at most the 128 parameters that are left"):
        InNumPy(composite((512, SGD), (129, SGD)), params)
    with pytest.warns(tinyenc.ConfigWarning, match="the last 128 parameters"):
        InNumPy(composite((512, SGD)), params)
    with pytest.raises(ValueError, match="matrices: they hold more"):
        tinyenc.create_optimizer({}, params, matrices=[(2**32, 2**32)])
    with pytest.raises(ValueError, match="contiguous and writable"):
        tinyenc.create_optimizer({}, params[::2])
    with pytest.raises(TypeError, match="float32"):
        tinyenc.create_optimizer({}, params.astype(float))
    with pytest.raises(ValueError, match=r"gradient: expected shape \[640\]"):
        tinyenc.create_optimizer({}, params).step(params[:5])


class Field(torch.nn.Module):
    def __init__(self, device):
        super().__init__()
        torch.manual_seed(0)
        self.base = tcnn.NetworkWithInputEncoding(3, 4, GRID, NETWORK, device=device)
        self.directions = tcnn.Encoding(
            3, {"otype": "SphericalHarmonics", "degree": 2}, device=device
        )
        self.head = torch.nn.Linear(8, 1, device=device)

    def forward(self, x):
        return self.head(torch.cat([self.base(x), self.directions(x)], -1).float())


def points(step, device):
    return torch.rand(8, 3, generator=torch.Generator().manual_seed(step)).to(device)


def test_untouched_table_entries_stay_where_they_are(device):
    field = Field(device)
    optimizer = tcnn.Optimizer(field, ADAM)
    for step in range(2):
        before = field.base.params.detach().clone()
        optimizer.zero_grad()
        field(points(step, device)).square().mean().backward()
        optimizer.step()
    moved, touched = field.base.params != before, field.base.params.grad != 0
    assert torch.equal(moved[512:], touched[512:]) and touched[512:].any()
    assert moved[:512].sum() > touched[:512].sum()


def test_a_scheduler_scales_the_rate(device):
    decay = wrapped("ExponentialDecay", decay_start=3, decay_interval=3, decay_base=0.5)
    subject, twin = (InPyTorch(config, RUN["initial"], device) for config in (ADAM, decay))
    scheduler = torch.optim.lr_scheduler.StepLR(subject.optimizer, 3, 0.5)
    for gradient in RUN["gradients"]:
        subject.step(gradient)
        scheduler.step()
        twin.step(gradient)
    assert np.array_equal(subject.both_params(), twin.both_params())


@pytest.mark.skipif(not hasattr(torch.amp, "GradScaler"), reason="needs PyTorch 2.3")
def test_a_grad_scaler_skips_an_overflow(device):
    field = Field(device)
    optimizer, scaler = tcnn.Optimizer(field, ADAM), torch.amp.GradScaler(device, 4.0)
    for factor, moves in (float("inf"), False), (1, True):
        before = field.head.bias.item()
        optimizer.zero_grad()
        scaler.scale(factor * field(points(0, device)).mean()).backward()
        scaler.step(optimizer)
        scaler.update()
        assert field.head.bias.item() == pytest.approx(before - 0.01 * moves, abs=1e-6)


@pytest.mark.parametrize("name", ["usual", "every-wrapper", "uneven-composite"])
def test_a_state_dict_and_a_copy_resume_with_the_same_bits(name, device):
    subject = InPyTorch(STACKS[name], RUN["initial"], device)
    for gradient in RUN["gradients"][:5]:
        subject.step(gradient)
    torch.save(subject.optimizer.state_dict(), file := io.BytesIO())
    loaded, copied = (
        InPyTorch(STACKS[name], subject.both_params()[0], device),
        copy.deepcopy(subject),
    )
    file.seek(0)
    loaded.optimizer.load_state_dict(torch.load(file, "cpu", weights_only=True))
    for gradient in RUN["gradients"][5:]:
        for each in subject, loaded, copied:
            each.step(gradient)
    assert np.array_equal(subject.both_params(), loaded.both_params())
    assert np.array_equal(subject.both_params(), copied.both_params())


def test_another_group_has_its_own_rate_and_may_be_strided():
    optimizer = tcnn.Optimizer(Field("cpu"), SGD | {"l2_reg": 0})
    pose = torch.nn.Parameter(torch.zeros(3, 4).T)
    optimizer.add_param_group({"params": [pose], "lr": 0.5})
    pose.grad = torch.arange(12.0).view(4, 3)
    optimizer.step()
    torch.testing.assert_close(pose.detach(), -0.5 * pose.grad)


def test_pytorch_misuse_is_refused():
    field = Field("cpu")
    with pytest.raises(TypeError, match=r"expected a torch\.nn\.Module"):
        tcnn.Optimizer(field.parameters(), ADAM)
    with pytest.raises(TypeError, match="expected float32 parameters"):
        tcnn.Optimizer(Field("cpu").half(), ADAM)
    optimizer = tcnn.Optimizer(field, ADAM)
    loss = field(points(0, "cpu")).mean()
    loss.backward(retain_graph=True)
    optimizer.step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    optimizer.state[field.head.bias]["first_moments"] = torch.zeros(7)
    with pytest.raises(ValueError, match="expected 1 of first_moments"):
        optimizer.step()


def test_the_state_of_another_optimizer_is_refused_and_changes_nothing():
    field = Field("cpu")
    optimizer = tcnn.Optimizer(field, ADAM)
    before = optimizer.hyperparams()
    other = torch.optim.Adam(optimizer.param_groups[0]["params"])
    with pytest.raises(ValueError, match="another optimizer's"):
        optimizer.load_state_dict(other.state_dict())
    assert optimizer.hyperparams() == before and optimizer.state
