"""State dicts, and nerfstudio's files as their description gives them; it wrote none of these."""

import argparse
import sys
import warnings
import zipfile
from collections import defaultdict, deque
from contextlib import suppress
from fractions import Fraction
from http import HTTPStatus

import numpy as np
import pytest
import safetensors.torch
import torch
from omegaconf import OmegaConf

import tinyenc
from checkpoint.files import SMALL, values
from tinyenc import CheckpointError, ConfigWarning

TABLE = torch.from_numpy(values(48)).float()
PROPOSAL = {"otype": "HashGrid", "n_levels": 5, "log2_hashmap_size": 17, "finest_resolution": 128}


def with_attribute(tensor):
    tensor.note = "kept by the training script"
    return tensor


def load_small(path, **arguments):
    return tinyenc.load(path, config=SMALL, n_input_dims=2, **arguments)[1]


@pytest.mark.parametrize(
    "save",
    [
        lambda path: torch.save({"params": TABLE}, path),
        lambda path: torch.save(torch.nn.Parameter(TABLE), path),
        lambda path: torch.save({"model": {"module.grid.params": TABLE.half()}, "step": 3}, path),
        lambda path: torch.save((3, {"grid.params": TABLE, "sh.params": torch.empty(0)}), path),
        lambda path: torch.save({"params": torch.stack([-TABLE, TABLE], 1)[:, 1]}, path),
        lambda path: torch.save({"params": with_attribute(TABLE.clone())}, path),
        lambda path: torch.save({"params": with_attribute(torch.nn.Parameter(TABLE))}, path),
        lambda path: torch.save({"a.params": TABLE, "b.params": TABLE.detach()}, path),
        lambda path: torch.save({"params": TABLE}, path, _use_new_zipfile_serialization=False),
        lambda path: safetensors.torch.save_file({"a.params": TABLE, "n": torch.tensor(1)}, path),
    ],
)
def test_the_ways_that_people_save_a_table(path, save):
    save(path)
    table = load_small(path)
    assert table.dtype == np.float32
    assert np.array_equal(table, TABLE)


def test_the_suffix_does_not_matter_and_bfloat16_is_widened(tmp_path):
    torch.save({"params": TABLE.bfloat16()}, tmp_path / "a.safetensors")
    assert np.array_equal(load_small(tmp_path / "a.safetensors"), TABLE.bfloat16().float())


def test_a_tensor_that_is_negated_lazily(path):
    torch.save({"params": TABLE.bfloat16()._neg_view()}, path)
    assert np.array_equal(load_small(path), -TABLE.bfloat16().float())


def test_several_candidates_are_listed_and_a_key_picks_one(path):
    torch.save({"model": {"sdf.params": TABLE, "rgb.params": torch.ones(5), "t": -TABLE}}, path)
    listing = "key= from\n  model.sdf.params: 48 values\n  model.rgb.params: 5 values$"
    for key in [None, "params", "df"]:
        with pytest.raises(CheckpointError, match=listing):
            load_small(path, key=key)
    for key in ["sdf", "sdf.params", "model.sdf.params"]:
        assert np.array_equal(load_small(path, key=key), TABLE)
    assert np.array_equal(load_small(path, key="model.t"), -TABLE)


def save_nerfstudio(path, grids, prefix="_model."):
    pipeline = {
        **grids,
        "field.max_res": torch.tensor(2048),
        "field.num_levels": torch.tensor(16),
        "field.log2_hashmap_size": torch.tensor(19),
        "field.mlp_head.tcnn_encoding.params": torch.zeros(9216),
        "field.direction_encoding.tcnn_encoding.params": torch.zeros(0),
        "proposal_networks.0.max_res": torch.tensor(128),
        "proposal_networks.0.num_levels": torch.tensor(5),
        "proposal_networks.0.log2_hashmap_size": torch.tensor(17),
    }
    rate = np.float64(0.01)
    checkpoint = {
        "step": 29999,
        "pipeline": {prefix + name: tensor for name, tensor in pipeline.items()},
        "optimizers": {"fields": {"state": {}, "param_groups": [{"lr": rate, "params": [0]}]}},
        "schedulers": {"fields": {"_last_lr": [rate]}},
    }
    torch.save(checkpoint, path)


@pytest.mark.parametrize(
    ("name", "weights", "prefix"),
    [
        ("field.mlp_base.model.params", 3072, "_model."),
        ("field.mlp_base_grid.tcnn_encoding.params", 0, "module._model."),
        ("field.mlp_base.params", 3072, "_model.module."),
    ],
)
def test_the_published_count_of_nerfacto_in_each_release(path, name, weights, prefix):
    params = torch.from_numpy(values(weights + 12196240)).float()
    save_nerfstudio(path, {name: params}, prefix)
    with pytest.raises(CheckpointError, match=f"{name}: {len(params):,} values\n.*mlp_head.*$"):
        tinyenc.load(path)
    encoding, table = tinyenc.load(path, key=prefix + name)
    assert encoding == tinyenc.create(3, {"otype": "HashGrid", "finest_resolution": 2048})
    assert np.array_equal(table, params[weights:])


def test_a_proposal_grid_and_one_that_departs_from_the_defaults(path):
    name = "proposal_networks.0.encoding.tcnn_encoding.params"
    expected = tinyenc.create(3, PROPOSAL)
    save_nerfstudio(path, {name: torch.zeros(expected.n_params)})
    assert tinyenc.load(path, key=name)[0] == expected

    save_nerfstudio(path, {name: torch.zeros(2 * expected.n_params)})
    with pytest.raises(CheckpointError, match=r"defaults were assumed.*pass config="):
        tinyenc.load(path, key=name)
    config = PROPOSAL | {"n_features_per_level": 4}
    assert tinyenc.load(path, key=name, config=config, n_input_dims=3)[0].n_output_dims == 20


def test_nerfstudios_own_grid_is_not_taken_for_a_table(path):
    save_nerfstudio(path, {"field.mlp_base.hash_table": TABLE.reshape(24, 2)})
    with pytest.raises(CheckpointError, match="pure-PyTorch"):
        load_small(path, key="hash_table")


def test_scalars_of_numpy_1_are_no_objects_to_warn_of(path):
    state = {"params": TABLE, "lr": np.float64(1)}
    torch.save(state, path, _use_new_zipfile_serialization=False)
    path.write_bytes(path.read_bytes().replace(b"numpy._core", b"numpy.core"))
    assert np.array_equal(load_small(path), TABLE)


def test_nothing_in_a_file_is_run(path):
    marker = path.with_name("marker")

    class MakesAFile:
        def __reduce__(self):
            return open, (str(marker), "w")

    torch.save({"params": TABLE, "extra": MakesAFile()}, path)
    with pytest.warns(ConfigWarning, match=r"left out, since making them could run code: .*open"):
        assert np.array_equal(load_small(path), TABLE)
    assert not marker.exists()


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("protocol", [2, 5])
def test_the_tensors_of_a_lightning_checkpoint_are_read_beside_its_objects(path, is_zip, protocol):
    settings = {
        "arguments": argparse.Namespace(rate=0.01, folder=path.parent),
        "config": OmegaConf.create({"model": {"widths": [1, 2]}}),
        "others": [np.eye(3), {1, 2}, deque([TABLE[:2].clone()]), torch.device("cpu"), range(3)],
        HTTPStatus.OK: Fraction(1, 3),
    }
    state = defaultdict(list, {"geometry.encoding.params": TABLE})
    options = {
        "pickle_protocol": protocol if is_zip else 2,
        "_use_new_zipfile_serialization": is_zip,
    }
    torch.save({"hyper_parameters": settings, "state_dict": state}, path, **options)
    with pytest.warns(ConfigWarning, match="left out.*: argparse.Namespace, pathlib"):
        assert np.array_equal(load_small(path), TABLE)


def test_a_whole_pickled_module_is_named(path):
    module = torch.nn.Module()
    module.params = torch.nn.Parameter(TABLE)
    torch.save(module, path)
    with pytest.raises(CheckpointError, match=r"inside an object \(torch.nn.*save the state_dict"):
        load_small(path)


def test_an_archive_without_checksums_and_one_from_a_big_endian_machine(path, monkeypatch):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save({"params": TABLE}, path)
    finally:
        torch.serialization.set_crc32_options(True)
    assert np.array_equal(load_small(path), TABLE)
    monkeypatch.setattr(sys, "byteorder", "big")
    torch.save({"params": torch.from_numpy(TABLE.numpy().byteswap())}, path)
    monkeypatch.undo()
    assert np.array_equal(load_small(path), TABLE)


def test_any_cut_or_changed_byte_gives_a_table_or_an_error(path):
    """The oldest format has no checksum, so its damage reaches the reader of the pickle."""
    torch.save({"params": TABLE}, path, _use_new_zipfile_serialization=False)
    whole, random = path.read_bytes(), np.random.default_rng(0)
    for at in range(0, len(whole), 3):
        path.write_bytes(whole[:at])
        with pytest.raises(CheckpointError):
            load_small(path)
        path.write_bytes(whole[:at] + random.bytes(1) + whole[at + 1 :])
        with warnings.catch_warnings(), suppress(CheckpointError):
            warnings.simplefilter("ignore")
            assert load_small(path).shape == (48,)


def test_a_pickle_without_end_is_refused(path, monkeypatch):
    monkeypatch.setattr("tinyenc.checkpoint.foreign._pickle.MAX_INSTRUCTIONS", 1000)
    torch.save({"params": TABLE, "log": [None] * 1000}, path)
    with pytest.raises(CheckpointError, match="more than 1,000 instructions"):
        load_small(path)


def test_cut_and_damaged_archives(path):
    torch.save({"params": TABLE}, path)
    whole = path.read_bytes()
    for contents in [whole[:-30], whole.replace(TABLE.numpy().tobytes(), bytes(4 * 48))]:
        path.write_bytes(contents)
        with pytest.raises(CheckpointError, match="cut short or damaged"):
            load_small(path)


def test_an_archive_that_claims_to_inflate_without_end(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data.pkl", bytes(1000))
        archive.infolist()[0].file_size = 2**40
    with pytest.raises(CheckpointError, match="inflates past"):
        load_small(path)


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (torch.zeros(1).expand(2**40), "no flat tensor named params"),
        (torch.empty(48, device="meta"), "no flat tensor named params"),
        (TABLE.reshape(24, 2), "no flat tensor named params"),
        (TABLE.long(), "params: expected one of float16.*got int64"),
    ],
    ids=range(4),
)
def test_tensors_that_are_no_table(path, tensor, message):
    state = {"params": tensor}
    state["itself"] = state
    torch.save(state, path)
    with pytest.raises(CheckpointError, match=message):
        load_small(path)


def test_reading_needs_no_pytorch(path, monkeypatch):
    torch.save({"params": TABLE}, path)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert np.array_equal(load_small(path), TABLE)
