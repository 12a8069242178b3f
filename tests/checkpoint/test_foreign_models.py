"""instant-ngp's NeRFs and nerfstudio's fields as whole models, against their layers written out."""

import json
from itertools import pairwise

import msgpack
import numpy as np
import pytest
import torch

import tinyenc
import tinyenc.torch as tcnn
from checkpoint.files import trainer
from tinyenc import CheckpointError, ConfigWarning
from tinyenc.cli import main
from vectors import assert_close

X = np.random.default_rng(0).random((50, 3), np.float32)
GRID = {"otype": "HashGrid", "n_levels": 3, "log2_hashmap_size": 8, "base_resolution": 4}
HARMONICS = {"otype": "SphericalHarmonics", "degree": 2}
DIRECTIONS = {
    "otype": "Composite",
    "nested": [HARMONICS | {"n_dims_to_encode": 3, "degree": 4}, {"otype": "Identity"}],
}


def draw(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float16).astype(np.float32)


def matrices(*widths):
    return [draw(rows, columns) for columns, rows in pairwise(widths)]


def flat(*arrays):
    return np.concatenate([array.ravel() for array in arrays])


def run(layers, x):
    for matrix in layers[:-1]:
        x = np.maximum(x @ matrix.T, 0)
    return x @ layers[-1].T


class Nerf:
    """`padding` is that of both networks' outputs and of the directions."""

    def __init__(self, path, otype="FullyFusedMLP", padding=16, directions=HARMONICS, n_extra=0):
        grid = GRID | {"per_level_scale": 1.5}
        self.grid = tinyenc.create(3, grid, alignment=16 if otype == "FullyFusedMLP" else 8)
        self.directions = tinyenc.create(3 + n_extra, directions, alignment=padding)
        self.density = matrices(self.grid.n_output_dims, 32, 16)
        self.colour = matrices(16 + self.directions.n_output_dims, 16, 16, padding)
        self.table = draw(self.grid.n_params)
        params = flat(*self.density, *self.colour, self.table).astype(np.float16)
        document = {
            "encoding": grid,
            "network": {"otype": otype, "n_neurons": 32, "n_hidden_layers": 1},
            "dir_encoding": directions,
            "rgb_network": {"otype": otype, "n_neurons": 16, "n_hidden_layers": 2},
            "snapshot": trainer(params) | {"mode": "nerf"},
        }
        path.write_bytes(msgpack.packb(document))

    def check(self, density, colour):
        between = run(self.density, self.grid.forward(X, self.table))
        assert_close(density[0].forward(X, density[1]), between, 1e-5)
        view = draw(len(X), self.directions.n_input_dims) / 2 + 0.5
        expected = run(self.colour, np.hstack([between, self.directions.forward(view)]))[:, :3]
        assert_close(colour[0].forward(np.hstack([between, view]), colour[1]), expected, 1e-5)


@pytest.mark.parametrize("otype", ["FullyFusedMLP", "CutlassMLP"])
@pytest.mark.parametrize("directions", [HARMONICS, DIRECTIONS], ids=["padded", "composite"])
def test_a_nerf_gives_its_density_model_and_by_key_its_colour_model(path, otype, directions):
    nerf = Nerf(path, otype, directions=directions)
    with pytest.warns(ConfigWarning, match='without its colour model.*key= "density" or "colour"'):
        density = tinyenc.load_model(path)
    nerf.check(density, tinyenc.load_model(path, key="colour"))
    nerf.check(*(tinyenc.load_model(path, key=key) for key in ("density", "rgb_network")))
    np.testing.assert_array_equal(tinyenc.load(path, key="snapshot")[1], nerf.table)


def test_a_nerf_with_the_old_padding(path):
    nerf = Nerf(path, "CutlassMLP", padding=8)
    with pytest.warns(ConfigWarning, match="padded to 8"):
        colour = tinyenc.load_model(path, key="color")
    nerf.check(tinyenc.load_model(path, key="density"), colour)


def test_light_directions_that_the_size_cannot_tell_must_be_given(path):
    nerf = Nerf(path, directions={"otype": "Identity"}, n_extra=3)
    with pytest.raises(CheckpointError, match="19 or 22 inputs; choose with n_input_dims="):
        tinyenc.load_model(path, key="colour")
    colour = tinyenc.load_model(path, key="colour", n_input_dims=22)
    nerf.check(tinyenc.load_model(path, key="density"), colour)


def test_light_directions_are_told_by_the_size(path):
    nerf = Nerf(path, directions=DIRECTIONS, n_extra=3)
    colour = tinyenc.load_model(path, key="colour")
    nerf.check(tinyenc.load_model(path, key="density"), colour)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"key": "albedo"}, "no model named 'albedo'; choose with key="),
        ({"key": "colour", "n_input_dims": 3}, "n_input_dims: 3 was given, but the file has 19"),
        ({"key": "colour", "n_output_dims": 4}, "n_output_dims: 4 was given"),
        ({"key": "density", "n_output_dims": 17}, "n_output_dims: 17 was given"),
    ],
)
def test_arguments_that_contradict_a_nerf(path, arguments, message):
    Nerf(path)
    with pytest.raises(CheckpointError, match=message):
        tinyenc.load_model(path, **arguments)


def test_convert_and_pytorch_give_both_models_of_a_nerf(path, tmp_path):
    nerf = Nerf(path)
    assert main(["convert", str(path), str(tmp_path / "half")]) == 1
    for key in ("density", "colour"):
        assert main(["convert", str(path), str(tmp_path / key), "--key", key, "--strict"]) == 0
        module = tcnn.load(path, key=key, device="cpu")
        assert isinstance(module, tcnn.NetworkWithInputEncoding)
        np.testing.assert_array_equal(module.params.detach(), tinyenc.load_model(tmp_path / key)[1])
    nerf.check(*(tinyenc.load_model(tmp_path / key) for key in ("density", "colour")))


def save_field(path, prefix, tensors, log2_hashmap_size=14):
    saved = {"max_res": 128, "num_levels": 5, "log2_hashmap_size": log2_hashmap_size, **tensors}
    state = {f"_model.{prefix}.{name}": torch.tensor(value) for name, value in saved.items()}
    torch.save({"pipeline": state}, path)


def field_grid(alignment=1, **changes):
    config = {"otype": "HashGrid", "n_levels": 5, "log2_hashmap_size": 14, "finest_resolution": 128}
    grid = tinyenc.create(3, config | changes, alignment=alignment)
    return grid, draw(grid.n_params)


@pytest.mark.parametrize("name", ["mlp_base.model.params", "mlp_base.params"])
@pytest.mark.parametrize(("prefix", "n_outputs"), [("field", 16), ("proposal_networks.1", 1)])
def test_a_field_whose_network_and_grid_are_one_module(path, name, prefix, n_outputs):
    (grid, table), layers = field_grid(16), matrices(16, 128, 16)
    save_field(path, prefix, {name: flat(*layers, table)})
    with pytest.warns(ConfigWarning, match=f"layer of 128 ReLU units and {n_outputs} output"):
        module = tcnn.load(path, key=prefix, device="cpu")
    expected = run(layers, grid.forward(X, table))[:, :n_outputs]
    assert_close(module(torch.tensor(X)).detach().numpy(), expected, 1e-5)


@pytest.mark.parametrize(
    "names",
    [("encoding", "mlp_base.1"), ("mlp_base.0", "mlp_base.1"), ("mlp_base_grid", "mlp_base_mlp")],
)
def test_a_network_that_is_a_module_of_its_own_pads_with_ones(path, names):
    (grid, table), layers = field_grid(), matrices(16, 16, 16)
    grid_name, network_name = (f"{name}.tcnn_encoding.params" for name in names)
    save_field(path, "proposal_networks.0", {grid_name: table, network_name: flat(*layers)})
    with pytest.warns(ConfigWarning, match="layer of 16 ReLU units"):
        model, params = tinyenc.load_model(path, key="proposal_networks.0")
    features = np.pad(grid.forward(X, table), ((0, 0), (0, 6)), constant_values=1)
    assert_close(model.forward(X, params), run(layers, features)[:, :1], 1e-5)
    assert tinyenc.load(path, key=grid_name)[0] == grid


def test_a_network_of_another_shape_is_refused_until_a_config_gives_it(path):
    (grid, table), layers = field_grid(n_features_per_level=8), matrices(48, 32, 32, 16)
    names = (f"{name}.tcnn_encoding.params" for name in ("mlp_base_grid", "mlp_base_mlp"))
    save_field(path, "field", dict(zip(names, [table, flat(*layers)], strict=True)))
    config = {"encoding": {"n_features_per_level": 8}}
    with pytest.raises(CheckpointError, match="its 3,072 values do not tell its shape"):
        tinyenc.load_model(path, key="field", config=config)
    assert tinyenc.load(path, key="field", config=config)[0] == grid
    with pytest.raises(CheckpointError, match="the network has 3,072 values"):
        tinyenc.load_model(path, key="field", config=config | {"network": {}})
    config["network"] = {"n_neurons": 32, "n_hidden_layers": 2}
    model, params = tinyenc.load_model(path, key="field", config=config)
    features = np.pad(grid.forward(X, table), ((0, 0), (0, 8)), constant_values=1)
    assert_close(model.forward(X, params), run(layers, features), 1e-5)


def test_two_narrow_layers_are_not_taken_for_a_wide_one(path):
    params = flat(*matrices(16, 32, 32, 16), field_grid()[1])
    save_field(path, "proposal_networks.0", {"mlp_base.params": params})
    with pytest.raises(CheckpointError, match="do not tell its shape"):
        tinyenc.load_model(path)


def test_a_size_that_does_not_confirm_the_base_resolution(path):
    grid, table = field_grid(base_resolution=32, log2_hashmap_size=12)
    save_field(path, "field", {"encoding.tcnn_encoding.params": table}, log2_hashmap_size=12)
    with pytest.raises(CheckpointError, match="its default 16 and 32 fit the size"):
        tinyenc.load(path)
    assert tinyenc.load(path, config={"base_resolution": 32})[0] == grid
    with pytest.warns(ConfigWarning, match="no network of tiny-cuda-nn's"):
        tinyenc.load_model(path, config={"base_resolution": 32})


@pytest.mark.parametrize("n_weights", [0, 3072])
def test_load_state_dict_explains_the_other_rounding_and_its_remedy_works(n_weights):
    def module_of(grid):
        if not n_weights:
            return tcnn.Encoding(3, grid, device="meta")
        network = {"n_neurons": 64, "n_hidden_layers": 1}
        return tcnn.NetworkWithInputEncoding(3, 1, grid, network, device="meta")

    def load(grid, size):
        """The published sizes include a network of 3,072 weights."""
        state = {"0.params": torch.empty(n_weights + size - 3072, device="meta")}
        torch.nn.Sequential(module_of(grid)).load_state_dict(state)

    grid = {"otype": "HashGrid", "finest_resolution": 512}
    assert tinyenc.create(3, grid).n_params + 3072 == 10_526_448
    with pytest.raises(RuntimeError, match=r"0.params: .*levels 3, 6 .*resolution 32, 64") as error:
        load(grid, 10_495_120)
    load(
        grid | json.loads("{" + str(error.value).partition("config of encoding ")[2] + "}"),
        10_495_120,
    )
    with pytest.raises(RuntimeError, match="size mismatch") as error:
        load(grid, 10_000)
    assert "level_scales" not in str(error.value)


@pytest.mark.parametrize(
    ("size", "cause"),
    [
        (32 * (8 + 24) + 1024, "padded to 8"),
        (32 * (16 + 32) + 2048, "encoding.log2_hashmap_size is 9"),
        (32 * (16 + 32 + 32) + 1024, "network.n_hidden_layers is 2"),
        (32 * (16 + 16) + 1024, "1 to 16 outputs"),
        (1024, "the table alone"),
        (1001, "trained with another config"),
    ],
)
def test_load_state_dict_names_the_likely_cause(size, cause):
    grid = {"otype": "HashGrid", "n_levels": 2, "log2_hashmap_size": 8}
    module = tcnn.NetworkWithInputEncoding(3, 18, grid, {"n_neurons": 32, "n_hidden_layers": 1})
    with pytest.raises(RuntimeError, match=cause):
        module.load_state_dict({"params": torch.zeros(size)})
