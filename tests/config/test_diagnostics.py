import copy
import enum
import math
import operator
import pickle
import types
from collections import UserList

import numpy as np
import pydantic
import pytest
from omegaconf import OmegaConf

import tinyenc
from samples import composite, grid, lod
from tinyenc import schemas
from tinyenc.config import _factory, _registry
from tinyenc.config._convolution import Layout
from tinyenc.config._registry import FAMILIES, registry

pytestmark = pytest.mark.filterwarnings("error")

ODD_VALUES = [-1, 2.5, True, "2", None, 2**64 - 1, math.nan, math.inf, -math.inf, 1e100, [], {}]
FIELDS = [
    pytest.param(family, entry, field, id=f"{entry['name']}.{field['key']}")
    for family in FAMILIES
    for entry in registry(family)
    for field in [{"key": "otype", "type": "choice"}, *entry["fields"]]
]


def is_right(value, field):
    if value is None and field.get("takes_null"):
        return True
    if field["key"] in ("min", "max"):  # The other corner is 0 or 1.
        return value in ([-1] if field["key"] == "min" else [2.5, 2**64 - 1])
    if field["type"] in ("real", "real_per_input"):
        limits = field["bounds"].items()
        is_number = value in (-1, 2.5, 2**64 - 1)
        return is_number and all(getattr(operator, name)(value, limit) for name, limit in limits)
    if field["type"] in ("optimizer", "encoding"):
        return value == {}
    if field["type"] == "real_per_output":
        return is_right(value, field | {"type": "real", "bounds": {}})
    if field["type"] == "layers":
        return value == []
    return field["type"] == "boolean" and value is True


def faulty_paths(check, config):
    with pytest.raises(tinyenc.ConfigError) as caught:
        check(config)
    return [found.path for found in caught.value.diagnostics if found.severity == "error"]


@pytest.mark.parametrize(("family", "entry", "field"), FIELDS)
def test_every_key_refuses_odd_values_by_name(family, entry, field):
    otype = entry["otype"]
    n_inputs = 8 if otype == "NRC" else 3
    check = {
        "encoding": lambda config: tinyenc.create(n_inputs, config),
        "network": lambda config: _factory.canonical_form("network", config),
        "convolution": lambda config: Layout.of(1, 1, config),
        "loss": tinyenc.create_loss,
        "optimizer": lambda config: tinyenc.create_optimizer(config, np.zeros(0, np.float32)),
    }[family]
    required = {"MultiLevelEncodingLoD": {"base": grid()}, "Composite": {"nested": [grid()]}}
    required["Domain"] = {"base": grid()}
    wrong = [value for value in ODD_VALUES if not is_right(value, field)]
    if field["type"] in ("integer", "sizes", "integer_per_input"):
        wrong += [field["minimum"] - 1, field["maximum"] + 1]
    for value in wrong:
        config = {"otype": otype, **required.get(otype, {}), field["key"]: value}
        (path,) = faulty_paths(check, config)
        assert path.removesuffix(".otype") == f"{family}.{field['key']}".removesuffix(".otype")
        with pytest.raises(pydantic.ValidationError, match=field["key"]):
            getattr(schemas, entry["name"])(**config)


@pytest.mark.parametrize("value", ODD_VALUES)
def test_a_parts_place_and_a_lists_items_refuse_odd_values(value):
    for key in (field["key"] for field in _registry.part_fields()):
        count = {} if key == "dims_to_encode" else {"n_dims_to_encode": 3}
        part = {"otype": "SphericalHarmonics", **count, key: value}
        config = {"otype": "Composite", "nested": [part]}
        assert faulty_paths(schemas.parse, config) == [f"encoding.nested[0].{key}"]
    if value != 2.5:
        (path,) = faulty_paths(schemas.parse, grid(level_scales=[3, value, 5, 6]))
        assert path.startswith("encoding.level_scales")


def test_one_pass_reports_every_problem():
    config = composite(
        (3, grid(n_levels=0, hash="MD5", colour="red")),
        (4, lod(grid(base_resolution=2.5), "Firm")),
        reduction="Mean",
    )
    with pytest.raises(tinyenc.ConfigError) as caught:
        tinyenc.create(7, config)
    assert [found[:2] for found in caught.value.diagnostics] == [
        ("error", "encoding.reduction"),
        ("error", "encoding.nested[0].n_levels"),
        ("error", "encoding.nested[0].hash"),
        ("warning", "encoding.nested[0].colour"),
        ("error", "encoding.nested[1].lod_type"),
        ("error", "encoding.nested[1].base.base_resolution"),
    ]
    assert len(str(caught.value).splitlines()) == 5
    restored = pickle.loads(pickle.dumps(caught.value))
    assert (str(restored), restored.diagnostics) == (str(caught.value), caught.value.diagnostics)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({}, "^encoding.otype: this key is missing, so the encoding is a OneBlob"),
        (grid(log2_hash_map_size=4), r'for Grid; did you mean "log2_hashmap_size"\?$'),
        (grid(num_levels=4), 'did you mean "n_levels"'),
        (grid(Interpolation="Nearest"), 'did you mean "interpolation"'),
        (grid(max_resolution=2048), "^encoding.max_resolution: tinyenc does not read this key"),
        (grid(include_xyz=math.nan), "^encoding.include_xyz: .* this key for Grid"),
        (grid(**{"hash ": "Prime"}), '^encoding."hash ": '),
        (grid(**{"\ud800\n": 1}), r'^encoding."\\\\ud800\\u000a": '),
        (grid(dims_to_encode_begin=1), "^encoding.dims_to_encode_begin: "),
        (grid(stochastic_interpolation=True), "the exact result is computed"),
        (grid(fixed_point_pos=True), "the exact result is computed"),
        (grid(type="Tiled", per_level_scale=30), "is a constant.* level 2, 3$"),
        (composite((1, grid(), 2)), "no part takes input 0 to 1 "),
    ],
)
def test_warnings_point_at_the_caller_and_strict_makes_them_errors(config, message):
    with pytest.warns(tinyenc.ConfigWarning, match=message) as caught:
        tinyenc.canonicalize(3, config)
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(tinyenc.ConfigError, match=message):
        tinyenc.canonicalize(3, config, strict=True)


def test_networks_are_checked():
    with pytest.warns(tinyenc.ConfigWarning, match='^rgb.n_neuron: .* "n_neurons"'):
        assert (
            _factory.canonical_form("network", {"n_neuron": 8}, path="rgb")["otype"] == "CutlassMLP"
        )


class Interpolation(str, enum.Enum):
    SMOOTH = "Smoothstep"


class Settings(pydantic.BaseModel):
    otype: str = "Grid"
    n_levels: int = 2
    level_scales: tuple[float, ...] = (3.0, 7.5)
    interpolation: Interpolation = Interpolation.SMOOTH
    legacy_indexing: bool = True
    n_features: int | None = None


class AttributeDict(dict):
    __getattr__ = dict.__getitem__


PART = Settings().model_dump(mode="json", exclude_none=True)
NUMPY = {
    "otype": np.str_("Grid"),
    "n_levels": np.uint8(2),
    "level_scales": np.array([3, 7.5], np.float32),
    "legacy_indexing": np.True_,
    "per_level_scale": np.array(2.0),
    "base_resolution": np.float64(16),
}


@pytest.mark.parametrize(
    "config",
    [
        {"otype": "Composite", "nested": (PART | NUMPY,)},
        {"otype": "Composite", "nested": UserList([Settings()])},
        types.MappingProxyType({"otype": "Composite", "nested": [AttributeDict(PART)]}),
        OmegaConf.create(
            {"n": 2, "e": {"otype": "Composite", "nested": [PART | {"n_levels": "${n}"}]}}
        ).e,
        schemas.Composite(nested=[schemas.Grid(**PART | NUMPY)]),
    ],
)
def test_dicts_as_people_build_them(config):
    plain = {"otype": "Composite", "nested": [PART]}
    assert tinyenc.create(3, config) == tinyenc.create(3, plain)
    assert schemas.parse(config).nested[0].level_scales == (3.0, 7.5)


def test_the_callers_dict_is_never_changed():
    config = composite((3, {"otype": "hashgrid", "n_features": 4.0, "hash": "prime"}))
    before = copy.deepcopy(config)
    tinyenc.canonicalize(3, config)["nested"].clear()
    schemas.parse(config)
    schemas.Composite.model_validate(config)
    assert repr(config) == repr(before)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (b"4", "JSON data, got a bytes"),
        ({4}, "JSON data, got a set"),
        (4j, "JSON data, got a complex"),
        (np.True_, "got true"),
        pytest.param(10**5000, "got Infinity", id="huge"),
        ("4" * 1000, r'got "4{60}\.\.\."$'),
    ],
)
def test_values_that_json_lacks(value, message):
    with pytest.raises(tinyenc.ConfigError, match=f"^encoding.n_levels: .*{message}"):
        tinyenc.create(3, grid(n_levels=value))


def test_a_whole_config_in_place_of_an_encodings_gets_its_remedy_first():
    with pytest.warns(tinyenc.ConfigWarning) as caught:
        tinyenc.create(3, {"encoding": {"otype": "HashGrid"}, "network": {}})
    assert 'pass its section "encoding"' in str(caught[0].message)
