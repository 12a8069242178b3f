import json

import numpy as np
import pytest
import torch

import tinyenc
import tinyenc.torch as tcnn
import vectors
from pytorch import common
from pytorch.common import assert_close, points

RECORDED = vectors.DATA / "checkpoint"


@pytest.mark.parametrize("cast", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("make", [common.encoding, common.network, common.model])
def test_a_saved_module_comes_back_whole(make, cast, device, tmp_path):
    module = make(device, None).to(cast)
    module.seed, module.max_level, module.loss_scale = 5, 0.6, 32
    module.save(tmp_path / "module.safetensors")
    loaded = tcnn.load(tmp_path / "module.safetensors", device=device)

    assert type(loaded) is type(module)
    assert repr(loaded) == repr(module)
    assert (loaded.max_level, loaded.loss_scale) == (0.6, 32)
    assert loaded.params.requires_grad
    torch.testing.assert_close(loaded.params, module.params, rtol=0, atol=0)
    x = points(9, 3, device=device)
    assert torch.equal(loaded(x), module(x))


def test_the_numpy_api_and_modules_read_each_other(tmp_path):
    module, x, path = common.model("cpu"), points(9, 3), tmp_path / "file.safetensors"
    module.save(path)
    encoding, table = tinyenc.load(path)
    assert np.array_equal(table, module.params.detach()[768:])

    tinyenc.save(path, encoding, table)
    loaded = tcnn.load(path, device="cpu")
    assert isinstance(loaded, tcnn.Encoding)
    assert np.array_equal(loaded(x).detach(), encoding.forward(x.numpy(), table))


@pytest.mark.filterwarnings("ignore::tinyenc.ConfigWarning")
@pytest.mark.parametrize("name", ["state_dict.pt", "trainer.json", "trainer.msgpack"])
def test_files_of_tiny_cuda_nn_load_as_whole_modules(name, device):
    config = json.loads((RECORDED / "config.json").read_text())
    module = tcnn.load(
        RECORDED / name, config=config, n_input_dims=2, n_output_dims=1, device=device
    )
    assert isinstance(module, tcnn.NetworkWithInputEncoding)
    assert module.params.dtype == torch.float32
    with np.load(RECORDED / "expected.npz") as expected:
        x, y = torch.from_numpy(expected["x"]), torch.from_numpy(expected["y"])
    assert_close(module(x.to(device)), y, 5e-3)


@pytest.mark.parametrize("make", [common.model, lambda device: tcnn.ContinuousConv(1, 2)])
def test_a_module_is_saved_with_metadata(make, tmp_path):
    module, path = make("cpu"), tmp_path / "file.safetensors"
    module.save(path, metadata={"step": 7})
    assert tinyenc.read_metadata(path)["step"] == 7
    assert tcnn.load(path).hyperparams() == module.hyperparams()
    with pytest.raises(TypeError, match="metadata: expected a mapping, got list"):
        module.save(path, metadata=[7])


def test_a_whole_model_passes_between_numpy_and_pytorch(tmp_path):
    module, x, path = common.biased("cpu"), points(9, 3), tmp_path / "file.safetensors"
    module.save(path)
    model, params = tinyenc.load_model(path)
    assert np.array_equal(model.forward(x.numpy(), params), module(x).detach())
    tinyenc.save(path, model, params)
    assert torch.equal(tcnn.load(path, device="cpu")(x), module(x))


def test_bad_attributes_are_the_fault_of_the_file(tmp_path):
    path = tmp_path / "file.safetensors"
    metadata = {"tinyenc.torch": {"dtype": "load"}}
    tinyenc.save(path, tinyenc.create(3, {"otype": "Identity"}), metadata=metadata)
    with pytest.raises(tinyenc.CheckpointError, match=r"file\.safetensors: .*dtype: expected"):
        tcnn.load(path)
