"""Skips, gains, constants and output units in everything that runs a model."""

import pickle

import numpy as np
import pytest
import torch

import reference
import tinyenc
import tinyenc.torch as tcnn
import vectors
from models.model_cases import GAINS, GRID, SHARP, SINE, UNITS, ModelCase, mlp

NETWORK = mlp([12, 7], SINE, SHARP, skips=[2], **GAINS, **UNITS)
CONFIG = {"encoding": GRID, "network": NETWORK}


@pytest.fixture(scope="module")
def case():
    return ModelCase(3, 3, GRID, NETWORK)


@pytest.fixture(scope="module")
def inputs(case):
    inputs = case.inputs(torch.float32, 40, moves_params=True)
    case.model.layers(inputs["params"])[1].matrix[2] = 0
    return inputs


def module_with(params, device):
    module = tcnn.NetworkWithInputEncoding(3, 3, GRID, NETWORK, device=device)
    module.params.data.copy_(params)
    return module


@pytest.mark.parametrize("is_portable", [False, True])
def test_pytorch_has_every_derivative(case, inputs, is_portable, device):
    module = pickle.loads(pickle.dumps(module_with(inputs["params"], device)))
    module.portable = is_portable

    def function(x, params, max_level=None):
        return torch.func.functional_call(module, {"params": params.float()}, x)

    found = reference.evaluate(function, **{key: each.to(device) for key, each in inputs.items()})
    case.assert_close(
        {key: each.cpu() for key, each in found.items()}, case.expected(inputs), torch.float32
    )


def test_the_output_is_float32_when_compiled_mapped_or_under_autocast(case, inputs, device):
    module, x = module_with(inputs["params"], device), inputs["x"].to(device)
    compiled = torch.compile(module, backend="aot_eager", fullgraph=True)
    for function in module, compiled, torch.func.vmap(module), torch.autocast(device)(module):
        y = function(x)
        assert y.dtype == module.dtype == torch.float32
        (dparams,) = torch.autograd.grad(y, module.params, inputs["dy"].to(device))
        case.assert_close(
            {"y": y.detach().cpu(), "dparams": dparams.cpu()}, case.expected(inputs), y.dtype
        )


def test_jax_has_the_gradient_on_both_routes(case, inputs):
    jax = pytest.importorskip("jax")
    from tinyenc.jax import apply

    x, params, dy = (inputs[key].numpy() for key in ("x", "params", "dy"))
    for is_portable in (False, True):
        with jax.default_device(jax.devices("cpu")[0]):
            y, pull_back = jax.vjp(
                jax.jit(lambda p, x, own=is_portable: apply(case.model, x, p, portable=own)),
                params,
                x,
            )
            found = dict(zip(("y", "dparams", "dx"), (y, *pull_back(dy)), strict=True))
        found = {key: torch.tensor(np.asarray(each)) for key, each in found.items()}
        case.assert_close(found, case.expected(inputs), torch.float32)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize(("loss", "size"), [("L2", 1), ("L2", 1e4), ("L2", 1e-4), ("L1", 1e4)])
def test_a_trainers_step_follows_the_gradient_in_any_units(inputs, loss, size, dtype, device):
    units = {key: [size * each for each in values] for key, values in UNITS.items()}
    case, rate = ModelCase(3, 3, GRID, NETWORK | units), 100 / size ** (2 if loss == "L2" else 1)
    optimizer = {"otype": "SGD", "learning_rate": rate, "l2_reg": 0}
    config = case.model.hyperparams() | {"loss": {"otype": loss}, "optimizer": optimizer}
    trainer = tcnn.Trainer(3, 3, config, dtype=dtype, device=device)
    params, x, target = (
        inputs["params"].double().requires_grad_(),
        inputs["x"],
        size * (inputs["dy"] + 20),
    )
    trainer.params = inputs["params"].to(device)
    found = float(trainer.step(x.to(device), target.to(device)))

    errors = case.reference(x, params) - target
    expected = (errors.square() if loss == "L2" else errors.abs()).mean()
    assert found == pytest.approx(expected.item(), rel=1e-3)
    step = {"dparams": (inputs["params"] - trainer.params.cpu()) / rate}
    case.assert_close(
        step,
        {"dparams": torch.autograd.grad(expected, params)[0]},
        dtype if device == "cuda" else torch.float32,
    )


def test_the_optimizer_counts_gains_among_the_matrices(case, inputs):
    module = module_with(inputs["params"], "cpu")
    optimizer = tcnn.Optimizer(module, {"otype": "Adam", "optimize_non_matrix_params": False})
    module.params.grad = torch.ones_like(module.params)
    optimizer.step()
    moved = (module.params != inputs["params"]).nonzero().flatten()
    assert moved.tolist() == list(range(case.model.levels[0].offset))


def test_exports_hold_the_finished_matrices(case, inputs, tmp_path):
    x, params = inputs["x"].numpy(), inputs["params"].numpy()
    plain = tinyenc.create_model(3, 3, CONFIG | {"network": NETWORK | {"weight_norm": False}})
    header, raw = tinyenc.export.cuda(tmp_path, case.model, params)
    values = np.fromfile(raw, "<f4")
    vectors.assert_close(plain.forward(x, values), case.expected(inputs)["y"], 2e-4)
    other, _ = tinyenc.export.cuda(tmp_path / "plain", plain, values)
    assert header.read_bytes() == other.read_bytes()

    folders = ("a", case.model, params), ("b", plain, values)
    files = (tinyenc.export.slang(tmp_path / name, *rest) for name, *rest in folders)
    assert all(a.read_bytes() == b.read_bytes() for a, b in zip(*files, strict=True))


def test_an_onnx_export_gives_the_same_values(case, inputs, tmp_path):
    from portable.in_onnx import run

    (path,) = tinyenc.export.onnx(tmp_path / "model.onnx", case.model, inputs["params"])
    vectors.assert_close(run(path, inputs["x"].numpy())[0], case.expected(inputs)["y"], 2e-4)
