"""The maths of the portable route, in PyTorch."""

import math

import pytest
import torch

import reference
import samples
import tinyenc
import tinyenc.torch as tcnn
from cases import Case, assert_all_close, rays, uniform, without
from portable.recordings import Recording, every_recording
from pytorch import common
from tinyenc.config._registry import registry

ACTIVATIONS = next(
    field["choices"] for field in registry("network")[0]["fields"] if field["key"] == "activation"
)
_NEAREST = samples.grid(align_corners=True, interpolation="Nearest")
ENCODINGS = samples.SAMPLES | samples.NESTED | {"aligned-nearest": (2, _NEAREST)}


def portably(model, dtype=torch.float32):
    """A function like the reference's."""
    module = tcnn.Module(model, 0, dtype, "cpu")
    module.portable = True

    def function(x, params, max_level=None):
        module.max_level = max_level
        return torch.func.functional_call(module, {"params": params.to(x.dtype)}, x)

    return function


@every_recording
def test_it_gives_what_was_recorded(name, device):
    recording = Recording(name)
    function = portably(recording.model)
    x, params, dy, v = (
        None if each is None else torch.from_numpy(each).to(device)
        for each in (recording.x, recording.params, recording.dy, recording.v)
    )
    if dy is None:
        found = {"y": function(x, params)}
    else:
        found = reference.evaluate(function, x, params, dy, x if v is None else v)
    recording.check({key: values.cpu() for key, values in found.items()})


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", ENCODINGS)
def test_every_encoding_has_a_portable_form(name, dtype):
    """The samples cover the registry, so this fails for a new encoding until it has one."""
    case = Case(*ENCODINGS[name], alignment=16)
    reach = 0.5 if name in samples.NESTED else 1.5  # Further out, a Clamp leaves nothing to see.
    inputs = case.inputs(dtype=dtype, low=-reach, high=1 + reach)
    found = reference.evaluate(portably(case.enc, dtype), **inputs, max_level=0.6)
    assert_all_close(found, case.expected(inputs, 0.6), dtype)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation_has_one_that_holds_at_zero_and_far_out(activation):
    config = {"n_hidden_layers": 0, "output_activation": activation}
    module = tcnn.Network(1, 1, config, device="cpu")
    module.params.data = (torch.arange(module.params.numel()) == 0).float()

    def results(value):
        x = torch.tensor([value], requires_grad=True)
        y = module(x)
        (slope,) = torch.autograd.grad(y, x, create_graph=True)
        return torch.cat([y, slope, *torch.autograd.grad(slope, x)]).detach()

    for value in -80.0, -3.0, 0.0, 0.02, 80.0:
        module.portable = False
        expected = results(value)
        module.portable = True
        torch.testing.assert_close(results(value), expected)


@pytest.mark.parametrize(
    ("name", "has_network"),
    [
        (name, has)
        for name in samples.SAMPLES
        for has in (False, True)
        if name != "empty" or not has
    ],
)
def test_third_and_fourth_derivatives_continue_the_native_ones(name, has_network, device):
    n_inputs, config = samples.SAMPLES[name]
    options = {"dtype": torch.float64, "device": device}
    if has_network:
        module = tcnn.NetworkWithInputEncoding(n_inputs, 2, config, common.MLP, **options)
    else:
        module = tcnn.Encoding(n_inputs, config, **options)
    x, params = uniform(5, n_inputs, seed=0, low=0), uniform(module.params.numel(), seed=1) / 2

    def derivatives(function, *point):
        point = [each.clone().requires_grad_() for each in point]
        # The squares keep every order alive for an encoding that is linear in each input.
        values, found = [function(*point).square()], []
        for order in range(4):
            total = sum((each * uniform(*each.shape, seed=order).to(each)).sum() for each in values)
            total = total + sum(each.sum() for each in point) ** 4 * 0
            values = torch.autograd.grad(total, point, create_graph=True)
            found.append(values)
        return found[2:]

    found = derivatives(common.functional(module), x.to(device), params.to(device))
    common.assert_close(found, derivatives(common.plain(module), x, params), 1e-9)


TABLES = {
    "hashed": (3, samples.grid()),
    "tiled": (3, without(samples.grid(type="Tiled", base_resolution=5), "log2_hashmap_size")),
    "nearest": (2, samples.grid(interpolation="Nearest")),
    "rng": (2, samples.grid(hash="Rng", log2_hashmap_size=6)),
    "permuto": (4, samples.permuto()),
}


@pytest.mark.parametrize("name", TABLES)
def test_far_cells_wrap_as_in_the_core_and_wild_points_stay_in_the_table(name):
    enc = tinyenc.create(*TABLES[name])
    params = uniform(enc.n_params, seed=1).float()
    x = uniform(64, enc.n_input_dims, seed=0).float()
    x *= torch.logspace(0, 2 if name == "permuto" else 13, 64)[:, None]
    expected = torch.from_numpy(enc.forward(x.numpy(), params.numpy()))
    wild = torch.tensor([math.nan, math.inf, -math.inf, 3.4e38, -1e20, 2.0**31, 1e-42])
    x = torch.cat([x, wild[:, None].expand(-1, enc.n_input_dims)])
    common.assert_close(portably(enc)(x, params)[:64], expected, 5e-5)


def test_a_point_on_the_edge_of_a_fine_cell_falls_where_the_core_has_it(device):
    config = samples.grid(interpolation="Nearest", n_levels=8, per_level_scale=3.1)
    enc = tinyenc.create(1, config)
    scale = enc.levels[-1].scale
    edges = (((rays(2048, 1) * scale).round() - 0.5) / scale).float()
    x = torch.cat([edges, edges.nextafter(edges + 1), edges.nextafter(edges - 1)])
    params = uniform(enc.n_params, seed=1).float()
    expected = torch.from_numpy(enc.forward(x.numpy(), params.numpy()))
    common.assert_close(portably(enc)(x.to(device), params.to(device)), expected, 0)


def test_more_rows_than_int32_can_number_are_refused():
    config = {"otype": "Grid", "n_features_per_level": 8, "log2_hashmap_size": 25}
    module = tcnn.Encoding(3, config, device="meta")
    module.portable = True
    with pytest.raises(ValueError, match="at most 2,147,483,647 parameters on the portable route"):
        module(torch.empty(4, 3, device="meta"))
