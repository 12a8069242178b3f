import json
import subprocess
import sys
import warnings

import jsonschema
import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

import tinyenc
import vectors
from checkpoint.files import NETWORK, SMALL, description_of, redescribe, save_small
from tinyenc import _core
from tinyenc.checkpoint._container import read, write
from tinyenc.checkpoint._loading import load_contents
from tinyenc.checkpoint._tensor import Tensor
from tinyenc.config import _factory

DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def recorded_encoding(name):
    meta, arrays = vectors.load(name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return tinyenc.create(meta["n_input_dims"], meta["config"]), arrays["x"]


@pytest.mark.parametrize("name", vectors.names())
def test_every_encoding_comes_back_bit_for_bit_in_every_type(path, name):
    encoding, x = recorded_encoding(name)
    # The few large tables are of kinds that small ones cover in every type.
    for dtype in DTYPES if encoding.n_params < 2**22 else DTYPES[:1]:
        tensor = (torch.from_numpy(vectors.params(encoding.n_params)).double() / 3).to(dtype)
        params = (tensor.float() if dtype == torch.bfloat16 else tensor).numpy()
        tinyenc.save(path, encoding, tensor if dtype == torch.bfloat16 else params)
        loaded, found = tinyenc.load(path)
        assert loaded == encoding
        assert found.dtype == params.dtype
        assert np.array_equal(found.view(np.uint8), params.view(np.uint8))
        assert loaded.forward(x, found).tobytes() == encoding.forward(x, params).tobytes()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_16_bit_value_is_kept(path, dtype):
    config = {"otype": "Permuto", "n_levels": 1, "log2_hashmap_size": 15}
    bits = torch.arange(-(2**15), 2**15).to(torch.int16)
    tinyenc.save(path, tinyenc.create(2, config), bits.view(dtype))
    assert torch.equal(safetensors.torch.load_file(path)["params"].view(torch.int16), bits)
    model = load_contents(path)
    assert f"torch.{model.stored_dtype}" == str(dtype)
    expected = bits.view(dtype).float() if dtype == torch.bfloat16 else bits.view(dtype)
    assert model.params.tobytes() == expected.numpy().tobytes()


@pytest.mark.parametrize(
    "disguise",
    [
        lambda values: np.repeat(values, 2)[::2],
        lambda values: values[::-1].copy()[::-1],
        lambda values: values.astype(">f4"),
        lambda values: np.frombuffer(values.tobytes(), np.float32),
        lambda values: values.tolist(),
        lambda values: torch.nn.Parameter(torch.from_numpy(values)),
        lambda values: torch.from_numpy(np.repeat(values, 2))[::2],
    ],
)
def test_params_are_saved_whatever_their_layout(path, disguise):
    encoding, params = save_small(path)
    tinyenc.save(path, encoding, disguise(params))
    found = tinyenc.load(path)[1]
    assert np.array_equal(found, params)
    assert found.flags.writeable


def test_a_table_too_large_for_huge_pages(path, monkeypatch):
    monkeypatch.setattr("tinyenc.checkpoint._tensor._HUGE_PAGES_UP_TO", 0)
    _, params = save_small(path)
    found = tinyenc.load(path)[1]
    assert np.array_equal(found, params)
    assert found.flags.writeable


def test_alignment_is_kept_and_an_encoding_may_have_no_params(path):
    encoding = tinyenc.create(3, {"otype": "SphericalHarmonics", "degree": 3}, alignment=16)
    tinyenc.save(path, encoding)
    loaded, params = tinyenc.load(path)
    assert (loaded, loaded.n_output_dims, params.shape) == (encoding, 16, (0,))


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        (np.zeros(47), ValueError, r"params: expected the shape \(48,\), got \(47,\)"),
        (np.zeros((24, 2)), ValueError, r"got \(24, 2\)"),
        (None, ValueError, r"expected the shape \(48,\)"),
        (np.zeros(48, np.int32), TypeError, "params: expected one of float16.*got int32"),
        (torch.zeros(48, dtype=torch.int64), TypeError, "got int64"),
    ],
)
def test_wrong_params_write_nothing(path, params, error, message):
    with pytest.raises(error, match=message):
        tinyenc.save(path, tinyenc.create(2, SMALL), params)
    assert not list(path.parent.iterdir())


def test_metadata_comes_back(path):
    metadata = {"note": 'é"\n\udcff', "big": 2**70, "runs": [{"ok": True, "x": None}], "crc32": 1}
    save_small(path, metadata=metadata | {"loss": torch.tensor(0.5), "box": np.arange(2)})
    assert tinyenc.read_metadata(path) == metadata | {"loss": 0.5, "box": [0, 1]}
    save_small(path)
    assert tinyenc.read_metadata(path) == {}


def test_metadata_is_not_held_to_the_limits_of_a_config(path):
    metadata = {"huge": -(10**400), "many": [0] * 300_000, "\ud83d": "\U0001f600\\ud800 \ud83d"}
    save_small(path, metadata=metadata)
    assert tinyenc.read_metadata(path) == metadata
    encoding = tinyenc.create(2, {"otype": "OneBlob"})
    tinyenc.save(path, {"metadata": encoding}, metadata=metadata)
    assert tinyenc.read_metadata(path) == metadata
    assert tinyenc.load(path)[0] == encoding


def test_metadata_that_would_not_come_back_is_refused(path):
    endless = {}
    endless["again"] = endless
    for metadata, message in [
        ({"a": [1, float("nan")]}, r"metadata.a\[1\]: expected a finite number"),
        ({"a": {1: 2}}, "metadata.a: expected keys that are strings, got 1"),
        ({"a": object()}, "metadata.a: expected a value that JSON can hold"),
        ("text", "metadata: expected a mapping"),
        (endless, "nesting"),
        ({"a": '"' * (5 << 20)}, "expected a header of at most"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            save_small(path, metadata=metadata)
    assert not path.exists()


def test_the_file_is_plain_safetensors_as_the_manual_and_the_schema_describe_it(path):
    encoding, params = save_small(path)
    assert np.array_equal(safetensors.numpy.load_file(path)["params"], params)
    description = description_of(path)
    assert description["encoding"] == encoding.hyperparams()
    assert description["levels"] == [{"scale": 1, "rows": 8}, {"scale": 3, "rows": 16}]
    schema = json.loads((vectors.DATA.parents[1] / "schemas/checkpoint.schema.json").read_text())
    jsonschema.validate(description, schema)
    assert not jsonschema.Draft202012Validator(schema).is_valid(description | {"alignment": 0})
    redescribe(path, lambda description: None)
    assert description_of(path) == description


def test_equal_checkpoints_have_equal_bytes(path):
    contents = set()
    for _ in range(8):
        save_small(path, metadata={"a": 1, "b": 2})
        contents.add(path.read_bytes())
    assert len(contents) == 1


def test_a_whole_module_comes_back_and_load_gives_its_table(path):
    encoding = tinyenc.create(2, SMALL, alignment=16)
    network = _factory.canonical_form("network", NETWORK)
    params = vectors.params(2 * 16 * 16 + 48)
    whole = tinyenc.create_model(2, 3, {"encoding": SMALL, "network": NETWORK})
    tinyenc.save(path, whole, params, metadata={"step": 7})
    model = load_contents(path, config={"encoding": SMALL, "network": NETWORK}, n_output_dims=3)
    assert (model.encoding, model.network, model.n_output_dims) == (encoding, network, 3)
    assert model.metadata == {"step": 7}
    assert np.array_equal(model.params, params)
    alone, table = tinyenc.load(path)
    assert alone == tinyenc.create(2, SMALL)
    assert np.array_equal(table, params[-48:])


def test_the_container_holds_any_named_tensors(path):
    arrays = {"filter": np.arange(24.0).reshape(2, 3, 4).T, "bias": np.ones(2, np.float16)}
    tensors = {name: Tensor.of(name, array) for name, array in arrays.items()}
    write(path, {"kind": "other", "metadata": {"a": 1}}, tensors)
    found = read(_core.Container(path), arrays)
    assert all(np.array_equal(found[name].to_numpy(), arrays[name]) for name in arrays)
    assert tinyenc.read_metadata(path) == {"a": 1}
    with pytest.raises(tinyenc.CheckpointError, match="got the kind 'other'"):
        tinyenc.load(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_input_dims": 3}, "n_input_dims: 3 was given, but the file has 2"),
        ({"config": SMALL | {"n_levels": 3}}, "encoding.n_levels: 3 was given, but the file has 2"),
        ({"key": "table"}, "key: 'table' was given"),
    ],
)
def test_arguments_that_contradict_our_file_are_an_error(path, arguments, message):
    encoding, _ = save_small(path)
    assert tinyenc.load(path, config=SMALL, n_input_dims=2)[0] == encoding
    with pytest.raises(tinyenc.CheckpointError, match=message):
        tinyenc.load(path, **arguments)


def test_importing_tinyenc_imports_no_reader():
    slow = "{'numpy', 'pydantic', 'safetensors', 'msgpack', 'torch'}"
    code = f"import sys, tinyenc; tinyenc.load; assert not {slow} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "config",
    [
        {"otype": "HashGrid", "n_levels": 8, "log2_hashmap_size": 14, "per_level_scale": 1.5},
        {"otype": "Permuto", "n_levels": 3, "log2_hashmap_size": 12, "base_scale": 1},
    ],
    ids=lambda config: config["otype"],
)
def test_a_table_saved_from_a_device_gives_its_outputs_on_the_cpu(path, device, config, dtype):
    from tinyenc.torch import Encoding

    module = Encoding(3, config, dtype=torch.float32, device=device)
    table = torch.from_numpy(vectors.params(len(module.params))).to(device, dtype)
    x = np.random.default_rng(0).random((1000, 3), np.float32)
    with torch.no_grad():
        module.params.copy_(table)
        y = module(torch.from_numpy(x).to(device))
    assert y.device.type == device
    tinyenc.save(path, tinyenc.create(3, config), table)
    encoding, params = tinyenc.load(path)
    assert np.array_equal(params, table.float().cpu().numpy())
    vectors.assert_close(encoding.forward(x, params), y.cpu(), 1e-5)
