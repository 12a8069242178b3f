"""The "loss" and "optimizer" sections in the factory, the schemas and `tinyenc validate`."""

import json
from pathlib import Path

import jsonschema
import numpy as np
import pydantic
import pytest

import tinyenc
from tinyenc import schemas
from tinyenc.cli import main
from tinyenc.config._registry import registry
from training.common import SGD, STACKS, composite, config_with, wrapped

SCHEMA = json.loads((Path(__file__).parents[2] / "schemas/config.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


def canonical(config):
    params = np.zeros(616, np.float32)
    return tinyenc.create_optimizer(config, params, strict=True).hyperparams()


def validate(config, tmp_path, capsys):
    (tmp_path / "config.json").write_text(json.dumps(config))
    status = main(["validate", "--strict", str(tmp_path / "config.json")])
    return status, "".join(capsys.readouterr())


@pytest.mark.parametrize("config", [*STACKS.values(), composite((616, SGD))])
def test_every_form_of_a_stack_means_the_same(config, tmp_path, capsys):
    full = canonical(config)
    assert canonical(full) == canonical(schemas.parse(config)) == full
    assert schemas.parse(full).model_dump() == full
    assert pydantic.TypeAdapter(schemas.Optimizer).validate_python(config) == schemas.parse(config)
    for file in config, full, {"optimizer": config}, config_with(config):
        VALIDATOR.validate(file)
        assert validate(file, tmp_path, capsys)[0] == 0


def test_defaults_and_aliases():
    assert canonical({"otype": "ema"}) == {
        "otype": "EMA",
        "decay": 0.99,
        "full_precision": False,
        "nested": canonical({}),
    }
    assert canonical({})["otype"] == "Adam"
    assert tinyenc.create_loss({}).hyperparams() == {"otype": "RelativeL2"}
    assert (
        tinyenc.create_loss(schemas.parse({"otype": "smoothl1"})).hyperparams()["otype"] == "Huber"
    )
    assert isinstance(schemas.parse(composite((1, SGD))), schemas.CompositeOptimizer)


@pytest.mark.parametrize(
    ("config", "message", "fails_schema"),
    [
        ({"loss": {"otype": "RelativL2"}}, 'did you mean "RelativeL2"?', True),
        ({"optimizer": {"otype": "Adam", "learnin_rate": 1}}, 'mean "learning_rate"?', False),
        ({"optimizer": {"otype": "shampoo"}}, '"Shampoo" is an optimizer of', True),
        ({"optimizer": wrapped("EMA", {"beta2": 1})}, "nested.beta2: expected a number of 0", True),
        ({"optimizer": wrapped("EMA", decay=1 - 1e-9)}, "below 1", False),
        ({"optimizer": wrapped("Lookahead", alpha=0)}, "above 0, up to 1", True),
        ({"optimizer": {"otype": "Novograd", "epsilon": 0}}, "above 0", True),
        ({"optimizer": composite((-1, SGD))}, "nested[0].n_params_to_optimize", True),
        ({"optimizer": composite(*[(1, SGD)] * 40)}, "more than 32 optimizers", False),
    ],
)
def test_validate_finds_mistakes(config, message, fails_schema, tmp_path, capsys):
    status, output = validate(config_with() | config, tmp_path, capsys)
    assert status == 1 and message in output
    assert VALIDATOR.is_valid(config) != fails_schema


def test_a_section_with_no_otype_belongs_to_another_program(tmp_path, capsys):
    config = config_with() | {"loss": "mse", "optimizer": {"name": "AdamW", "beta1": 7}}
    status, output = validate(config, tmp_path, capsys)
    assert status == 0 and "left unchecked: loss, optimizer" in output
    VALIDATOR.validate(config)


def test_the_deepest_stack_runs_and_a_deeper_one_is_refused():
    config = SGD
    for _ in range(7):
        config = wrapped("EMA", config)
    optimizer = tinyenc.create_optimizer(config, np.zeros(3, np.float32))
    optimizer.step(np.ones(3))
    np.testing.assert_allclose(optimizer.inference_params, -0.05)
    with pytest.raises(tinyenc.ConfigError, match="more than 7 deep"):
        canonical(wrapped("EMA", config))


def test_the_manual_has_every_otype_and_key():
    page = (Path(__file__).parents[2] / "docs/losses-and-optimizers.md").read_text("utf-8")
    for entry in registry("loss") + registry("optimizer"):
        assert entry["otype"] in page
        assert all(f"`{field['key']}`" in page for field in entry["fields"])
