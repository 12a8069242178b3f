import json
import math

import numpy as np
import pytest
import torch

import tinyenc
import tinyenc.torch as tcnn
import vectors
from tinyenc import _core
from tinyenc._records import ParamsLayout
from training import reference
from training.common import (
    GRID,
    N_NETWORK_PARAMS,
    NETWORK,
    SGD,
    STACKS,
    batch,
    config_with,
)
from vectors import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:.*parameters over")


@pytest.mark.parametrize("name", vectors.names("trainers"))
def test_recorded_runs(name, device):
    meta, data = vectors.load(name, "trainers")
    dims = meta["n_input_dims"], meta["n_output_dims"]
    trainer = tinyenc.Trainer(*dims, meta["config"], device=device)
    assert np.array_equal(trainer.params, data["initial"])
    losses = np.array([trainer.step(*batch(step, *dims)) for step in range(200)], float)
    np.testing.assert_allclose(losses[:10], data["losses"][:10], rtol=0.01)
    np.testing.assert_allclose(losses[-50:].mean(), data["losses"][-50:].mean(), rtol=0.25)
    assert (trainer.n_steps, trainer.n_skipped_steps) == (200, 0)


@pytest.mark.parametrize("name", STACKS)
def test_a_step_is_the_model_then_the_loss_then_the_optimizer(name, device):
    """The reference gets the gradient at the trainer's own parameters, so errors do not grow."""
    optimizer = json.loads(json.dumps(STACKS[name]).replace("1e-15", "1e-5"))
    config = config_with(optimizer, "RelativeL2Luminance")
    trainer = tinyenc.Trainer(2, 3, config, device=device, dtype="float32")
    model, loss, initial = trainer.model, tinyenc.create_loss(config["loss"]), trainer.params
    exact = reference.create(trainer.hyperparams()["optimizer"], initial.astype(float), [256, 256])
    for step in range(7):
        x, target = batch(step, n_points=50)
        params, pdf = trainer.params, 0.5 + target
        value, dy = loss(model.forward(x, params), target, pdf=pdf)
        assert float(trainer.step(x, target, pdf=pdf)) == pytest.approx(value, rel=1e-4)
        exact.step(model.backward(x, params, dy).dparams.astype(float))
    assert_close(trainer.params - initial, exact.w - initial, 1e-3)
    assert_close(trainer.inference_params - initial, exact.inference() - initial, 1e-3)
    assert_close(trainer.predict(x), model.forward(x, trainer.inference_params), 1e-5)


def assert_step_follows_its_parts(config, n_outputs, n_points, with_pdf, tolerance, **options):
    """One step of plain descent shows the gradient that the trainer found."""
    trainer = tinyenc.Trainer(2, n_outputs, config, **options)
    model, params = trainer.model, trainer.params
    x, target, pdf = np.split(
        np.random.default_rng(0).random((n_points, 2 + 2 * n_outputs), np.float32),
        [2, 2 + n_outputs],
        axis=1,
    )
    target, pdf = target + 0.7, pdf + 0.5 if with_pdf else None
    value, dy = tinyenc.create_loss(config["loss"])(model.forward(x, params), target, pdf=pdf)
    assert float(trainer.step(x, target, pdf=pdf)) == pytest.approx(value, rel=tolerance)
    assert_close(params - trainer.params, model.backward(x, params, dy).dparams, tolerance)


DESCENT = {"otype": "SGD", "learning_rate": 1, "l2_reg": 0}
POSITIVE = {"n_neurons": [16], "activation": "Tanh", "output_activation": "Sigmoid"}
LOSSES = ["L2", "RelativeL2", "RelativeL2Luminance", "L1", "RelativeL1", "Mape", "Smape"]
LOSSES += ["CrossEntropy", "Variance", "Huber", "LogL1"]


@pytest.mark.parametrize("loss", LOSSES)
def test_the_backward_pass_takes_every_loss(loss, device):
    """Padded outputs and the points past a batch's end must add nothing, not even a NaN."""
    config = config_with(DESCENT, loss, network=POSITIVE)
    with_pdf, tolerance = LOSSES.index(loss) % 2, 1e-2 if device == "cuda" else 2e-4
    assert_step_follows_its_parts(config, 3, 203, with_pdf, tolerance, device=device)


@pytest.mark.parametrize(
    ("widths", "n_outputs", "n_points"),
    [([64, 64], 20, 1000), ([128] * 5, 1, 1000), ([300], 2, 1000), ([16], 1, 2**21 + 77)],
    ids=["two blocks of outputs", "stages", "no fused kernel", "chunks"],
)
def test_the_backward_pass_takes_a_loss_in_any_shape(widths, n_outputs, n_points, device):
    network = {"n_neurons": widths, "activation": "Tanh"}
    config = config_with(DESCENT, "L2", encoding={"otype": "OneBlob", "n_bins": 8}, network=network)
    tolerance = 1e-2 if device == "cuda" else 2e-4
    assert_step_follows_its_parts(config, n_outputs, n_points, True, tolerance, device=device)


@pytest.mark.parametrize("poisoned", ["x", "target", "pdf"])
@pytest.mark.parametrize("loss", ["L2", "L1"])
def test_a_step_that_is_not_finite_changes_nothing(poisoned, loss, device, caplog):
    config = config_with(STACKS["usual"], loss)
    trainer, twin = (
        tinyenc.Trainer(2, 3, config, device=device, deterministic=True) for _ in range(2)
    )
    for step in range(3):
        x, target = batch(step)
        arrays = {"x": x.copy(), "target": target.copy(), "pdf": np.ones_like(target)}
        arrays[poisoned][77, 1] = np.nan
        trainer.step(**arrays)
        assert trainer.step(x, target) == twin.step(x, target)
    assert np.array_equal(trainer.params, twin.params)
    assert np.array_equal(trainer.inference_params, twin.inference_params)
    assert (trainer.n_steps, trainer.n_skipped_steps) == (3, 3)
    assert "not finite" in caplog.text


def test_a_wide_network_is_checked_too(device):
    """The loss is finite here, but its slope of 1e35 overflows in the first layer's gradient."""
    network = {"n_neurons": 256, "n_hidden_layers": 2}
    config = config_with(SGD, "L1", encoding=None, network=network)
    trainer = tinyenc.Trainer(2, 1, config, device=device, dtype="float32")
    params = trainer.params.copy()
    first, _, last = trainer.model.layers(params)
    first.matrix[:] *= 1e-20
    last.matrix[:] *= 1e20
    trainer.params = params
    x, target = batch(0, 2, 1)
    assert math.isfinite(trainer.step(x, target, pdf=np.full_like(target, 1e-30)))
    assert trainer.n_skipped_steps == 1 and np.array_equal(trainer.params, params)


def test_pytorch_and_numpy_take_the_same_steps(device):
    """The batches alternate between sizes that read the float16 copy on a GPU and that do not."""
    config = config_with(STACKS["usual"], network=NETWORK | {"use_bias": True})
    arrays = tinyenc.Trainer(2, 3, config, seed=5, device=device, deterministic=True)
    tensors = tcnn.Trainer(2, 3, config, seed=5, device=device)
    torch.use_deterministic_algorithms(True)
    try:
        for step, n_points in enumerate([2048, 8, 4096, 8, 2048]):
            x, target = batch(step, n_points=n_points)
            strided = torch.tensor(x.T.copy(), device=device).T.unflatten(0, (2, -1))
            loss = tensors.step(
                strided, torch.tensor(target, device=device).double().view(2, -1, 3)
            )
            assert loss.shape == () and loss.item() == arrays.step(x, target)
    finally:
        torch.use_deterministic_algorithms(False)
    assert np.array_equal(tensors.params.cpu(), arrays.params)
    assert np.array_equal(tensors.inference_params.cpu(), arrays.inference_params)
    assert_close(tensors.predict(strided).flatten(0, 1).cpu(), arrays.predict(x), 2e-3)


def test_assigning_params_sets_both_kinds_and_the_next_step_sees_them(device):
    trainer = tinyenc.Trainer(2, 3, config_with(STACKS["average"]), device=device)
    x, target = batch(0)
    trainer.step(x, target)
    trainer.params = np.zeros(trainer.model.n_params)
    assert not trainer.inference_params.any() and not trainer.predict(x).any()
    assert float(trainer.step(x, target)) == pytest.approx(np.mean(target**2), rel=1e-5)
    with pytest.raises(ValueError, match="read-only"):
        trainer.params[0] = 1


def test_an_update_freezes_the_tables(device):
    trainer = tinyenc.Trainer(2, 3, config_with(), device=device)
    before = trainer.params
    trainer.update_hyperparams({"optimizer": {"optimize_non_matrix_params": False}})
    trainer.step(*batch(0))
    moved = trainer.params != before
    assert moved[:N_NETWORK_PARAMS].any() and not moved[N_NETWORK_PARAMS:].any()
    assert trainer.hyperparams()["optimizer"]["optimize_non_matrix_params"] is False
    with pytest.raises(tinyenc.ConfigError, match=r"learning_rate: .* not read .* an update"):
        trainer.update_hyperparams({"learning_rate": 1})


def test_the_thread_count_does_not_change_the_bits():
    config = config_with(
        STACKS["novograd"], encoding=GRID | {"log2_hashmap_size": 15, "n_levels": 8}
    )
    trainers = [tinyenc.Trainer(2, 3, config, n_threads=count) for count in (1, 3)]
    losses = [[each.step(*batch(i, n_points=40_000)) for i in range(2)] for each in trainers]
    assert losses[0] == losses[1] and np.array_equal(trainers[0].params, trainers[1].params)


def test_missing_sections_mean_what_they_do_in_tiny_cuda_nn():
    with pytest.warns(tinyenc.ConfigWarning) as caught:
        trainer = tinyenc.Trainer(1, 1, {})
    assert len(caught) == 4
    config = trainer.hyperparams()
    assert [config[key]["otype"] for key in ("loss", "optimizer")] == ["RelativeL2", "Adam"]


def test_every_section_reports_its_problems_at_once():
    config = config_with({"beta1": math.nan}, "RelativeL2Luminance", network={"n_neurons": 0})
    with pytest.raises(tinyenc.ConfigError) as caught:
        tinyenc.Trainer(2, 1, config)
    paths = [found.path for found in caught.value.diagnostics]
    assert paths == ["network.n_neurons", "loss.otype", "optimizer.beta1"]


def test_bad_arguments_are_refused(device):
    for options in {"device": "gpu"}, {"dtype": "float64"}, {"seed": -1}, {"n_threads": 0}:
        with pytest.raises(ValueError, match=f"{next(iter(options))}: expected"):
            tinyenc.Trainer(2, 3, config_with(), **options)
    x, target = batch(0)
    for trainer, convert in [
        (tinyenc.Trainer(2, 3, config_with(), device=device), np.asarray),
        (tcnn.Trainer(2, 3, config_with(), device=device), lambda a: torch.tensor(a).to(device)),
    ]:
        for error, message, arrays in [
            (ValueError, r"x: expected .*\[\.\.\., 2\]", (target, target)),
            (ValueError, r"target: expected .*\[1024, 3\]", (x, target[:5])),
            (ValueError, "at least one point", (x[:0], target[:0])),
            (TypeError, "floating-point", (x, target.astype(int))),
        ]:
            with pytest.raises(error, match=message):
                trainer.step(*map(convert, arrays))
        assert trainer.n_steps == 0 and trainer.predict(convert(x[:0])).shape == (0, 3)


def test_masked_values_are_not_trained_on():
    x, target = batch(0)
    with pytest.raises(ValueError, match="target: some values are masked"):
        tinyenc.Trainer(2, 3, config_with()).step(x, np.ma.masked_greater(target, 0.5))


@pytest.mark.cuda
def test_a_step_never_waits_and_can_be_captured():
    eager, captured = (tcnn.Trainer(2, 3, config_with(STACKS["usual"])) for _ in range(2))
    x, target = (torch.tensor(array, device="cuda") for array in batch(0))
    captured.step(x, target)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        loss = captured.step(x, target)
    for _ in range(5):
        graph.replay()
    expected = [eager.step(x, target) for _ in range(6)]
    assert captured.n_steps == 6
    assert loss.item() == pytest.approx(expected[-1].item(), rel=1e-2)


@pytest.mark.cuda
def test_a_pending_loss_behaves_as_a_float_and_outlives_its_trainer():
    trainer = tinyenc.Trainer(2, 3, config_with(), device="cuda")
    first, second = (trainer.step(*batch(0)) for _ in range(2))
    del trainer
    total = first
    total += second
    assert second < first and total == float(first) + float(second)
    assert f"{first:.3f}" == f"{float(first):.3f}" and np.mean([first, second]) == total / 2


@pytest.mark.unsanitized
@pytest.mark.parametrize("architecture", [75, 90])
def test_the_kernels_compile(architecture):
    try:
        _core.nvrtc_architectures()
    except _core.CudaError as error:
        pytest.skip(str(error))
    names = set()
    pairs = zip(
        ["L2", "RelativeL2Luminance", "LogL1"],
        ["usual", "every-wrapper", "uneven-composite"],
        strict=True,
    )
    for otype, stack in pairs:
        loss, _ = _core.build_loss(json.dumps({"otype": otype}), False)
        optimizer, _ = _core.build_optimizer(
            json.dumps(STACKS[stack]), ParamsLayout(640, (256, 256)), False
        )
        names.update(_core.compile_training_kernels(loss, optimizer, architecture))
    assert {name.removeprefix("tinyenc_") for name in names} == {
        "evaluate_loss",
        "sum_values",
        "begin_step",
        "sum_squares",
        "update_moment",
        "update_params",
        "round_params",
    }
