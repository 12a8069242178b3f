"""A saved module or fit has the same values in every reader and export. test_cpp.py has C++."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import drawn
import tinyenc
import tinyenc.torch as tcnn
from export.fitted import FITS, fit
from export.header import Header
from export.shader import Shader
from tinyenc.cli import main
from vectors import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::tinyenc.ConfigWarning")


def seeds(count, *others):
    return pytest.mark.parametrize("saved", [*range(count), *others], indirect=True)


@pytest.fixture
def saved(request, tmp_path):
    path = tmp_path / "module.safetensors"
    if request.param in FITS:
        x, expected = fit(path, request.param)
        module, x = tcnn.load(path, device="cpu"), torch.from_numpy(x)
    else:
        module = drawn.module(request.param)
        module.save(path)
        x = drawn.points(module)
        expected = module(x).detach().numpy()

    def check(found, reader):
        found = found.detach().numpy() if isinstance(found, torch.Tensor) else found
        assert_close(np.array(found), expected, 2e-4, reader)

    model, params = tinyenc.load_model(path)
    params = params.astype(np.float32)
    return SimpleNamespace(module=module, path=path, x=x, check=check, model=model, params=params)


@seeds(24, *FITS)
def test_in_numpy_and_pytorch(saved, tmp_path):
    saved.check(saved.model.forward(saved.x.numpy(), saved.params), "load_model")
    saved.check(pickle.loads(pickle.dumps(saved.model)).forward(saved.x, saved.params), "pickle")
    saved.check(pickle.loads(pickle.dumps(saved.module))(saved.x), "a pickled module")
    tinyenc.save(tmp_path / "again.safetensors", saved.model, saved.params)
    for path in saved.path, tmp_path / "again.safetensors":
        loaded = tcnn.load(path, device="cpu")
        for loaded.portable in (False, True):
            saved.check(loaded(saved.x), path.name)


@seeds(12)
def test_as_part_of_a_field(saved, tmp_path):
    path, field = tmp_path / "field.safetensors", torch.nn.ModuleDict({"part": saved.module})
    tcnn.save(path, field)
    model, params = tinyenc.load_field(path)["part"]
    saved.check(model.forward(saved.x, params), "NumPy")
    saved.module.max_level = 0.0
    saved.check(tcnn.load_field(path, into=field)["part"](saved.x), "a new module")
    saved.check(saved.module(saved.x), "into=")


@seeds(12, *FITS)
def test_at_the_command_line(saved, tmp_path):
    x, y, converted = (str(tmp_path / name) for name in ("x.npy", "y.npy", "other.safetensors"))
    np.save(x, saved.x.numpy())
    assert main(["convert", str(saved.path), converted]) == 0
    assert main(["predict" if drawn.has_network(saved.model) else "encode", converted, x, y]) == 0
    saved.check(np.load(y), "the command")


@seeds(12)
def test_the_encoding_that_is_read_alone_keeps_its_levels_off(saved):
    encoding, table = tinyenc.load(saved.path)
    assert encoding.max_level == saved.module.max_level
    features = encoding.forward(saved.x, table)
    expected = encoding.with_max_level(None).forward(saved.x, table, max_level=encoding.max_level)
    assert np.array_equal(features, expected)


@seeds(12, *FITS)
def test_a_trainer_has_the_same_values_or_refuses(saved):
    is_cut = saved.module.max_level is not None and saved.module.max_level < 1
    if not drawn.has_network(saved.model) or is_cut:
        with pytest.raises(tinyenc.CheckpointError, match=r"max_level: a trainer|one network"):
            tinyenc.Trainer.load(saved.path, device="cpu")
    else:
        saved.check(tinyenc.Trainer.load(saved.path, device="cpu").predict(saved.x), "trainer")


@seeds(6, *FITS)
def test_in_jax(saved):
    apply, jit = pytest.importorskip("tinyenc.jax").apply, pytest.importorskip("jax").jit
    for portable in False, True:
        function = jit(lambda x, params, p=portable: apply(saved.model, x, params, portable=p))
        saved.check(function(saved.x.numpy(), saved.params), f"portable={portable}")


@seeds(12, *FITS)
def test_in_onnx(saved, tmp_path):
    from portable.in_onnx import run

    assert main(["export", str(saved.path), "--onnx", str(tmp_path / "a.onnx")]) == 0
    saved.check(run(tmp_path / "a.onnx", saved.x)[0], "ONNX")


@seeds(3, *FITS)
def test_in_a_cuda_header(saved, tmp_path):
    dy = torch.zeros(len(saved.x), saved.model.n_output_dims)
    saved.check(Header(tmp_path, saved.model, saved.params)("per_thread", saved.x, dy)["y"], "CUDA")


@seeds(3, *FITS)
def test_in_slang(saved, vulkan, tmp_path):
    x, dy = saved.x.numpy(), np.zeros((len(saved.x), saved.model.n_output_dims))
    shader = Shader(vulkan, tmp_path, saved.model, saved.params)
    saved.check(shader(x, dy, x, saved.params).y, "Slang")


@seeds(1, *FITS)
def test_the_command_exports_the_files_that_are_run_above(saved, tmp_path):
    by_command, by_call = tmp_path / "command", tmp_path / "call"
    for target in "cuda", "slang":
        assert main(["export", str(saved.path), f"--{target}", str(by_command / target)]) == 0
        for file in getattr(tinyenc.export, target)(by_call / target, saved.model, saved.params):
            assert (by_command / target / file.name).read_bytes() == file.read_bytes()
