"""An optimizer does what it is told, or refuses."""

import copy
import pickle
import pickletools

import numpy as np
import pytest
import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

import tinyenc
import tinyenc.torch as tcnn
from training.common import ADAM, GRID, NETWORK, SGD, composite, config_with, wrapped


def with_gradients(module):
    for params in module.parameters():
        params.grad = (torch.arange(params.numel()) % 2).float().view_as(params)
    return module


def tables():
    torch.manual_seed(0)
    model = tcnn.NetworkWithInputEncoding(2, 1, GRID, NETWORK, device="cpu")
    return torch.nn.ModuleList([model, torch.nn.Embedding(5, 2), torch.nn.Linear(2, 2)])


def test_added_tables_train_as_those_that_were_there():
    first = with_gradients(tables())
    added = with_gradients(copy.deepcopy(first))
    optimizer = tcnn.Optimizer(first, ADAM)
    optimizer.update_hyperparams({"beta1": 0.5, "learning_rate": 0.1})
    optimizer.add_param_group({"params": added.parameters(), "name": "added"})
    optimizer.step()
    assert all(map(torch.equal, first.parameters(), added.parameters()))


def test_a_group_may_have_its_own_config_and_stays_the_callers_dict():
    optimizer, pose = tcnn.Optimizer(tables(), ADAM), torch.zeros(3, requires_grad=True)
    optimizer.add_param_group(group := {"params": [pose], "config": SGD | {"l2_reg": 0}})
    pose.grad = torch.ones(3)
    optimizer.step()
    group["lr"] = 1
    optimizer.step()
    torch.testing.assert_close(pose.detach(), torch.full((3,), -1.05))


@pytest.mark.parametrize("name", ["weight_decay", "betas", "maximize", "learning_rate", "l2_reg"])
def test_an_option_that_would_have_no_effect_is_refused(name):
    optimizer, pose = tcnn.Optimizer(tables(), ADAM), torch.zeros(3, requires_grad=True)
    with pytest.raises(ValueError, match=f"{name}: a group"):
        optimizer.add_param_group({"params": [pose], name: 0.5})
    with pytest.raises(ValueError, match=f"{name}: a group"):
        optimizer.param_groups[0][name] = 0.5
    with pytest.raises(AttributeError, match=name):
        setattr(optimizer, name, 0.5)
    stored = optimizer.state_dict()
    stored["param_groups"][0][name] = 0.5
    with pytest.warns(tinyenc.ConfigWarning, match="had no effect"):
        optimizer.load_state_dict(stored)
    optimizer.step()
    assert len(optimizer.param_groups) == 1


def test_a_group_that_a_composite_would_never_train_is_refused():
    optimizer = tcnn.Optimizer(torch.nn.Linear(2, 2), composite((6, SGD)))
    with pytest.raises(tinyenc.ConfigError, match="never change"):
        optimizer.add_param_group({"params": [torch.zeros(3, requires_grad=True)]})
    assert len(optimizer.param_groups) == 1


def test_an_update_to_the_configs_own_rate_still_sets_it():
    optimizer = tcnn.Optimizer(tables(), wrapped("EMA"))
    optimizer.param_groups[0]["lr"] = 0.5
    optimizer.update_hyperparams({"decay": 0.5})
    assert optimizer.param_groups[0]["lr"] == 0.5
    optimizer.update_hyperparams({"nested": {"learning_rate": 0.01}})
    assert optimizer.param_groups[0]["lr"] == 0.01


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"loss": {"otype": "L1"}}, "loss.otype: this cannot change"),
        ({"loss": {"otype": "Nonsense"}}, "loss.otype: .*Nonsense"),
        ({"loss": "L1"}, "loss: expected an object"),
        ({"otype": "SGD"}, 'otype: expected "Trainer"'),
        ({"encoding": {"n_levels": 2}}, "encoding: .* not read"),
        ({"optimizer": {"otype": "Average"}}, "otype: this cannot change from EMA to Average"),
        ({"optimizer": {"nested": {"otype": "SGD"}}}, "nested.otype: this cannot change"),
        ({"optimizer": {"learning_rate": 1, "decay": 0.5}}, "learning_rate: .* not read"),
    ],
)
def test_an_update_that_would_have_no_effect_is_refused(changes, message):
    trainer = tinyenc.Trainer(2, 1, config_with(wrapped("EMA")))
    before = trainer.hyperparams()
    with pytest.raises(tinyenc.ConfigError, match=message):
        trainer.update_hyperparams(changes)
    assert trainer.hyperparams() == before
    trainer.update_hyperparams(before | {"loss": {"otype": "l2"}})


@pytest.mark.parametrize("name", ["otype", "config", "hyperparams"])
def test_attributes_that_nothing_reads_are_refused(name):
    for subject in [
        tinyenc.create_loss({}),
        tinyenc.create_optimizer({}, np.zeros(3, np.float32)),
        tinyenc.Trainer(2, 1, config_with()),
        tcnn.Loss({}),
        tcnn.Optimizer(tables(), {}),
    ]:
        with pytest.raises(AttributeError, match=name):
            setattr(subject, name, {"otype": "L1"})


def test_a_parameter_that_its_module_has_replaced_is_noticed():
    module = torch.nn.Linear(2, 2)
    optimizer = tcnn.Optimizer(module, ADAM)
    module.load_state_dict(copy.deepcopy(module.state_dict()), assign=True)
    with_gradients(module)
    with pytest.raises(RuntimeError, match="weight: the module has replaced this parameter"):
        optimizer.step()


def test_a_step_that_would_be_undone_is_refused():
    optimizer = tcnn.Optimizer(with_gradients(tables()), wrapped("EMA"))
    optimizer.step()
    with optimizer.inference_params(), pytest.raises(RuntimeError, match="would undo a step"):
        optimizer.step()
    optimizer.step()


def test_a_kept_plan_follows_new_memory():
    modules = [with_gradients(tables()) for _ in range(2)]
    subject, twin = (tcnn.Optimizer(each, ADAM) for each in modules)
    for _ in range(3):
        subject.step()
        twin.step()
        for params, state in subject.state.items():
            params.data = params.data.clone()
            state["first_moments"].data = state["first_moments"].clone()
            state["second_moments"] = state["second_moments"].double()
    assert all(map(torch.equal, modules[0].parameters(), modules[1].parameters()))


def test_pickles_name_only_public_things():
    optimizer = tcnn.Optimizer(with_gradients(torch.nn.Embedding(3, 2)), ADAM)
    optimizer.step()
    for subject in optimizer, tcnn.Loss({}), tinyenc.create_loss({}):
        stored = pickle.dumps(subject)
        words = {word for _, word, _ in pickletools.genops(stored) if isinstance(word, str)}
        assert {word for word in words if "tinyenc" in word} <= {"tinyenc", "tinyenc.torch"}
        assert pickle.loads(stored).hyperparams() == subject.hyperparams()


def test_hooks_and_profilers_see_a_step():
    optimizer, seen = tcnn.Optimizer(with_gradients(tables()), ADAM), []
    for register in [
        optimizer.register_step_pre_hook,
        optimizer.register_step_post_hook,
        register_optimizer_step_pre_hook,
        register_optimizer_step_post_hook,
    ]:
        with register(lambda *_, name=register.__name__: seen.append(name)):
            optimizer.step()
        assert seen.pop() == register.__name__ and not seen
    with torch.autograd.profiler.profile() as profile:
        optimizer.step()
    assert "Optimizer.step#Optimizer.step" in [event.name for event in profile.function_events]
