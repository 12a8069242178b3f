import io
import json
from pathlib import Path

import msgpack
import pytest

import tinyenc
from samples import composite, grid, permuto
from tinyenc.cli import main

NERF = {
    "loss": {"otype": "Huber"},
    "envmap": {"resolution": 8},
    "encoding": {"otype": "HashGrid", "n_levels": 8, "n_features_per_level": 4},
    "network": {"otype": "FullyFusedMLP", "n_neurons": 64, "n_output_dims": 16},
    "dir_encoding": {
        "otype": "Composite",
        "nested": [{"n_dims_to_encode": 3, "otype": "SphericalHarmonics"}, {"otype": "Identity"}],
    },
    "rgb_network": {"otype": "FullyFusedMLP"},
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Writes each keyword to NAME.json, and gives a command's status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(command, **configs):
        for name, config in configs.items():
            Path(f"{name}.json").write_text(json.dumps(config))
        try:
            status = main(command.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_validate_goes_on_after_a_bad_file(run):
    status, out, _ = run("validate a.json gone.json . b.json", a=grid(n_levels=-1), b=grid())
    assert status == 1
    assert "a.json: error: encoding.n_levels: expected an integer from 1 to 128, got -1" in out
    assert "gone.json: error: No such file or directory" in out
    assert "b.json: note: encoding: assuming 3 input dimensions" in out
    assert out.endswith("b.json: valid (encoding: Grid, 3 -> 8, 2,864 parameters)\n")


def test_warnings_fail_only_in_strict_mode(run):
    status, out, _ = run("validate a.json --n-input-dims 2", a=grid(levels=4))
    assert (status, "warning: encoding.levels" in out, "assuming" in out) == (0, True, False)
    assert run("validate a.json --strict")[0] == 1


def test_validate_takes_the_count_that_a_config_implies(run):
    status, out, _ = run("validate a.json", a=composite((3, grid()), (2, permuto())))
    assert (status, "assuming 5 input dimensions, as the config implies" in out) == (0, True)


@pytest.mark.parametrize(
    ("keys", "derived"),
    [
        ({"base_resolution": 16}, ["per_level_scale"]),
        ({"finest_resolution": 512}, ["base_resolution"]),
        ({"base_resolution": 16, "per_level_scale": 1.5}, []),
    ],
)
def test_validate_notes_what_instant_ngp_derives_for_an_sdf(run, keys, derived):
    config = {"encoding": {"otype": "HashGrid", **keys}, "network": {"otype": "FullyFusedMLP"}}
    _, out, _ = run("validate a.json --format json", a=config)
    notes = json.loads(out)[0]["diagnostics"]
    paths = [note["path"] for note in notes if "instant-ngp derives it" in note["message"]]
    assert paths == [f"encoding.{key}" for key in derived]


def test_validate_checks_the_sections_of_a_whole_config(run):
    status, out, _ = run("validate a.json --strict --n-input-dims 2 --format json", a=NERF)
    (result,) = json.loads(out)
    assert (status, result["file"], result["valid"]) == (0, "a.json", True)
    assert [(part["path"], part.get("n_input_dims")) for part in result["sections"]] == [
        ("encoding", 2),
        ("dir_encoding", 3),
        ("network", None),
        ("rgb_network", None),
        ("loss", None),
    ]
    for remark in ["left unchecked: envmap", "dropped unread", "instant-ngp derives it"]:
        assert remark in out

    broken = NERF | {"encoding": None, "rgb_network": {"n_neurons": 0}}
    status, out, _ = run("validate a.json --format json", a=broken)
    errors = [
        row["path"] for row in json.loads(out)[0]["diagnostics"] if row["severity"] == "error"
    ]
    assert (status, errors) == (1, ["encoding", "rgb_network.n_neurons"])


def test_a_key_picks_a_part_and_starts_the_paths(run):
    config = {"model": {"encoding": grid(hash=1), "network": {"n_neurons": 8}}}
    assert (
        "--key can pick a part of this file: model.encoding" in run("validate a.json", a=config)[1]
    )
    assert "error: model.encoding.hash" in run("validate a.json --key model.encoding")[1]
    assert "error: model.encoding.hash" in run("validate a.json --key model")[1]
    assert "valid (model.network: CutlassMLP)" in run("validate a.json --key model.network")[1]


@pytest.mark.parametrize(
    "other",
    [
        {"camera_angle_x": 0.7, "scale": 1, "offset": [0, 0, 0], "frames": [{"file_path": "a"}]},
        {"name": "viewer", "type": "module"},
        {"network": {"host": "localhost", "port": 80}},
        {"loss": {"weight": 2}, "optimizer": "adam"},
        {"model": {"encoding": grid()}},
    ],
)
@pytest.mark.parametrize("command", ["validate", "canonicalize", "inspect"])
def test_another_kind_of_file_is_not_a_config(run, command, other):
    status, out, err = run(f"{command} a.json", a=other)
    assert (status, "this is not a config" in out + err) == (1, True)


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"n_bins": 4, "comment": ""},
        {"n_levels": 4},
        {"n_levels": 4, "max_resolution": 2048},
        {"network": {}},
        {"encoding": None, "network": {"n_neurons": 8}},
    ],
)
def test_a_config_may_leave_out_its_otypes(run, config):
    assert run("validate a.json", a=config)[0] == 0


@pytest.mark.parametrize(
    ("config", "origin"),
    [
        ({"encoding": {"otype": "Takikawa"}}, "instant-ngp's own encoding"),
        (composite((3, {"otype": "takikawa"})), "instant-ngp's own encoding"),
        ({"otype": "ProgressiveBandHashGrid"}, "threestudio"),
        ({"network": {"otype": "VanillaMLP"}}, "instant-nsr-pl"),
    ],
)
def test_another_programs_otype_is_not_called_a_misspelling(run, config, origin):
    status, out, _ = run("validate a.json", a=config)
    assert (status, origin in out, "expected one of" in out) == (1, True, False)


@pytest.mark.parametrize("code", ["\x1b[31m", "\x9b31m", "\x07", "\r", "\x7f", "\u202e"])
def test_no_name_from_a_file_can_command_the_terminal(run, code):
    name = f"a{code}b"
    files = {
        "section": {"encoding": grid(), name: {}},
        "key": grid(**{name: 1}),
        "value": {"otype": name},
        "other": {name: {name: grid()}},
        "parent": {"parent": name},
    }
    Path("state.msgpack").write_bytes(
        msgpack.packb({name + end: {"n_params": 0, "params_binary": b""} for end in "12"})
    )
    Path("broken.yaml").write_text(f"{name}: [", "utf-8")
    names = [*(f"{stem}.json" for stem in files), "state.msgpack", "broken.yaml"]
    for options in ("validate", "validate --key gone", "inspect"):
        for file in names:
            _, *printed = run(f"{options} {file}", **files)
            assert "".join(printed).replace("\n", "").isprintable(), printed
    for file in names:
        with pytest.raises(ValueError) as raised:
            tinyenc.load(file) if "state" in file else tinyenc.read_config(file, "gone")
        assert str(raised.value).replace("\n", "").isprintable()
    with pytest.warns(tinyenc.ConfigWarning) as caught:
        tinyenc.create(3, files["key"])
    assert str(caught[0].message).isprintable()


def test_a_parent_that_is_not_a_path_is_an_error(run):
    status, out, _ = run("validate a.json", a={"parent": ["base.json"], "encoding": grid()})
    assert (status, "error: parent: expected the path of a file" in out) == (1, True)


def test_canonicalize_prints_only_json(run, monkeypatch):
    config = grid(otype="hashgrid", n_dims_to_encode=2)
    text = json.dumps(config | {"extra": 1}).encode("utf-8-sig")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text)))
    status, out, err = run("canonicalize -")
    assert (status, json.loads(out)) == (0, tinyenc.canonicalize(3, config))
    assert "<stdin>: warning: encoding.extra" in err
    assert run("canonicalize a.json", a=grid(type=0))[:2] == (1, "")


def test_canonicalize_leaves_other_sections_alone(run):
    once = json.loads(run("canonicalize a.json", a=NERF)[1])
    assert list(once) == sorted(NERF)
    assert (once["loss"], once["network"]["n_output_dims"]) == (NERF["loss"], 16)
    assert once["encoding"] == tinyenc.canonicalize(3, NERF["encoding"])
    assert json.loads(run("canonicalize a.json --strict", a=once)[1]) == once


def test_inspect_prints_sizes_and_levels(run):
    config = composite(
        (3, grid(n_levels=3)), (3, grid(type="Tiled", n_levels=2)), (2, permuto(n_levels=1))
    )
    status, out, _ = run("inspect a.json", a=config)
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert status == 0
    assert lines == [
        "encoding: Composite",
        "inputs 8",
        "outputs 12",
        "parameters 2,608",
        "inference 10.2 KiB in float32, 5.1 KiB in float16",
        "training 40.8 KiB with Adam (float32 parameters, gradients and two moments)",
        "",
        "level scale resolution rows offset storage cells per row",
        "0 3.00 4 64 0 dense 1.00",
        "1 5.80 7 344 128 dense 1.00",
        "2 10.56 12 512 816 hashed 3.38",
        "3 3.00 4 64 1,840 dense 1.00",
        "4 5.80 7 64 1,968 tiled 5.36",
        "5 2.00 - 256 2,096 hashed -",
    ]


def test_inspect_plots(run):
    assert run("inspect a.json --plot levels.png", a=NERF)[0] == 0
    assert Path("levels.png").read_bytes().startswith(b"\x89PNG")
    assert run("inspect a.json --plot ./a.json")[0] == 2
    for command, message in [
        ("inspect a.json --plot levels.doc", "a plot's format"),
        ("inspect a.json --plot a.json/levels.png", "a.json: File exists"),
        ("inspect a.json --plot x.png --key dir_encoding", "expected an encoding with levels"),
    ]:
        status, _, err = run(command)
        assert (status, message in err) == (1, True)
    assert sorted(path.name for path in Path().iterdir()) == ["a.json", "levels.png"]


@pytest.mark.parametrize("name", ["", "config", "encoding", "network"])
def test_schema_prints_the_committed_one(run, name):
    committed = Path(__file__).parents[2] / f"schemas/{name or 'config'}.schema.json"
    assert run(f"schema {name}") == (0, committed.read_text(), "")


def test_info_shows_the_devices(run):
    devices = tinyenc.devices()
    status, out, _ = run("info")
    assert status == 0
    for fact in [tinyenc.__version__, devices["cpu"]["path"], devices["cuda"]["problem"]]:
        assert fact in out
    assert bool(devices["cuda"]["problem"]) or devices["cuda"]["gpus"][0]["name"] in out
    assert json.loads(run("info --format json")[1])["cpu"] == devices["cpu"]


@pytest.mark.cuda
def test_info_agrees_with_pytorch_about_the_gpu(run):
    import torch

    gpu = tinyenc.devices()["cuda"]["gpus"][0]
    major, minor = torch.cuda.get_device_capability(0)
    assert (gpu["name"], gpu["compute_capability"]) == (
        torch.cuda.get_device_name(0),
        10 * major + minor,
    )
    assert 0 < gpu["shared_memory"] < gpu["free_memory"] <= gpu["total_memory"]
    assert f"compute capability  {major}.{minor}" in run("info")[1]


@pytest.mark.parametrize(
    "command",
    [
        "",
        "check",
        "validate",
        "validate a.json --n-input-dims 0",
        "validate a.json --n-input-dims three",
        "validate a.json --format xml",
        "canonicalize a.json b.json",
        "schema trainer",
    ],
)
def test_wrong_usage_exits_with_2(run, command):
    status, out, err = run(command, a=grid())
    assert (status, out, err.startswith("usage:")) == (2, "", True)
