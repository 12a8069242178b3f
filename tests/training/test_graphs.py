"""Whatever changes after a CUDA graph has captured a step reaches its replays, or is refused."""

import copy
import gc
import io

import pytest
import torch

import tinyenc.torch as tcnn
from training.common import ADAM, GRID, SGD, STACKS, batch, composite, config_with

pytestmark = pytest.mark.cuda

REFUSED = "CUDA graph has captured"


@pytest.fixture(autouse=True)
def same_bits():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def data(n_points=1024):
    return [torch.tensor(array, device="cuda") for array in batch(0, n_points=n_points)]


def captured(action):
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = action()
    return graph, result


def trainers(optimizer=STACKS["usual"], n_points=1024):
    """A trainer, its captured step, and a twin that is to take the same steps eagerly."""
    subject, twin = (tcnn.Trainer(2, 3, config_with(optimizer)) for _ in range(2))
    arrays = data(n_points)
    subject.step(*arrays)
    twin.step(*arrays)
    graph, loss = captured(lambda: subject.step(*arrays))

    def replay():
        graph.replay()
        assert torch.equal(loss, twin.step(*arrays))

    return subject, twin, replay


# A batch of 8 does not use the float16 copy of the parameters.
@pytest.mark.parametrize("n_points", [8, 1024])
def test_replays_follow_other_calls_of_a_trainer(n_points):
    subject, twin, replay = trainers(n_points=n_points)
    changes = [
        lambda trainer: trainer.predict(data(2**19)[0]),
        lambda trainer: trainer.step(*data(2**17)),
        lambda trainer: trainer.step(*data(4096)),
        lambda trainer: trainer.step(*data(4)),
        lambda trainer: setattr(trainer, "params", trainer.params / 2),
        lambda trainer: trainer.update_hyperparams(
            {"optimizer": {"nested": {"nested": {"learning_rate": 0.3}}}}
        ),
    ]
    for change in changes:
        change(subject)
        change(twin)
        replay()
        replay()
    assert torch.equal(subject.inference_params, twin.inference_params)
    assert subject.hyperparams() == twin.hyperparams() and subject.n_steps == twin.n_steps


def test_a_graph_outlives_its_trainer():
    subject, _, replay = trainers()
    arrays = data()
    graph, loss = captured(lambda trainer=subject: trainer.step(*arrays))
    graph.replay()
    first = loss.item()
    del subject, replay
    gc.collect()
    other = tcnn.Trainer(2, 3, config_with(STACKS["usual"]))
    before = other.params
    for _ in range(5):
        graph.replay()
    assert loss.item() < first and torch.equal(other.params, before)


def test_other_settings_of_a_trainer_wait_for_the_graphs_end():
    subject, twin, replay = trainers(ADAM)
    with pytest.raises(RuntimeError, match=REFUSED):
        subject.update_hyperparams({"optimizer": {"beta1": 0.5, "learning_rate": 1}})
    replay()
    assert torch.equal(subject.params, twin.params)
    del replay
    gc.collect()
    subject.update_hyperparams({"optimizer": {"beta1": 0.5}})


def test_a_capture_that_would_allocate_names_the_cause():
    trainer, arrays = tcnn.Trainer(2, 3, config_with()), data()
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        arrays[0].clone()
        with pytest.raises(RuntimeError, match="once before the capture"):
            trainer.step(*arrays)
    assert trainer.step(*arrays).isfinite()


def test_a_stall_in_replays_raises_at_the_next_call(tmp_path):
    trainer, (x, target) = tcnn.Trainer(2, 3, config_with()), data()
    trainer.step(x, target)
    graph, _ = captured(lambda: trainer.step(x, target))
    target.fill_(torch.nan)
    for _ in range(40):
        graph.replay()
    with pytest.raises(RuntimeError, match="stalled"):
        trainer.save(tmp_path / "run.safetensors")
    assert tcnn.Trainer.load(tmp_path / "run.safetensors").n_steps == 1


def optimizer_of(config):
    module = tcnn.Encoding(2, GRID, device="cuda")
    module.params.grad = torch.linspace(-1, 1, len(module.params), device="cuda")
    return module.params, tcnn.Optimizer(module, config)


@pytest.mark.filterwarnings("ignore:.*parameters over", "ignore:.*lr_scheduler.step")
@pytest.mark.parametrize("config", [ADAM, composite((100, ADAM), (100, SGD))])
def test_replays_follow_an_optimizers_rates_and_state(config):
    (params, subject), (expected, twin) = optimizer_of(config), optimizer_of(config)
    initial = copy.deepcopy(twin.state_dict())
    schedulers = {each: torch.optim.lr_scheduler.StepLR(each, 1, 0.5) for each in (subject, twin)}
    graph, _ = captured(subject.step)
    rate = {"learning_rate": 0.2}

    def reload(optimizer):
        torch.save(optimizer.state_dict(), file := io.BytesIO())
        file.seek(0)
        optimizer.load_state_dict(torch.load(file, "cpu", weights_only=True))

    changes = [
        lambda optimizer: None,
        lambda optimizer: schedulers[optimizer].step(),
        lambda optimizer: optimizer.param_groups[0].update(lr=0.7),
        lambda optimizer: optimizer.update_hyperparams(
            rate if config is ADAM else {"nested": [{}, rate]}
        ),
        lambda optimizer: optimizer.step(),
        reload,
        lambda optimizer: optimizer.load_state_dict(copy.deepcopy(initial)),
        lambda optimizer: schedulers[optimizer].step(),
    ]
    for change in changes:
        change(subject)
        change(twin)
        graph.replay()
        twin.step()
        assert torch.equal(params, expected)


def test_what_an_optimizers_graph_cannot_follow_is_refused():
    params, optimizer = optimizer_of(ADAM)
    graph, _ = captured(optimizer.step)
    extra = torch.zeros(3, device="cuda", requires_grad=True)
    for change in [
        lambda: optimizer.update_hyperparams({"beta1": 0.5}),
        lambda: optimizer.add_param_group({"params": [extra]}),
        lambda: optimizer.param_groups[0].update(lr=torch.tensor(0.1)),
        lambda: optimizer.state[params].update(first_moments=torch.zeros_like(params)),
        lambda: optimizer.state.clear(),
        lambda: setattr(optimizer, "state", {}),
    ]:
        with pytest.raises(RuntimeError, match=REFUSED):
            change()
    del graph
    optimizer.update_hyperparams({"beta1": 0.5})
    optimizer.state.clear()
    optimizer.step()


def test_a_graph_outlives_its_optimizer():
    (params, subject), (expected, twin) = optimizer_of(ADAM), optimizer_of(ADAM)
    graph, _ = captured(subject.step)
    del subject
    params.grad = None
    gc.collect()
    others = [torch.ones(size, device="cuda") for size in [3, 1300, len(params)] * 8]
    for _ in range(2):
        graph.replay()
        twin.step()
    assert torch.equal(params, expected) and all((each == 1).all() for each in others)


def test_a_new_rate_neither_waits_nor_reaches_the_replays_before_it():
    params, optimizer = optimizer_of(SGD | {"l2_reg": 0})
    before = params.detach().clone()
    optimizer.param_groups[0]["lr"] = 0
    optimizer.step()
    graph, _ = captured(optimizer.step)
    torch.cuda._sleep(2 * 10**9)
    (slept := torch.cuda.Event()).record()
    for rate in 1, 2, 4:
        optimizer.param_groups[0]["lr"] = rate
        graph.replay()
    optimizer.step()
    assert not slept.query()
    torch.testing.assert_close(params.detach(), before - 11 * params.grad)
