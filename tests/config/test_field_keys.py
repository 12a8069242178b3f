"""The keys that state a field's box, planes and frequencies: what is refused, and how."""

import contextlib
import copy
import json
import random
from pathlib import Path

import numpy as np
import pytest

import tinyenc
from samples import NESTED, SAMPLES, composite, domain, grid, lod, permuto, planes
from tinyenc import schemas
from tinyenc.cli import main

IDENTITY = {"otype": "Identity"}
OUTPUTS = {"tcnn": "out.msgpack", "torch": "out.pt"}


def parts(*nested):
    return {"otype": "Composite", "nested": [IDENTITY | keys for keys in nested]}


def fourier(**keys):
    return {"otype": "FourierFeatures", **keys}


@pytest.mark.parametrize(
    ("n_inputs", "config", "message"),
    [
        (
            2,
            domain(IDENTITY, low=1, high=1),
            "max: expected min < max, got min = 1.0 and max = 1.0",
        ),
        (2, domain(IDENTITY, low=0, high=[1, -1]), "max[1]: expected min < max"),
        (2, {"otype": "Domain", "min": 2, "base": IDENTITY}, "min: expected min < max"),
        (2, domain(IDENTITY, high=float("inf")), "max: expected a finite number"),
        (2, domain(IDENTITY, low=-3e38, high=3e38), "max: expected a side of the box that float32"),
        (2, domain(IDENTITY, low=[0, 0, 0]), "min: expected a number or a list of 2, one for each"),
        (2, domain(IDENTITY, low=[]), "min: expected a finite number, got an empty list"),
        (2, {"otype": "Domain"}, "base: this key is required"),
        (33, domain(IDENTITY, "Contract"), "outside: expected at most 32 inputs"),
        (3, lod(domain(IDENTITY), "Hard"), "base.base.otype: expected an encoding with levels"),
        (3, grid(base_resolution=[4]), "base_resolution: expected a number or a list of 3"),
        (2, grid(per_level_scale=[2, 0]), "per_level_scale[1]: expected a finite number above 0"),
        (2, grid(base_resolution=[4, 5], level_scales=[1] * 4), "level_scales: expected either"),
        (2, grid(n_features_per_level=128), "n_features_per_level: expected a power of two"),
        (2, grid(initial_range=[1, 0]), "initial_range: expected the lower end first"),
        (2, permuto(initial_range=0.1), "initial_range: expected a list of 2 numbers, got 0.1"),
        (3, parts({"dims_to_encode": [0, 2, 0]}), "nested[0].dims_to_encode[2]: expected each"),
        (3, parts({"dims_to_encode": [3, 0]}), "nested[0].dims_to_encode: expected inputs from 0"),
        (3, parts({"dims_to_encode": [-1]}), "nested[0].dims_to_encode[0]: expected an integer"),
        (3, parts({"dims_to_encode": []}), "nested[0].dims_to_encode: expected a list of one"),
        (3, parts({"dims_to_encode": [0], "n_dims_to_encode": 1}), "nested[0].dims_to_encode: e"),
        (3, parts({"dims_to_encode": [0]}, {}), "nested[1].n_dims_to_encode: this key is required"),
        (7, planes(), ": expected 2 to 6 inputs for Planes, got 7"),
        (3, planes(base_resolution=[4, 4]), "base_resolution: expected a number or a list of 3"),
        (3, planes(per_level_scale=1e10), "per_level_scale: expected every level's resolution"),
        (3, planes(base_resolution=30000), ": expected at most 4294967295 parameters"),
        (2, fourier(frequencies=[[1, 2], [3]]), "frequencies[1]: expected a list of 2 numbers"),
        (2, fourier(frequencies=[1, 2]), "frequencies[0]: expected a list of 2 numbers"),
        (1, fourier(frequencies=[[1]] * 1025), "frequencies: expected a list of 1 to 1024 rows"),
        (1, fourier(frequencies=[["1"]]), "frequencies[0][0]: expected a finite number"),
        (1, fourier(frequencies=[[1]], sigma=2), "sigma: expected either sigma or frequencies"),
        (1, fourier(sigma=3e38), "sigma: expected frequencies that float32 can hold"),
        (33, fourier(), ": expected 1 to 32 inputs for FourierFeatures, got 33"),
    ],
)
def test_a_bad_value_names_its_key(n_inputs, config, message):
    with pytest.raises(tinyenc.ConfigError) as caught:
        tinyenc.create(n_inputs, config)
    (line,) = str(caught.value).splitlines()
    assert line.startswith(f"encoding{'' if message[0] == ':' else '.'}{message}")


@pytest.mark.parametrize(
    "config",
    [
        composite((2, grid()), (1, domain(permuto())), reduction="Product"),
        planes(initial_range=[-1e-4, 1e-4]),
    ],
)
def test_a_product_that_starts_near_zero_gets_a_warning(config):
    with pytest.warns(tinyenc.ConfigWarning, match="^encoding.initial_range: .* will not learn"):
        tinyenc.create(3, config)


@pytest.mark.parametrize("name", NESTED)
def test_the_schemas_and_the_command_take_them(name, tmp_path):
    n_inputs, config = NESTED[name]
    assert tinyenc.create(n_inputs, schemas.parse(config)) == tinyenc.create(n_inputs, config)
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert main(["validate", str(tmp_path / "config.json")]) == 0


@pytest.mark.parametrize("target", OUTPUTS)
@pytest.mark.parametrize(
    ("config", "key"),
    [
        (domain(grid()), 'encoding.otype = "Domain"'),
        (composite((2, grid()), (1, fourier())), 'nested[1].otype = "FourierFeatures"'),
        (planes(), "nested[0].dims_to_encode"),
        (grid(base_resolution=[2, 3, 4]), "encoding.base_resolution"),
        (grid(align_corners=True), "encoding.align_corners"),
        (grid(n_features_per_level=16), "encoding.n_features_per_level"),
        (permuto(initial_range=[0, 1]), "encoding.initial_range"),
    ],
)
def test_they_are_not_converted_for_tiny_cuda_nn(config, key, target, tmp_path, capsys):
    enc = tinyenc.create(3, config)
    tinyenc.save(tmp_path / "in.safetensors", enc, enc.init_params())
    assert tinyenc.load(tmp_path / "in.safetensors")[0] == enc
    paths = [str(tmp_path / name) for name in ("in.safetensors", OUTPUTS[target])]
    assert main(["convert", *paths, "--to", target]) == 1
    assert key in capsys.readouterr().err and not Path(paths[1]).exists()


def test_a_refused_count_of_inputs_is_all_that_is_reported():
    nested = [{"otype": "SphericalHarmonics"}, IDENTITY | {"n_dims_to_encode": 1}]
    network = {"use_bias": True, "initialization": {"otype": "Sphere"}}
    config = {"encoding": domain({"otype": "Composite", "nested": nested}), "network": network}
    with pytest.raises(tinyenc.ConfigError, match=r"^n_input_dims: .*got 0$"):
        tinyenc.create_model(0, 1, config)


def objects_in(config):
    yield config
    for inner in [config["base"]] if "base" in config else config.get("nested", []):
        yield from objects_in(inner)


@pytest.mark.filterwarnings("ignore::tinyenc.ConfigWarning")
def test_any_value_is_refused_or_gives_an_encoding_that_runs():
    keys = "min max outside dims_to_encode base_resolution per_level_scale finest_resolution time"
    keys += " align_corners initial_range n_features_per_level frequencies sigma reduction"
    numbers = [-1, 0, 1, 2, 3, 16, 0.5, 1e-40, 3e38, 2**31]
    others = [None, True, "Clamp", "Contract", "Sum", {}, [[]], [[1, 2, 3]], [None], float("nan")]
    seeds = [*NESTED.values(), *(SAMPLES[name] for name in ("planes", "fourier-features"))]
    draw, n_accepted = random.Random(0), 0
    for _ in range(1500):
        n_inputs, config = copy.deepcopy(draw.choice(seeds))
        for edited in draw.choices(list(objects_in(config)), k=3):
            values = [*draw.sample(numbers, 2), draw.choices(numbers, k=draw.randrange(5))]
            edited[draw.choice(keys.split())] = draw.choice([*values, draw.choice(others)])
        with contextlib.suppress(tinyenc.ConfigError):
            enc = tinyenc.create(n_inputs, config)
            n_accepted += 1
            assert tinyenc.canonicalize(n_inputs, enc.hyperparams()) == enc.hyperparams()
            if enc.n_params < 1 << 16:
                x = np.linspace(-1, 2, 3 * n_inputs, dtype=np.float32).reshape(3, -1)
                params = enc.init_params()
                enc.double_backward(x, params, enc.forward(x, params), x)
    assert 100 < n_accepted < 1400
