import functools

import numpy as np
import pytest

import tinyenc
from samples import composite
from tinyenc import _core

IDENTITY = {"otype": "Identity"}
N_VALUES = _core.MAX_CONFIG_VALUES


def nest(depth):
    return functools.reduce(lambda part, _: composite((1, part)), range(depth - 1), IDENTITY)


def cycle():
    config = {"otype": "Composite", "nested": []}
    config["nested"].append(config)
    return config


def test_the_limits_themselves_are_allowed():
    assert tinyenc.create(1, nest(16)).n_output_dims == 1
    assert tinyenc.create(1024, composite(*[(1, IDENTITY)] * 1024)).n_output_dims == 1024


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nest(17), "nested more than 16 deep"),
        (lambda: nest(5000), "nested more than 64 deep"),
        (cycle, "nested more than 64 deep"),
        (lambda: composite(*[(1, IDENTITY, 0)] * 1025), "more than 1024 parts"),
        (lambda: composite(*[(1, composite(*[(1, IDENTITY, 0)] * 40), 0)] * 40), "1024 parts"),
        (lambda: {"a": functools.reduce(lambda x, _: [x, x], range(50), 0)}, "250000 values"),
        (lambda: {"a": range(10**15)}, "250000 values"),
        (lambda: {"a": np.broadcast_to(0, 10**12)}, "250000 values"),
        (lambda: {"a": ["x" * 2**20] * 17}, "16777216 bytes"),
    ],
)
def test_a_dict_past_a_limit(make, message):
    with pytest.raises(tinyenc.ConfigError, match=f"{message}.*, which is the limit"):
        tinyenc.create(1, make())


def test_what_could_not_be_rebuilt_from_its_canonical_form_is_refused():
    part = {"otype": "Permuto", "n_levels": 32, "per_level_scale": 1, "log2_hashmap_size": 1}
    with pytest.raises(tinyenc.ConfigError, match="canonical form has more than 250000 values"):
        tinyenc.create(24, composite(*[(24, part, 0)] * 170))


TEXTS = {
    "deep": lambda: "[" * 900 + "]" * 900,
    "values": lambda: "[" + "0," * (3 * N_VALUES) + "0]",
    "bytes": lambda: " " * _core.MAX_CONFIG_BYTES + "{}",
}


@pytest.mark.parametrize("limit", TEXTS)
@pytest.mark.parametrize("suffix", ["json", "yaml", "toml"])
def test_a_file_past_a_limit(tmp_path, limit, suffix):
    path = tmp_path / f"config.{suffix}"
    path.write_text(("a = " if suffix == "toml" else "") + TEXTS[limit]())
    with pytest.raises(tinyenc.ConfigError, match=f"{limit}, which is the limit"):
        tinyenc.read_config(path)


@pytest.mark.parametrize("limit", TEXTS)
def test_json_text_past_a_limit(limit):
    with pytest.raises(tinyenc.ConfigError, match=f"{limit}, which is the limit"):
        _core.parse_encoding(3, TEXTS[limit](), 1)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "aliases.yaml",
            "a0: &a0 0\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(50)),
        ),
        ("merges.yaml", f"a: &a {dict.fromkeys(range(1000), 0)}\nb: {{<<: [{'*a, ' * 1000}]}}"),
        ("dotted.toml", "a." * 100_000 + "a = 1"),
    ],
    ids=lambda value: value[:12],
)
def test_a_small_file_that_would_take_long(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(tinyenc.ConfigError, match="which is the limit"):
        tinyenc.read_config(tmp_path / name)


def test_a_long_chain_of_parents(tmp_path):
    for i in range(70):
        (tmp_path / f"{i}.json").write_text(f'{{"parent": "{i + 1}.json"}}')
    with pytest.raises(tinyenc.ConfigError, match="more than 64 parents"):
        tinyenc.read_config(tmp_path / "0.json")
