"""Our own files when they are cut, damaged, newer, or from another machine."""

import os
import re
import tracemalloc

import numpy as np
import pytest

import tinyenc
import vectors
from checkpoint.files import SMALL, join, redescribe, save_small, split
from systems import needs_fifos
from tinyenc import CheckpointError, ConfigWarning


def test_every_truncation_says_that_the_file_is_cut(path):
    save_small(path)
    for size in reversed(range(path.stat().st_size)):
        os.truncate(path, size)
        with pytest.raises(CheckpointError, match="cut short"):
            tinyenc.load(path)


def test_every_flipped_bit_is_refused(path):
    save_small(path, np.float16, metadata={"step": 5})
    with path.open("rb+", buffering=0) as file:
        for place, byte in enumerate(path.read_bytes()):
            for bit in range(8):
                file.seek(place)
                file.write(bytes([byte ^ 1 << bit]))
                with pytest.raises(CheckpointError):
                    tinyenc.load(path)
            file.seek(place)
            file.write(bytes([byte]))


@pytest.mark.parametrize("read", [tinyenc.load, tinyenc.read_metadata])
@pytest.mark.parametrize(
    ("old", "new"),
    [(b'n_levels\\":2', b'n_levels\\":3'), (b'scale\\":3.0', b'scale\\":3.1'), (b":5}", b":6}")],
)
def test_a_changed_description_is_called_damage(path, read, old, new):
    save_small(path, metadata={"step": 5})
    path.write_bytes(path.read_bytes().replace(old, new))
    message = f"^{re.escape(str(path))}: the file is damaged: expected the CRC-32"
    with pytest.raises(CheckpointError, match=message):
        read(path)


def test_the_checksum_covers_the_type(path):
    save_small(path, np.float16)
    header, data = split(path)
    header["params"]["dtype"] = "BF16"
    join(path, header, data)
    with pytest.raises(CheckpointError, match="CRC-32"):
        tinyenc.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(format_version=2), "newer format version 2.*upgrade"),
        (lambda d: d.update(format_version=0), "header.format_version: expected 1, got 0"),
        (lambda d: d.update(quantization=8), "header.quantization"),
        (lambda d: d.pop("alignment"), "header.alignment"),
        (lambda d: d.update(n_input_dims="2"), "header.n_input_dims: expected a valid integer"),
        (lambda d: d["encoding"].update(n_levels=0), "config in the file.*encoding.n_levels"),
        (lambda d: d["levels"].pop(), "levels disagree with the config: expected 2, got 1"),
        (lambda d: d["levels"][1].update(rows=8), "level 1 disagrees.*16 rows, got 3.0 and 8"),
        (
            lambda d: d["encoding"].update(n_features_per_level=4),
            "disagree with the config: expected params of 96, got params of 48",
        ),
    ],
)
def test_an_intact_file_that_makes_no_sense_says_why(path, change, message):
    save_small(path)
    redescribe(path, change)
    with pytest.raises(CheckpointError, match=message):
        tinyenc.load(path)


def test_a_huge_claim_allocates_nothing(path):
    save_small(path)
    tinyenc.load(path)
    huge = {"otype": "Permuto", "n_levels": 1, "log2_hashmap_size": 30}
    levels = [{"scale": 16, "rows": 2**30}]
    redescribe(path, lambda d: d.update(encoding=tinyenc.canonicalize(2, huge), levels=levels))
    header, data = split(path)
    tracemalloc.start()
    try:
        for claim in [{}, {"shape": [2**31]}, {"data_offsets": [0, 2**33]}]:
            header["params"] |= claim
            join(path, header, data)
            with pytest.raises(CheckpointError):
                tinyenc.load(path)
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"\xff\xff\xff\xff\0\0\0\0{", "expected a header of at most"),
        ((10**5).to_bytes(8, "little") + b'{"a":' * 20000, "header is damaged"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "not a checkpoint.*DOCTYPE"),
        (bytes(4096), "not a checkpoint, or a damaged one"),
        (b'{"otype": "HashGrid"}', "not a checkpoint: there is no params_binary"),
    ],
    ids=range(6),
)
def test_other_files_are_named_for_what_they_are(path, contents, message):
    path.write_bytes(contents)
    with pytest.raises(CheckpointError, match=message):
        tinyenc.load(path)


def test_what_is_not_a_file(path):
    with pytest.raises(FileNotFoundError):
        tinyenc.load(path)
    with pytest.raises(CheckpointError, match="got a folder"):
        tinyenc.load(path.parent)


@needs_fifos
def test_a_pipe_is_not_waited_for(path):
    os.mkfifo(path)
    with pytest.raises(CheckpointError, match="got a stream"):
        tinyenc.load(path)


def test_a_grid_from_another_machine_keeps_that_machines_scales(path):
    scales = [1, float(np.nextafter(np.float32(3), np.float32(4)))]
    config = SMALL | {"log2_hashmap_size": 8, "level_scales": scales}
    theirs = tinyenc.create(2, config)
    tinyenc.save(path, theirs, vectors.params(theirs.n_params))
    redescribe(path, lambda description: description["encoding"].pop("level_scales"))
    with pytest.warns(ConfigWarning, match="other scales for level 1.*level_scales") as caught:
        loaded, _ = tinyenc.load(path)
    assert loaded == theirs
    assert caught[0].filename == __file__


def test_a_permuto_from_another_machine_may_differ_by_rounding_alone(path):
    encoding = tinyenc.create(2, {"otype": "Permuto", "n_levels": 2, "log2_hashmap_size": 2})
    tinyenc.save(path, encoding, encoding.init_params())
    redescribe(path, lambda description: description["levels"][1].update(scale=32 + 2**-18))
    with pytest.warns(ConfigWarning, match="other scales for level 1"):
        assert tinyenc.load(path)[0] == encoding
    redescribe(path, lambda description: description["levels"][1].update(scale=32.01))
    with pytest.raises(CheckpointError, match="level 1 disagrees with the config"):
        tinyenc.load(path)


def test_data_in_place_of_a_checkpoint_is_not_called_damaged(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((4, 2)))
    np.savez(tmp_path / "a.npz", points=np.zeros((4, 2)))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    for name, kind in ("a.npy", ".npy array"), ("a.npz", ".npz file"), ("a.png", "PNG image"):
        with pytest.raises(CheckpointError, match=f"expected a checkpoint, got a {kind}"):
            tinyenc.load(tmp_path / name)
