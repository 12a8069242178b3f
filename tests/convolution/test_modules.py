"""The modules: their search, window and config."""

import copy
import json
import math
import pickle
import re
from pathlib import Path

import pytest
import torch

import tinyenc
import tinyenc.torch as tcnn
from tinyenc import schemas
from tinyenc.cli import main

ROOT = Path(__file__).parents[2]
both_kinds = pytest.mark.parametrize("kind", [tcnn.ContinuousConv, tcnn.ContinuousConvTranspose])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@both_kinds
@pytest.mark.parametrize(("metric", "order"), [("L2", 2), ("L1", 1), ("Linf", math.inf)])
@pytest.mark.parametrize("extents_shape", [(1, 1), (1, 3), (-1, 1), (-1, 3)])
def test_a_module_is_the_operator_on_all_close_pairs(kind, metric, order, extents_shape, device):
    transposed, skips = kind is tcnn.ContinuousConvTranspose, metric == "L1"
    config = {
        "kernel_size": [2, 3, 4],
        "window_function": "Poly6",
        "radius_search_metric": metric,
        "radius_search_ignore_query_points": skips,
        "activation": "Tanh",
        "align_corners": False,
        "offset": [0.25, 0, -0.5],
    }
    module = kind(5, 2, config, device=device)
    torch.nn.init.normal_(module.bias)
    p, features = torch.rand(60, 3), torch.randn(60, 5)
    q = torch.cat([p[:10], torch.rand(30, 3), torch.full((1, 3), 9.0)])
    n_centers = len(p if transposed else q)
    extents = 0.5 + 0.5 * torch.rand([n_centers if n < 0 else n for n in extents_shape])

    scaled = 2 * (p[None] - q[:, None]) / (extents[None] if transposed else extents[:, None])
    distances = scaled.norm(order, 2) ** (2 if metric == "L2" else 1)
    is_edge = (distances <= 1) & ((distances > 0) | (not skips))
    edges = {
        "neighbors_index": is_edge.nonzero()[:, 1].int(),
        "neighbors_row_splits": torch.nn.functional.pad(is_edge.sum(1).cumsum(0), (1, 0)),
    }
    y = (tcnn.continuous_conv_transpose if transposed else tcnn.continuous_conv)(
        module.kernel.cpu(),
        q,
        extents=extents,
        offset=config["offset"],
        inp_positions=p,
        inp_features=features,
        neighbors_importance=(1 - distances[is_edge]) ** 3,
        normalize=True,
        **edges,
    )
    arguments = [tensor.to(device) for tensor in (features, p, q, extents)]
    found = module.find_neighbors(*arguments[1:])
    torch.testing.assert_close(found, edges, check_device=False)
    output = module(*arguments)
    torch.testing.assert_close(output.cpu(), (y + module.bias.cpu()).tanh(), atol=1e-4, rtol=0)
    torch.testing.assert_close(module(*arguments, **found), output)
    output.sum().backward()
    assert all(parameter.grad.any() for parameter in module.parameters())


def test_the_window_the_importance_and_the_dense_map():
    config = {"extent": 2, "kernel_size": 1, "normalize": False, "use_bias": False}
    module = tcnn.ContinuousConv(1, 1, config | {"use_dense_layer_for_center": True}, device="cpu")
    module.load_state_dict({"kernel": torch.ones([1] * 5), "dense.weight": torch.tensor([[100.0]])})
    call = torch.tensor([[1.0], [2], [4]]), torch.tensor([[0.0, 0, 0], [0, 0.5, 0], [0, 1.5, 0]])
    assert module(*call).flatten().tolist() == [103, 207, 406]
    assert module(*call, window_function=lambda x: x).flatten().tolist() == [100.5, 204.25, 402]
    only_first = torch.tensor([1.0, 0, 0])
    assert module(*call, inp_importance=only_first).flatten().tolist() == [101, 201, 400]
    edges = module.find_neighbors(call[1]) | {"neighbors_importance": torch.zeros(7)}
    assert module(*call, **edges, window_function=abs).flatten().tolist() == [100, 200, 400]


@both_kinds
@pytest.mark.parametrize(("n_inp", "n_out"), [(0, 0), (0, 4), (4, 0)])
def test_empty_clouds(kind, n_inp, n_out):
    module = kind(2, 3, {"extent": 1, "window_function": "Poly6"}, device="cpu")
    y = module(torch.rand(n_inp, 2), torch.rand(n_inp, 3), torch.rand(n_out, 3))
    assert torch.equal(y, torch.zeros(n_out, 3))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"extents": None}, 'extents: expected it here, since the config has no "extent"'),
        ({"extents": -1}, "extents[0, 0]: expected a finite number above 0"),
        ({"inp_positions": torch.full((2, 3), torch.nan)}, "inp_positions[0, 0]: expected a fin"),
        ({"out_positions": torch.rand(2, 2)}, "out_positions: expected the shape [points, 3]"),
        ({"out_positions": torch.rand(3, 3)}, "out_positions: use_dense_layer_for_center expects"),
        ({"out_importance": torch.ones(2)}, "out_importance: ContinuousConv takes only inp_"),
        ({"neighbors_importance": torch.ones(2)}, "neighbors_importance: expected it only with"),
        ({"neighbors_index": torch.tensor([0])}, "neighbors_row_splits: expected a tensor"),
        (
            {"neighbors_index": torch.tensor([0, 2]), "neighbors_row_splits": torch.arange(3)},
            "neighbors_index[1]: expected an index",
        ),
    ],
)
def test_a_bad_call(change, message):
    config = {"window_function": "Poly6", "use_dense_layer_for_center": True}
    call = {"inp_features": torch.rand(2, 1), "inp_positions": torch.rand(2, 3), "extents": 1}
    with pytest.raises((TypeError, ValueError), match="^" + re.escape(message)):
        tcnn.ContinuousConv(1, 1, config, device="cpu")(**call | change)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1, 1, {"kernel_size": [4, 0, 4]}), "kernel_size[1]: expected an integer from 1 to 64"),
        ((1, 1, {"kernel_size": [4, 4]}), "kernel_size: expected a number or a list of 3"),
        ((1, 1, {"offset": [1, 2]}), "offset: expected a list of 3 numbers, got a list of 2"),
        ((1, 1, {"offset": [1, 2, 3]}), "offset: has no effect unless align_corners is false"),
        ((1, 1, {"extent": 0}), "convolution.extent: expected a finite number above 0"),
        ((1, 1, {"normalise": False}), 'did you mean "normalize"'),
        ((1, 1, {"otype": "ContinuousConvTranspose"}), "otype: expected ContinuousConv, got"),
        ((1, 1, []), "convolution: expected an object"),
        ((0, 1), "in_channels: expected an integer from 1"),
        ((1, 2.5), "out_channels: expected an integer from 1"),
        ((2**20, 2**20), "more than 2147483647 filter values"),
    ],
)
def test_a_bad_config(arguments, message):
    with pytest.raises(tinyenc.ConfigError, match=re.escape(message)):
        tcnn.ContinuousConv(*arguments, device="cpu", strict=True)


@pytest.mark.parametrize(("size", "canonical"), [(3, 3), ([3.0, 3, 3], 3), ([1, 2, 3], [1, 2, 3])])
def test_the_models_the_schema_and_the_command_take_a_config(size, canonical, tmp_path, capsys):
    config = {"otype": "continuousconvtranspose", "kernel_size": size, "interpolation": "Linear"}
    model = schemas.parse(config)
    assert isinstance(model, schemas.ContinuousConvTranspose) and hash(model)
    found = tcnn.ContinuousConvTranspose(1, 1, model, device="cpu").hyperparams()
    assert (found["kernel_size"], found["interpolation"]) == (canonical, "linear")
    assert schemas.parse(found).model_dump() == found

    jsonschema = pytest.importorskip("jsonschema")
    schema = json.loads((ROOT / "schemas/config.schema.json").read_text())
    file = tmp_path / "config.json"
    for data, is_valid in [
        (config, True),
        ({"convolution": found}, True),
        (config | {"kernel_size": [1, 2]}, False),
        ({"convolution": {"kernel_size": [1, 2, 65]}}, False),
    ]:
        file.write_text(json.dumps(data))
        assert jsonschema.Draft202012Validator(schema).is_valid(data) == is_valid
        assert main(["validate", str(file)]) == (0 if is_valid else 1)
    assert "valid (convolution: ContinuousConvTranspose)" in capsys.readouterr().out


@both_kinds
def test_copies_and_the_compiled_module_agree(kind):
    module = kind(2, 3, {"extent": 1, "window_function": "Poly6"}, device="cpu")
    call = torch.rand(20, 2), torch.rand(20, 3)
    expected, edges = module(*call), module.find_neighbors(call[1])
    compiled = torch.compile(module, fullgraph=torch.__version__ >= "2.6", backend="aot_eager")
    for other in (copy.deepcopy(module), pickle.loads(pickle.dumps(module)), compiled):
        torch.testing.assert_close(other(*call, **edges), expected)
