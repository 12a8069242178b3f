"""Every release must load what the earlier ones stored. Add folders, but never change one."""

import pickle
import pickletools
import pkgutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import tinyenc
import tinyenc.torch as tcnn
import tinyenc.torch.rays as rays
from pytorch import common
from pytorch.common import assert_close
from tinyenc.cli import main

FOLDER = Path(__file__).parent / "released"


def every(*patterns):
    paths = sorted(path for pattern in patterns for path in FOLDER.glob(f"*/{pattern}"))
    return pytest.mark.parametrize(
        "path", paths, ids=lambda path: path.relative_to(FOLDER).as_posix()
    )


def assert_gives_its_output(function, path):
    with np.load(path.with_name("expected.npz")) as expected:
        x, y = torch.from_numpy(expected["x"]), torch.from_numpy(expected[path.stem])
    assert_close(function(x, x) if path.stem == "convolution" else function(x), y)


def of_tensors(model, params):
    return lambda x: torch.from_numpy(model.forward(x.numpy(), params))


@every("encoding.safetensors", "network.safetensors", "model.safetensors", "conv*.safetensors")
def test_a_checkpoint_loads_and_is_saved_as_it_was(path, tmp_path):
    module = tcnn.load(path, device="cpu")
    assert_gives_its_output(module, path)
    if path.stem != "convolution":
        assert_gives_its_output(of_tensors(*tinyenc.load_model(path)), path)
    module.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


@every("training/*.safetensors")
def test_a_run_resumes_with_its_optimizers_state(path):
    trainer, x = tinyenc.Trainer.load(path), np.load(path.with_name("expected.npz"))["x"]
    trainer.step(x, x[:, :1])
    assert_gives_its_output(lambda x: torch.from_numpy(trainer.predict(x.numpy())), path)


@every("trainer.safetensors")
def test_a_run_goes_on_for_three_steps(path):
    trainer, x = tinyenc.Trainer.load(path), np.load(path.with_name("expected.npz"))["x"]
    for _ in range(3):
        trainer.step(x, x[:, :2])
    assert_gives_its_output(lambda x: torch.from_numpy(trainer.predict(x.numpy())), path)


@every("field.safetensors")
def test_a_field_loads_with_its_arrays(path):
    field = tcnn.load_field(path, device="cpu")
    assert_gives_its_output(field["model"], path)
    assert np.array_equal(field["box"], np.load(path.with_name("expected.npz"))["x"])


@every("rounded.safetensors")
def test_tables_in_8_bits_load_and_are_saved_as_they_were(path, tmp_path):
    module = tcnn.load(path, device="cpu")
    assert_gives_its_output(module, path)
    assert_gives_its_output(of_tensors(*tinyenc.load_model(path)), path)
    module.save(tmp_path / "again", table_bits=8)
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


@every("scene.safetensors", "scene.pth")
def test_a_scene_loads_with_its_occupancy_grid(path):
    if path.suffix == ".pth":
        scene = torch.load(path, weights_only=False)
    else:
        field = tcnn.load(path.with_name("encoding.safetensors"), device="cpu")
        field.params.detach().zero_()
        grid = rays.OccGridEstimator([0, 0, 0, 1, 1, 1], resolution=8, levels=2)
        scene = torch.nn.ModuleDict({"field": field, "grid": grid})
        tcnn.load_field(path, into=scene)

    def render(x):
        directions = torch.eye(3)[0].expand_as(x)
        origins = x - directions
        indices, *ends = scene.grid.sampling(origins, directions, render_step_size=0.1)
        y = scene.field(rays.sample_points(origins, directions, *ends, indices)[0])
        matter = y[:, :3].sigmoid(), rays.truncated_exp(y[:, 3])
        return rays.rendering(*ends, indices, len(x), lambda *_: matter)[0]

    assert_gives_its_output(render, path)


@every("*fit.safetensors")
def test_a_fit_predicts_in_the_units_of_its_data(path, tmp_path):
    def predict(x):
        np.save(tmp_path / "x.npy", 40 * x.numpy() - 7)
        assert main(["predict", str(path), f"{tmp_path}/x.npy", f"{tmp_path}/y.npy"]) == 0
        return torch.from_numpy(np.load(tmp_path / "y.npy"))

    assert_gives_its_output(predict, path)
    assert main(["convert", str(path), f"{tmp_path}/new"]) == 0
    module = tcnn.load(tmp_path / "new", device="cpu")
    assert_gives_its_output(lambda x: module(40 * x - 7), path)


@every("*.pt")
def test_a_pickled_module_loads_and_is_pickled_again(path):
    module = torch.load(path, weights_only=False)
    assert_gives_its_output(module, path)
    assert_gives_its_output(pickle.loads(pickle.dumps(module)), path)


@every("*.pickle")
def test_a_pickled_encoding_or_model_loads(path):
    assert_gives_its_output(of_tensors(*pickle.loads(path.read_bytes())), path)


def test_pickled_configs_keep_their_keys():
    box, planes, network = pickle.loads((FOLDER / "0.3.0/configs.pkl").read_bytes())
    for config, name in (box, "model"), (planes, "encoding"):
        model, _ = tinyenc.load_model(FOLDER / f"0.3.0/{name}.safetensors")
        assert tinyenc.create(3, config).hyperparams() == model.encoding.hyperparams()
    assert list(network.skips) == [1] and network.activation.beta == 20


@common.needs_torch("2.11")  # PyTorch changes the format of the archive.
@every("*.pt2")
def test_an_exported_program_loads(path):
    assert_gives_its_output(torch.export.load(path).module(), path)


@pytest.mark.parametrize(
    "name",
    [
        "_function:Gradients",
        "_function:Level",
        "_function:SecondGradients",
        "_model:Layer",
        "config._diagnostics:Diagnostic",
        "schemas._models:Grid",
        "torch._modules:Module",
        "torch._modules:_NativeFacts",
        "torch._optimizer:_Layout",
        "training._loss:create_loss",
    ],
)
def test_what_other_pickles_of_a_release_name_is_still_there(name):
    """These are the results of calls, and the insides of losses and optimizers."""
    assert callable(pkgutil.resolve_name(f"tinyenc.{name}"))


def test_a_new_pickle_names_only_public_things(tmp_path):
    modules = [make("cpu") for make in (common.encoding, common.network, common.model)]
    for module in modules:
        module(common.points(2, 3))
    model = tinyenc.create_model(3, 1, {"encoding": common.SMOOTH, "network": common.MLP})
    convolutions = tcnn.ContinuousConv(1, 1), tcnn.ContinuousConvTranspose(1, 1)
    torch.save([*modules, *convolutions, model, model.encoding], tmp_path / "all.pt")
    with zipfile.ZipFile(tmp_path / "all.pt") as archive:
        operations = pickletools.genops(archive.read("all/data.pkl"))
    names = {name.replace(" ", ".") for code, name, _ in operations if code.name == "GLOBAL"}
    ours = {name for name in names if name.startswith("tinyenc")}
    public = {f"{each.__name__}.{name}" for each in (tinyenc, tcnn) for name in each.__all__}
    assert len(ours) == 7 and ours <= public
