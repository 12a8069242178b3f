"""A rare overflow is skipped, and a run that no longer learns raises."""

import numpy as np
import pytest
import torch

import tinyenc
import tinyenc.torch as tcnn
from training.common import ADAM, GRID, NETWORK, SGD, STACKS, batch, config_with, wrapped

STALLED = "training has stalled"


def poisoned_batch():
    x, target = batch(0, n_points=64)
    target[3] = np.nan
    return x, target


def test_a_trainer_that_only_skips_raises_and_can_go_on(device):
    trainer = tinyenc.Trainer(2, 3, config_with(), device=device)
    before = trainer.params
    with pytest.raises(RuntimeError, match=STALLED):
        for _ in range(40):
            float(trainer.step(*poisoned_batch()))
    assert trainer.n_skipped_steps in (32, 33) and np.array_equal(trainer.params, before)
    for step in range(3):
        float(trainer.step(*batch(step)))
    assert trainer.n_steps == 3


def test_rare_skips_never_add_up_but_a_few_good_steps_hide_nothing(device):
    trainer, good = tinyenc.Trainer(2, 3, config_with(), device=device), batch(0, n_points=64)
    for step in range(300):
        float(trainer.step(*(good if step % 3 else poisoned_batch())))
    with pytest.raises(RuntimeError, match=STALLED):
        for step in range(100):
            float(trainer.step(*(poisoned_batch() if step % 10 else good)))


@pytest.mark.parametrize("config", [ADAM, SGD, STACKS["novograd"], STACKS["every-wrapper"]])
@pytest.mark.parametrize("index", [0, -1], ids=["matrix", "table"])
def test_pytorchs_optimizer_raises_once_for_a_lasting_nan(config, index, device):
    module = tcnn.NetworkWithInputEncoding(2, 1, GRID, NETWORK, device=device)
    optimizer, before = tcnn.Optimizer(module, config), module.params.detach().clone()
    module.params.grad = torch.ones_like(before)
    module.params.grad[index] = torch.nan
    with pytest.raises(RuntimeError, match=STALLED):
        for _ in range(40):
            optimizer.step()
            assert module.params.isfinite().all()
    assert torch.equal(module.params, before) == (index == 0)
    module.params.grad[index] = 1
    for _ in range(40):
        optimizer.step()
    assert module.params[0] != before[0]


@pytest.mark.parametrize("otype", ["Adam", "Novograd"])
@pytest.mark.parametrize("value", [np.inf, 1e25])
def test_numpys_optimizer_raises_for_a_lasting_overflow(otype, value):
    optimizer = tinyenc.create_optimizer({"otype": otype}, np.zeros(1, np.float32))
    with pytest.raises(RuntimeError, match=STALLED):
        for _ in range(40):
            optimizer.step([value])
    assert optimizer.params[0] == 0


@pytest.mark.parametrize("otype", ["Adam", "Novograd"])
@pytest.mark.parametrize("is_batched", [False, True])
@pytest.mark.parametrize(
    ("settings", "first"),
    [({}, 1e20), ({"beta2": 0}, 1e20), ({}, -3e38), ({"epsilon": 1e-37}, 1e-25)],
)
def test_a_square_out_of_range_spoils_nothing(otype, is_batched, settings, first, device):
    rule = {"otype": otype, "learning_rate": 0.05, "beta2": 0.9} | settings
    config = wrapped("Batched", rule, batch_size_multiplier=2) if is_batched else rule

    def after_a_run(first):
        module = torch.nn.Embedding(19, 1, _weight=torch.zeros(19, 1)).to(device)
        params, optimizer = module.weight, tcnn.Optimizer(module, config)
        for step in range(300):
            params.grad = torch.full_like(params, first) if step < 2 else 2 * (params.detach() - 1)
            optimizer.step()
        return params.detach()

    found = after_a_run(first)
    if abs(first) > 1:
        assert torch.equal(found, after_a_run(0)) and found.all()
    else:
        assert (found - 1).abs().max() < 0.2


def test_a_clipped_gradient_is_no_overflow():
    params = np.zeros(1, np.float32)
    optimizer = tinyenc.create_optimizer(ADAM | {"gradient_clipping_magnitude": 1}, params)
    for _ in range(50):
        optimizer.step([1e30])
    assert params[0] == pytest.approx(-0.5, rel=1e-4)
