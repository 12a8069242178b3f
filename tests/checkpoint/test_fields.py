"""Several modules in one checkpoint."""

import json

import jsonschema
import numpy as np
import pytest
import safetensors.torch
import torch

import tinyenc
import tinyenc.torch as tcnn
import vectors
from checkpoint.files import NETWORK, SMALL, description_of, join, redescribe, save_small, split
from tinyenc import CheckpointError
from tinyenc.cli import main

HARMONICS = {"otype": "SphericalHarmonics", "degree": 2}
FOLDER = vectors.DATA.parent / "checkpoint" / "version-1"


@pytest.fixture
def parts(path):
    density = tinyenc.create_model(2, 4, {"encoding": SMALL, "network": NETWORK})
    colour = tinyenc.create_model(8, 3, {"encoding": None, "network": NETWORK})
    parts = {
        "density": (density, vectors.params(density.n_params)),
        "colour": (colour, vectors.params(colour.n_params).astype(np.float16)),
        "directions": tinyenc.create(3, HARMONICS),
        "box": np.array([[-1.0, -2], [3, 4]]),
    }
    tinyenc.save(path, parts, metadata={"scene": "fox"})
    return parts


class Nerf(torch.nn.Module):
    def __init__(self, seed=1, grid=SMALL, device="cpu"):
        super().__init__()
        torch.manual_seed(seed)
        self.density = tcnn.NetworkWithInputEncoding(2, 4, grid, NETWORK, seed, device=device)
        self.head = torch.nn.Sequential(tcnn.Network(8, 3, NETWORK, seed, device=device))
        self.directions = tcnn.Encoding(3, HARMONICS, device=device)
        self.alias = self.density
        self.exposure = torch.nn.Linear(3, 3, device=device).bfloat16()
        self.register_buffer("box", torch.rand(2, 2, device=device))
        self.register_buffer("occupied", torch.rand(3, 3, device=device) > 0.5)
        self.register_buffer("steps", torch.tensor(2**40 + seed, device=device))


def assert_same_state(found, expected):
    torch.testing.assert_close(found.state_dict(), expected.state_dict(), atol=0, rtol=0)


def test_a_field_comes_back_whole_and_by_name(path, parts):
    field = tinyenc.load_field(path)
    assert field.keys() == parts.keys()
    for name in ("density", "colour"):
        for model, params in (field[name], tinyenc.load_model(path, key=name)):
            assert model == parts[name][0]
            assert (params.dtype, params.tobytes()) == (parts[name][1].dtype, bytes(parts[name][1]))
    assert field["directions"][0] == parts["directions"]
    assert field["box"].tolist() == [[-1, -2], [3, 4]]
    assert np.array_equal(tinyenc.load(path, key="density")[1], parts["density"][1][-48:])
    assert tinyenc.read_metadata(path) == {"scene": "fox"}
    tinyenc.save(again := path.with_name("again"), field, metadata={"scene": "fox"})
    assert again.read_bytes() == path.read_bytes()
    schema = json.loads((vectors.DATA.parents[1] / "schemas/checkpoint.schema.json").read_text())
    jsonschema.validate(description_of(path), schema)


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "i2", ">i4", "i8", "f2", "f4", "f8"])
def test_arrays_keep_their_type_and_shape(path, dtype):
    values = np.arange(-3, 3).astype(dtype)
    arrays = {"matrix": values.reshape(2, 3).T, "one": values[0], 'é "\\': values[:0]}
    tinyenc.save(path, arrays)
    others = safetensors.torch.load_file(path)
    for name, array in tinyenc.load_field(path).items():
        assert array.dtype.name == values.dtype.name and array.shape == arrays[name].shape
        assert np.array_equal(array, arrays[name]) and np.array_equal(others[name], array)


def test_the_key_may_be_the_end_of_a_name(path, parts):
    tinyenc.save(path, {"a.net": parts["density"], "b.a.net": parts["colour"]})
    for key, width in [("a.net", 4), ("b.a.net.params", 3)]:
        assert tinyenc.load_model(path, key=key)[0].n_output_dims == width
    for key, message in [
        (None, "several modules; choose with key= from\n  a.net: 2 -> 4, 560 parameters\n  b.a"),
        ("net", "several modules"),
        ("et", "no module named 'et'; choose"),
        ("\udc80", "no module named"),
    ]:
        with pytest.raises(CheckpointError, match=message):
            tinyenc.load_model(path, key=key)
    tinyenc.save(path, {"a.net": parts["density"], "box": [0, 1]})
    assert tinyenc.load_model(path)[0] == tinyenc.load_model(path, key="net")[0]
    with pytest.raises(CheckpointError, match="n_output_dims: 5 was given"):
        tinyenc.load_model(path, n_output_dims=5)
    save_small(path)
    with pytest.raises(CheckpointError, match="one model, and no field; load_model"):
        tinyenc.load_field(path)


def test_a_trainer_starts_from_a_module(path, parts):
    with pytest.warns(tinyenc.ConfigWarning, match="starts with a fresh one"):
        trainer = tinyenc.Trainer.load(path, key="density", config={"loss": {}, "optimizer": {}})
    assert np.array_equal(trainer.params, parts["density"][1])


def test_a_wrong_field_writes_nothing(path, parts):
    before, (model, params) = path.read_bytes(), parts["density"]
    many = dict.fromkeys(map(str, range(1025)), parts["directions"])
    for field, message in [
        ({}, "expected a module or an array"),
        ({1: [0]}, "names that are strings"),
        *(({name: [0]}, "printable text") for name in ["", "a\x1b", "\x9b", "\udc80", "a" * 1025]),
        ({"__metadata__": [0]}, "reserves"),
        ({"a": model}, r"a.params: expected the shape \(560,\), got \(0,\)"),
        ({"a": (model, params.astype(int))}, "a.params: expected one of float16"),
        ({"a": (model, params), "a.params": params}, "name of the module 'a'"),
        ({"a": "text"}, "a: expected a pair .model, params. or an array of numbers, got str"),
        ({"a": [[1], [2, 3]]}, "a: expected a pair"),
        ({"a": np.zeros([1] * 17)}, "at most 16 axes"),
        (many, "at most 1,024 modules"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            tinyenc.save(path, field)
    with pytest.raises(TypeError, match="params: expected none"):
        tinyenc.save(path, parts, params)
    assert path.read_bytes() == before and len(list(path.parent.iterdir())) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m["colour"].update(scale=2), "header.modules.colour.scale"),
        (lambda m: m["density"]["encoding"].update(n_levels=0), "config of 'density' is not valid"),
        (lambda m: m["density"]["levels"].pop(), "density: the levels disagree"),
        (lambda m: m.update(box=m["directions"]), "expected box.params of 0, got none"),
        (lambda m: m.update({"\x1b": m["directions"]}), r"printable text, got '\\x1b'"),
    ],
)
def test_an_intact_field_that_makes_no_sense_says_why(path, parts, change, message):
    redescribe(path, lambda description: change(description["modules"]))
    with pytest.raises(CheckpointError, match=message):
        tinyenc.load_field(path)


def test_loading_one_module_checks_the_others_too(path, parts):
    header, data = split(path)
    join(path, header, data[:-1] + bytes([data[-1] ^ 1]))
    for key in ("density", "colour", "directions"):
        with pytest.raises(CheckpointError, match="CRC-32"):
            tinyenc.load_model(path, key=key)


def test_a_pytorch_field_comes_back(path, device):
    nerf = Nerf(device=device)
    nerf.density.max_level = 0.5
    tcnn.save(path, nerf, {"step": 3})
    field, x = tcnn.load_field(path, device=device), torch.rand(5, 2, device=device)
    assert type(field["head.0"]) is tcnn.Network and type(field["directions"]) is tcnn.Encoding
    for density in (
        field["density"],
        field["alias"],
        tcnn.load(path, key="density", device=device),
    ):
        assert torch.equal(density(x), nerf.density(x))
    for name in ("box", "occupied", "steps", "exposure.weight"):
        torch.testing.assert_close(field[name], nerf.state_dict()[name], atol=0, rtol=0)
    assert tinyenc.read_metadata(path) == {"step": 3}
    assert tinyenc.load_field(path)["steps"] == 2**40 + 1

    tcnn.load_field(path, into=(other := Nerf(2, device=device)))
    assert_same_state(other, nerf)
    assert other.density.max_level == 0.5
    (plain := Nerf(3, device=device)).load_state_dict(safetensors.torch.load_file(path))
    assert_same_state(plain, nerf)
    tcnn.save(again := path.with_name("again"), field, {"step": 3})
    assert again.read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda nerf: delattr(nerf, "directions"), "the module 'directions', which into= lacks"),
        (lambda nerf: delattr(nerf, "box"), "the file has 'box', which into= lacks"),
        (lambda nerf: nerf.register_buffer("z", nerf.box), "into= has 'z', which the file lacks"),
        (lambda nerf: setattr(nerf, "box", torch.zeros(3)), r"box.shape: \(3,\) was given"),
        (
            lambda nerf: setattr(nerf, "density", Nerf(grid=SMALL | {"hash": "Prime"}).density),
            "density.encoding.hash: 'Prime' was given",
        ),
    ],
)
def test_a_module_that_does_not_fit_the_file_is_left_alone(path, change, message):
    tcnn.save(path, Nerf())
    change(other := Nerf(2))
    before = {name: value.clone() for name, value in other.state_dict().items()}
    with pytest.raises(CheckpointError, match=message):
        tcnn.load_field(path, into=other)
    torch.testing.assert_close(other.state_dict(), before, atol=0, rtol=0)


def test_a_parametrized_module_gives_its_values_and_resumes_from_its_own(path):
    nerf, other = Nerf(), Nerf(2)
    for each in (nerf, other):
        torch.nn.utils.parametrize.register_parametrization(each.head[0], "params", torch.nn.Tanh())
    tcnn.save(path, nerf)
    assert torch.equal(tcnn.load(path, key="head.0", device="cpu").params, nerf.head[0].params)
    tcnn.load_field(path, into=other)
    assert_same_state(other, nerf)


def test_a_compiled_field_is_saved_under_its_own_names(path):
    tcnn.save(path, torch.compile(Nerf(), backend="eager"))
    tcnn.load_field(path, into=(other := Nerf(2)))
    assert_same_state(other, Nerf())
    tcnn.load_field(path, into=torch.compile(other := Nerf(3), backend="eager"))
    assert_same_state(other, Nerf())
    tcnn.save(path, torch.compile(other.density, backend="eager"))
    assert torch.equal(tcnn.load(path, device="cpu").params, other.density.params)


def test_the_commands_take_a_field(path, parts, capsys):
    def printed(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        return "".join(capsys.readouterr())

    assert "colour.network: FullyFusedMLP; density.encoding: Grid" in printed("validate", path)
    report = printed("inspect", path)
    assert all(part in report for part in ("fox", "directions.encoding", "[[-1.0, -2.0]", "min"))
    assert "directions" not in printed("inspect", path, "--key", "density")
    configs = json.loads(printed("canonicalize", path))
    assert tinyenc.create_model(2, 4, configs["density"]) == parts["density"][0]

    points, output = path.with_name("x.npy"), path.with_name("y.npy")
    np.save(points, x := np.float32([[0.1, 0.7]]))
    for command in (
        ["predict", points, output],
        ["convert", path.with_name("out")],
        ["export", "--slang", output],
    ):
        assert "choose with --key from" in printed(command[0], path, *command[1:], status=1)
    printed("predict", path, points, output, "--key", "density")
    assert np.array_equal(np.load(output), parts["density"][0].forward(x, parts["density"][1]))
    printed("convert", path, output := path.with_name("out"), "--key", "colour")
    assert tinyenc.load_model(output)[0] == parts["colour"][0]
    path.write_bytes(path.read_bytes()[:-1] + b"\xff")
    assert "the file is damaged" in printed("validate", path, status=1)


def test_a_version_1_field_keeps_its_meaning():
    field = tinyenc.load_field(FOLDER / "field.safetensors")
    model, params = field["density"]
    assert model == tinyenc.create_model(2, 4, {"encoding": SMALL, "network": NETWORK})
    assert np.array_equal(params, vectors.params(560))
    assert field["colour"][0].n_input_dims == 8 and field["directions"][0].n_output_dims == 4
    assert field["box"].tolist() == [[-1, -2], [3, 4]]
