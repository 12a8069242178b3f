"""Checkpoints whose tables are stored in 8 bits."""

import numpy as np
import pytest
import safetensors.numpy
import torch

import tinyenc
import tinyenc.torch as tcnn
from checkpoint.files import NETWORK, SMALL, description_of, join, redescribe, split
from samples import SAMPLES
from tinyenc.cli import main

ONE_LEVEL = {"otype": "HashGrid", "n_levels": 1, "base_resolution": 50, "n_features_per_level": 4}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rounded.safetensors"


def save_model(path, dtype="f4"):
    model = tinyenc.create_model(2, 3, {"encoding": SMALL, "network": NETWORK})
    params = np.random.default_rng(0).normal(size=model.n_params).astype(dtype)
    tinyenc.save(path, model, params, table_bits=8)
    return model, params


def round_trip(path, make_values):
    encoding = tinyenc.create(2, ONE_LEVEL)
    values = make_values(np.random.default_rng(0), encoding.n_params).astype(np.float32)
    tinyenc.save(path, encoding, values, table_bits=8)
    return values.astype(float), tinyenc.load(path)[1].astype(float)


@pytest.mark.parametrize("name", SAMPLES)
def test_every_encoding_comes_back_close_and_then_stays_as_it_is(name, path):
    encoding = tinyenc.create(*SAMPLES[name])
    params = np.random.default_rng(0).normal(size=encoding.n_params).astype(np.float32)
    tinyenc.save(path, encoding, params, table_bits=8)
    loaded, found = tinyenc.load(path)
    assert loaded == encoding and found.dtype == np.float32
    np.testing.assert_allclose(found, params, atol=0.1)
    assert ("table_bits" in description_of(path)) == (encoding.n_params > 0)
    tinyenc.save(path, loaded, found, table_bits=8)
    assert np.array_equal(tinyenc.load(path)[1], found)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_the_file_is_as_the_manual_says(dtype, path):
    model, params = save_model(path, dtype)
    tensors = safetensors.numpy.load_file(path)
    n_network = len(tensors["params"])
    assert np.array_equal(tensors["params"], params[:n_network].astype(np.float32))
    parts = [tensors["params"]]
    for level, scale in zip(model.levels, tensors["params.scales"], strict=True):
        codes = tensors["params.codes"][level.offset - n_network :][: level.rows * level.n_features]
        parts.append(np.interp(codes, np.arange(0, 256, 17), scale))
    np.testing.assert_allclose(tinyenc.load_model(path)[1], np.concatenate(parts), rtol=1e-7)


@pytest.mark.parametrize("size", [1e-30, 1, 1e37])
def test_the_error_is_less_than_that_of_even_steps(size, path):
    values, found = round_trip(path, lambda random, n: size * random.laplace(size=n))
    assert np.std(found - values) < 0.7 * np.ptp(values) / 255 / np.sqrt(12)


@pytest.mark.parametrize("choices", [[0], [-7.1], [1e-45, 0], [-3.4e38, 0.1, 0.3, 3.4e38]])
def test_a_level_of_few_different_values_is_exact(choices, path):
    assert np.array_equal(*round_trip(path, lambda random, n: random.choice(choices, n)))


def test_outliers_are_kept_and_leave_the_other_values_their_precision(path):
    outliers = [1e3, -1e6, 1e30]
    values, found = round_trip(path, lambda random, n: np.r_[outliers, random.normal(size=n - 3)])
    assert np.array_equal(found[:3], values[:3]) and np.std(found - values) < 0.01


def test_values_far_from_zero_and_from_each_other_keep_their_precision(path):
    values, found = round_trip(path, lambda r, n: r.normal(size=n) + r.choice([1e4, 9e4], n))
    assert np.std(found - values) < 0.02


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "inf"), (1e300, "inf")])
def test_a_table_that_is_not_finite_is_refused(value, name, path):
    model, params = save_model(path, "f8")
    before, params[-1] = path.read_bytes(), value
    with pytest.raises(ValueError, match=f"params, level 1: expected finite .*{name}"):
        tinyenc.save(path, model, params, table_bits=8)
    assert path.read_bytes() == before
    with pytest.raises(ValueError, match="table_bits: expected 8"):
        tinyenc.save(path, model, params, table_bits=4)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e9])
def test_a_damaged_scale_is_refused_with_or_without_its_checksum(value, path):
    save_model(path)
    header, data = split(path)
    end = header["params.scales"]["data_offsets"][1]
    join(path, header, data[: end - 4] + np.float32(value).tobytes() + data[end:])
    with pytest.raises(tinyenc.CheckpointError, match="CRC-32"):
        tinyenc.load_model(path)
    redescribe(path, lambda _: None)
    with pytest.raises(tinyenc.CheckpointError, match="the scale of level 1 is damaged"):
        tinyenc.load_model(path)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("params.codes", {"dtype": "I8"}, "expected U8"),
        ("params.codes", {"dtype": "F32"}, "bytes, which is not"),
        ("params", {"dtype": "I32"}, "expected F32"),
        ("params.scales", {"shape": [1, 32]}, "sizes disagree"),
    ],
)
def test_a_tensor_of_another_type_or_shape_is_refused(name, changes, message, path):
    save_model(path)
    header, data = split(path)
    join(path, header | {name: header[name] | changes}, data)
    redescribe(path, lambda _: None)
    with pytest.raises(tinyenc.CheckpointError, match=message):
        tinyenc.load_model(path)


@pytest.mark.parametrize(
    "change", [lambda d: d.pop("table_bits"), lambda d: d.update(table_bits=4)]
)
def test_a_description_that_does_not_match_is_refused(change, path):
    save_model(path)
    redescribe(path, change)
    with pytest.raises(tinyenc.CheckpointError, match=r"sizes disagree|table_bits: expected 8"):
        tinyenc.load_model(path)


def test_a_field_rounds_its_tables_and_nothing_else(path, capsys):
    model, params = save_model(path)
    rounded = tinyenc.load_model(path)[1]
    field = {"a": (model, params), "b": tinyenc.create(3, {"otype": "OneBlob"}), "box": params}
    tinyenc.save(path, field, table_bits=8)
    found = tinyenc.load_field(path)
    assert found.keys() == field.keys() and np.array_equal(found["box"], params)
    assert np.array_equal(found["a"][1], rounded)
    assert np.array_equal(tinyenc.load_model(path, key="a")[1], rounded)
    assert torch.equal(tcnn.load_field(path, device="cpu")["a"].params, torch.tensor(rounded))
    assert main(["inspect", str(path)]) == 0 and "8 bits" in capsys.readouterr().out
    with pytest.raises(ValueError, match="an array has the name"):
        tinyenc.save(path, field | {"a.params.codes": params}, table_bits=8)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_convert_rounds_a_module_of_any_type_and_keeps_it_rounded(dtype, path, tmp_path):
    module = tcnn.NetworkWithInputEncoding(2, 3, SMALL, NETWORK, device="cpu").to(dtype)
    torch.nn.init.uniform_(module.params, -1, 1, torch.Generator().manual_seed(0))
    module.save(tmp_path / "plain")
    assert main(["convert", str(tmp_path / "plain"), str(path), "--table-bits", "8"]) == 0
    assert main(["convert", str(path), str(tmp_path / "again")]) == 0
    assert description_of(tmp_path / "again")["table_bits"] == 8
    x = torch.tensor([[0.2, 0.7]])
    found = [tcnn.load(each, device="cpu")(x).float() for each in (path, tmp_path / "again")]
    assert torch.equal(*found)
    torch.testing.assert_close(found[0], module(x).float(), atol=0.05, rtol=0)


@pytest.mark.parametrize("key", [None, "part"])
def test_pytorch_rounds_a_module_and_a_field(key, path):
    model, params = save_model(path)
    rounded = tinyenc.load_model(path)[1]
    tinyenc.save(path, model, params)
    module = tcnn.load(path, device="cpu")
    field = torch.nn.ModuleDict({key: module}) if key else module
    tcnn.save(path, field, table_bits=8)
    assert np.array_equal(tcnn.load(path, key=key, device="cpu").params.detach(), rounded)
    assert np.array_equal(module.params.detach(), params)
    with pytest.raises(ValueError, match="table_bits: expected 8 or None"):
        tcnn.save(path, field, table_bits=4)


def test_convert_refuses_what_can_have_no_rounded_tables(path, tmp_path, capsys):
    tinyenc.save(path, tinyenc.create(3, {"otype": "OneBlob"}))
    command = ["convert", str(path), str(tmp_path / "out"), "--table-bits", "8"]
    assert main(command) == 1 and "has no tables" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main([*command, "--to", "torch"])
