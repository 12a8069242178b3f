"""The pydantic models and the JSON Schema, against the factory."""

import contextlib
import functools
import json
import pickle
import random
import runpy
import subprocess
import sys
from pathlib import Path

import jsonschema
import pydantic
import pytest

import tinyenc
import vectors
from samples import SAMPLES, composite, grid
from tinyenc import schemas
from tinyenc.config import _factory, _registry
from tinyenc.config._registry import registry

pytestmark = [
    pytest.mark.filterwarnings("ignore::tinyenc.ConfigWarning"),
    pytest.mark.filterwarnings("error:Pydantic"),
]

ROOT = Path(__file__).parents[2]
ENCODINGS = pydantic.TypeAdapter(schemas.Encoding)
NETWORKS = pydantic.TypeAdapter(schemas.Network)
ODD = [-1, 0, 3, 2.5, True, "2", None, 2**64 - 1, float("nan"), float("inf"), 1e100, 1e-60, [], {}]


@functools.cache
def validator(name):
    schema = json.loads((ROOT / f"schemas/{name}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_generated_files_are_fresh():
    for path, text in runpy.run_path(ROOT / "tools/generate.py")["generated_files"]().items():
        assert path.read_text(encoding="utf-8") == text, f"run tools/generate.py: {path} is stale"


@pytest.mark.parametrize("family", ["encoding", "network"])
def test_the_docs_have_every_otype_and_key(family):
    page = (ROOT / f"docs/{family}s.md").read_text(encoding="utf-8")
    for entry in registry(family):
        for name in _registry.otype_spellings(entry) + [field["key"] for field in entry["fields"]]:
            assert f"`{name}`" in page


@pytest.mark.parametrize("name", vectors.names())
def test_recorded_configs_and_their_canonical_forms(name):
    meta, _ = vectors.load(name)
    canonical = tinyenc.canonicalize(meta["n_input_dims"], meta["config"])
    assert tinyenc.canonicalize(meta["n_input_dims"], schemas.parse(meta["config"])) == canonical
    model = schemas.parse(canonical)
    assert type(model).__name__ == canonical["otype"]
    assert model.model_dump() == json.loads(model.model_dump_json()) == canonical
    validator("encoding").validate(meta["config"])
    validator("config").validate(canonical)


def random_value(rng, field, depth):
    if rng.random() < 0.05:
        return rng.choice(ODD)
    match field["type"]:
        case "integer":
            value = rng.choice([1, 2, 2, 4, 4, 8, field["minimum"], field["maximum"]])
            return rng.choice([value, float(value)])
        case "widths":
            widths = [rng.choice([1, 16, 24.0, 4096, 4097]) for _ in range(rng.randint(0, 3))]
            return rng.choice([widths, 64, field["minimum"], float(field["maximum"])])
        case "real":
            return rng.choice([1, 0.5, 1.3, 2.0, 30])
        case "reals":
            return [rng.uniform(-2, 40) for _ in range(rng.choice([1, 2, 4]))]
        case "real_per_output":
            return rng.choice([1, -2.5, [3], [1, 2.0], [0.5, 0, 2]])
        case "layers":
            return rng.choice([[], [1], [2.0, 1], [1], [2], [1, 1], [0], [64]])
        case "object" if field["choices"] and rng.random() < 0.6:
            name = any_case(rng, list(field["choices"]))
            return rng.choice([name, name, {"otype": name}])
        case "object":
            return random_config(rng, [each | {"aliases": []} for each in field["objects"]])
        case "integer_per_input" | "real_per_input":
            count = rng.choice([0, 0, 0, 2, 3])
            values = [random_value(rng, _registry.one_value_of(field), depth) for _ in range(3)]
            return values[:count] or values[0]
        case "range":
            return [rng.uniform(-1, 0.5), rng.uniform(0, 1)]
        case "matrix":
            return [[rng.uniform(-9, 9)] * rng.choice([2, 2, 3]) for _ in range(2)]
        case "encoding":
            return random_config(rng, registry(), depth + 1)
        case "boolean":
            return rng.random() < 0.5
        case "choice":
            return any_case(rng, _registry.spellings(field["choices"]))
        case "base":
            return random_config(rng, registry()[: rng.choice([2, 2, 4])], depth + 1)
    parts = [random_config(rng, registry(), depth + 1) for _ in range(rng.randint(1, 3))]
    for part in parts:
        part["n_dims_to_encode"] = rng.choice([0, 1, 2, 3, 3, 3, 3.0])
        if rng.random() < 0.15:
            part["dims_to_encode"] = rng.sample(range(4), int(part.pop("n_dims_to_encode")))
        if rng.random() < 0.1:
            part[rng.choice(field["item_fields"])["key"]] = rng.choice(ODD)
    if len(parts) == 1 and rng.random() < 0.5:
        parts[0].pop("n_dims_to_encode", None)
    return parts


def any_case(rng, names):
    return rng.choice([str, str.lower, str.upper])(rng.choice(names))


def random_config(rng, entries, depth=0):
    entry = rng.choice([e for e in entries if depth < 2 or e["otype"] != "Composite"])
    config = {"otype": any_case(rng, _registry.otype_spellings(entry))}
    for field in entry["fields"]:
        if rng.random() < (0.95 if _registry.is_required(field) else 0.2):
            config[field["key"]] = random_value(rng, field, depth)
    if rng.random() < 0.1:
        config[rng.choice(["otype", "x", "$schema", "dims_to_encode_begin"])] = rng.choice(ODD)
    if rng.random() < 0.03:
        del config["otype"]
    return config


def canonical_forms(config):
    """For each number of inputs that the factory accepts, of all that these configs can need."""
    forms = {}
    for n_inputs in range(1, 14):
        with contextlib.suppress(tinyenc.ConfigError):
            forms[n_inputs] = tinyenc.canonicalize(n_inputs, config)
    return forms


def model_or_none(adapter, config):
    with contextlib.suppress(pydantic.ValidationError):
        return adapter.validate_python(config)


@pytest.mark.parametrize("seed", range(4))
def test_models_accept_what_the_factory_accepts_for_some_inputs(seed):
    rng, n_valid = random.Random(seed), 0
    for _ in range(200):
        config = random_config(rng, registry())
        if '"max_input_grad_dims": 24' in json.dumps(config):
            continue
        forms, model = canonical_forms(config), model_or_none(ENCODINGS, config)
        assert (model is not None) == bool(forms), config
        if forms:
            n_valid += 1
            assert canonical_forms(model) == forms, config
            assert schemas.parse(config) == model
            validator("encoding").validate(config)
            for canonical in forms.values():
                assert schemas.parse(canonical).model_dump() == canonical
    assert 60 < n_valid < 180


def test_network_models_and_schema_agree_with_the_factory():
    rng, n_valid = random.Random(0), 0
    for _ in range(300):
        config, canonical = random_config(rng, registry("network")), None
        with contextlib.suppress(tinyenc.ConfigError):
            canonical = _factory.canonical_form("network", config)
        model = model_or_none(NETWORKS, config)
        assert (model and _factory.canonical_form("network", model)) == canonical, config
        # A schema lacks the rules between keys, such as that a list of widths fits the depth.
        is_between_keys = (
            (isinstance(config.get("n_neurons"), list) and "n_hidden_layers" in config)
            or config.keys() & {"skips", "initialization"}
            or config.keys() >= {"output_scale", "output_offset"}
        )
        # Nor can it refuse NaN, or a number that float32 rounds to 0.
        is_beyond_schemas = is_between_keys or any(odd in str(config) for odd in ("nan", "1e-60"))
        if canonical or not is_beyond_schemas:
            assert validator("network").is_valid(config) == bool(canonical), config
        if canonical:
            n_valid += 1
            assert schemas.parse(canonical).model_dump() == canonical
    assert 120 < n_valid < 295


@pytest.mark.parametrize("name", SAMPLES)
def test_models_are_frozen_typed_values(name):
    model = schemas.parse(SAMPLES[name][1])
    assert {pickle.loads(pickle.dumps(model)), schemas.parse(model)} == {model}
    assert all(isinstance(part, pydantic.BaseModel) for part in getattr(model, "nested", ()))
    assert type(model).__doc__
    assert type(model).model_json_schema()
    with pytest.raises(pydantic.ValidationError, match="frozen"):
        model.otype = "Empty"


def test_a_model_shows_the_values_that_follow_from_its_aliases():
    model = schemas.Grid(otype="densegrid", n_features=4, finest_resolution=48)
    assert (model.type, model.n_levels, model.per_level_scale) == ("Dense", 2, 3.0)
    assert model.model_dump() == {"otype": "DenseGrid", "n_features": 4, "finest_resolution": 48}


def test_a_model_keeps_an_unknown_key_for_the_warning():
    with pytest.raises(tinyenc.ConfigError, match="n_levls"):
        tinyenc.create(3, schemas.Grid(n_levls=4), strict=True)
    with pytest.raises(tinyenc.ConfigError, match="n_levls"):
        schemas.parse(grid(n_levls=4), strict=True)


def test_a_subclass_nests_and_its_defaults_count():
    class Small(schemas.Grid):
        n_levels: int = 4
        interpolation: str = pydantic.Field(default_factory=lambda: "Smoothstep")

    class Parts(schemas.Composite):
        pass

    class Smoothed(schemas.EMA):
        nested: schemas.Optimizer = schemas.SGD()

    assert (Small().n_levels, Small(n_levels=2).n_levels) == (4, 2)
    assert tinyenc.canonicalize(3, Small())["interpolation"] == "Smoothstep"
    assert tinyenc.create(3, Parts(nested=[Small()])).n_output_dims == 8
    assert Smoothed().model_dump()["nested"] == {"otype": "SGD"}


def test_a_programs_own_names_do_not_reach_the_models():
    """A model is completed at its first use, so this needs a fresh process."""
    program = """if True:
        from tinyenc import schemas
        Encoding = Optimizer = Softplus = _WithLevels = int
        class Parts(schemas.Composite): pass
        def main(Optimizer=int):
            assert type(schemas.EMA(nested={"otype": "SGD"}).nested) is schemas.SGD
        main()
        assert type(Parts(nested=[{"otype": "Grid"}]).nested[0]) is schemas.Grid
        assert schemas.CutlassMLP(activation={"otype": "Softplus", "beta": 9}).activation.beta == 9
    """
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_pickles_of_an_earlier_release_get_the_newer_keys():
    stored = pickle.loads((ROOT / "tests/released/0.2.0-schemas/configs.pkl").read_bytes())
    parts = [schemas.OneBlob(n_dims_to_encode=1), schemas.Permuto()]
    network = schemas.FullyFusedMLP(n_neurons=32)
    # Equality would compare pydantic's own state too, which differs between its versions.
    assert repr(stored) == repr(
        [schemas.Grid(n_levels=3), schemas.Composite(nested=parts), network]
    )
    assert stored[0].align_corners is False


def test_a_key_that_is_not_valid_unicode():
    assert schemas.parse(grid(**{"\ud800": 1})).model_extra == {"\\ud800": 1}


def test_a_model_checks_the_part_that_takes_the_rest():
    with pytest.raises(tinyenc.ConfigError, match=r"nested\[1\].n_levels"):
        schemas.parse(
            {"otype": "Composite", "nested": [grid(n_dims_to_encode=2), grid(n_levels=0)]}
        )


@pytest.mark.parametrize(
    ("config", "is_valid"),
    [
        ({"$schema": "x", "encoding": grid(), "network": {}, "optimizer": {"otype": "Adam"}}, True),
        ({"parent": "base.json", "encoding": {"n_levels": None}}, True),
        ({"otype": "mlp", "n_neurons": 64}, True),
        ({"otype": "mlp", "n_neurons": 0}, False),
        ({"rgb_network": {"activation": "GELU"}}, False),
        ({"dir_encoding": {"otype": "SphericalHarmonics", "degree": 9}}, False),
        ({"n_bins": 3}, False),
        ({"otype": "HashGird"}, False),
        ({"otype": "Composite"}, False),
        ({"otype": "MultiLevelEncodingLoD", "base": {"otype": "Identity"}}, False),
        (composite((3, grid(otype="HASHGRID", n_levels=2.5))), False),
        (composite((-1, grid())), False),
        (grid(per_level_scale=0), False),
        (grid(per_level_scale=1e100), False),
    ],
)
def test_the_schema_of_whole_files(config, is_valid):
    assert validator("config").is_valid(config) == is_valid


@pytest.mark.parametrize(
    ("union", "otype"),
    [("Network", "CutlassMLP"), ("Convolution", "ContinuousConv"), ("Loss", "RelativeL2")],
)
def test_a_union_gives_a_config_with_no_otype_its_familys_default(union, otype):
    assert pydantic.TypeAdapter(getattr(schemas, union)).validate_python({}).otype == otype
