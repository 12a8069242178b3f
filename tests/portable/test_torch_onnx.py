"""`torch.onnx.export` of a user's model that holds our modules."""

import pytest
import torch

import samples
import tinyenc.torch as tcnn
from portable.in_onnx import run
from pytorch import common
from pytorch.common import assert_close, filled, points
from tinyenc.portable._network import ACTIVATIONS

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning"
)


class Radiance(torch.nn.Module):
    def __init__(self):
        super().__init__()
        grid, mlp = samples.grid(n_levels=3), {"n_neurons": [8], "use_bias": True}
        self.density = filled(tcnn.NetworkWithInputEncoding(3, 2, grid, mlp, device="cpu"))
        self.density.max_level = 0.7
        self.view = tcnn.Encoding(3, {"otype": "SphericalHarmonics", "degree": 2}, device="cpu")
        self.colour = torch.nn.Linear(6, 3)

    def forward(self, x):
        return self.colour(torch.cat([self.density(x), self.view(x)], -1))


class Normals(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.field = common.model("cpu")

    def forward(self, x):
        return self.field.value_and_gradient(x)


def export(module, x, path, dynamo, opset=18):
    options = {"input_names": ["x"], "opset_version": opset, "verbose": False}
    if dynamo:
        options |= {"dynamo": True, "dynamic_shapes": ({0: torch.export.Dim("points")},)}
    else:
        options |= {"dynamic_axes": {"x": {0: "points"}}}
        options |= {"dynamo": False} if torch.__version__ >= "2.5" else {}
    torch.onnx.export(module.eval(), (x,), str(path), **options)
    return path


both_exporters = pytest.mark.parametrize(
    "dynamo", [False, pytest.param(True, marks=common.needs_torch("2.9"))]
)


@both_exporters
def test_a_users_model_takes_any_batch(dynamo, tmp_path):
    module, x = Radiance(), points(7, 2, 3)
    path = export(module, points(4, 2, 3, seed=1), tmp_path / "a.onnx", dynamo)
    assert_close(torch.from_numpy(run(path, x)[0]), module(x))
    with common.native_calls() as calls:
        module(x)
    assert calls


@pytest.mark.exhaustive
@both_exporters
@pytest.mark.parametrize("name", [name for name in samples.SAMPLES if name != "empty"])
def test_every_encoding(name, dynamo, tmp_path):
    module = filled(tcnn.Encoding(*samples.SAMPLES[name], device="cpu"))
    x = 3 * points(7, module.n_input_dims) - 1
    path = export(module, x[:4], tmp_path / "a.onnx", dynamo)
    assert_close(torch.from_numpy(run(path, x)[0]), module(x), 5e-5)


@pytest.mark.parametrize("dynamo", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_every_activation(dynamo, tmp_path):
    configs = [{"n_hidden_layers": 0, "output_activation": each} for each in ACTIVATIONS]
    module = torch.nn.Sequential(*(filled(tcnn.Network(2, 2, c, device="cpu")) for c in configs))
    x = points(4, 2)
    path = export(module, x, tmp_path / "a.onnx", dynamo)
    assert_close(torch.from_numpy(run(path, x)[0]), module(x))


def test_normals_are_refused_by_name(tmp_path):
    with pytest.raises(RuntimeError, match="value_and_gradient"):
        export(Normals(), points(4, 3), tmp_path / "a.onnx", dynamo=False)


@common.needs_torch("2.9")
def test_a_portable_program_from_torch_export(tmp_path):
    module, x = common.encoding("cpu"), points(4, 3)
    module.portable = True
    program = torch.export.export(module.eval(), (x,))
    torch.onnx.export(program, (x,), tmp_path / "a.onnx", dynamo=True, verbose=False)
    assert_close(torch.from_numpy(run(tmp_path / "a.onnx", x)[0]), module(x))


def test_a_hash_needs_no_recent_opset(tmp_path):
    module, x = common.encoding("cpu"), points(4, 3)
    path = export(module, x, tmp_path / "a.onnx", False, opset=13)
    assert_close(torch.from_numpy(run(path, x)[0]), module(x))
