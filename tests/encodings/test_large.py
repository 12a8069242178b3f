"""Sizes at which the back ends change strategy, or at which 32 bits run out."""

import numpy as np
import pytest
import torch

import tinyenc
from backends import CPU_PATHS, POINT_RESULTS, RESULTS, Backend, view_of
from cases import Case, assert_all_close, away_from_kinks, inputs_for, rays, uniform
from reference.part import Call
from reference.tables import Permuto
from samples import SAMPLES, composite, grid, lod, permuto

N_POINTS = 2**17 + 77


def doubling(n_features, log2_rows, n_levels=6):
    """From a level of a few cells to one that fills a big table. The scales are integers."""
    scales = [3, 15, 47, 127, 511, 2047][:n_levels]
    sizes = {"n_features_per_level": n_features, "log2_hashmap_size": log2_rows}
    return grid(n_levels=n_levels, level_scales=scales, **sizes)


BATCHES = {
    "2d-f1": (2, doubling(1, 19), "uniform"),
    "2d-f2": (2, doubling(2, 15), "uniform"),
    "2d-f4": (2, doubling(4, 12, 4), "rays"),
    "2d-f8": (2, doubling(8, 12, 3), "uniform"),
    "3d-f1": (3, doubling(1, 14, 5), "rays"),
    "3d-f2": (3, doubling(2, 19), "uniform"),
    "3d-f2-rays": (3, doubling(2, 19), "rays"),
    "3d-f4": (3, doubling(4, 18, 4), "uniform"),
    "3d-f8": (3, doubling(8, 18, 4), "rays"),
    "permuto-3d": (3, permuto(log2_hashmap_size=18), "rays"),
    "permuto-5d": (5, permuto(n_levels=2, log2_hashmap_size=10), "uniform"),
    "lod": (4, lod(doubling(2, 14, 4), "Soft"), "uniform"),
    "product": (
        3,
        composite(*[(2, doubling(2, 14, 3), i) for i in (0, 1)], reduction="Product"),
        "rays",
    ),
    "harmonics": (3, {"otype": "SphericalHarmonics"}, "uniform"),
    "frequency": (3, {"otype": "Frequency", "n_frequencies": 3}, "uniform"),
}


@pytest.fixture(scope="module", params=BATCHES)
def batch(request):
    """An encoding, many points, and the float64 results of the CPU, a small batch at a time."""
    n_dims, config, pattern = BATCHES[request.param]
    enc = tinyenc.create(n_dims, config)
    x = rays(N_POINTS, n_dims) if pattern == "rays" else uniform(N_POINTS, n_dims, seed=0, low=0)
    x = (x * 2**12).round() / 2**12  # A grid then places them without rounding.
    if config["otype"] == "Permuto":
        x = away_from_kinks(enc, x, derivatives=False)
    inputs = inputs_for(enc, x.float())
    wide = {name: values.double() for name, values in inputs.items()}
    return enc, inputs, in_small_batches(enc, wide)


def in_small_batches(enc, inputs, size=1000):
    results = {
        name: torch.zeros_like(inputs[POINT_RESULTS.get(name, "params")]) for name in RESULTS
    }
    for start in range(0, len(inputs["x"]), size):
        views = {
            name: view_of(values[start : start + size] if values.dim() == 2 else values)
            for name, values in (inputs | results).items()
        }
        Backend("cpu").run(enc, views, accumulate=True)
    return results


def test_many_points(backend, batch):
    enc, inputs, expected = batch
    assert_all_close(backend.evaluate(enc, inputs), expected)


@pytest.mark.cuda
def test_many_points_in_other_modes_of_a_gpu(batch):
    enc, inputs, expected = batch
    for options in ({"deterministic": True}, {"layouts": ["odd-columns"]}):
        assert_all_close(Backend("cuda").evaluate(enc, inputs, **options), expected)


@pytest.mark.parametrize("backend", CPU_PATHS, indirect=True)
@pytest.mark.parametrize(("n_features", "n_levels"), [(1, 35), (2, 16), (2, 19), (4, 9), (8, 5)])
def test_a_large_table_gives_the_same_bits_in_a_dense_output(backend, n_features, n_levels):
    """The CPU fills a dense output level by level and transposes it, but not one with gaps."""
    sizes = {"n_levels": n_levels, "n_features_per_level": n_features, "log2_hashmap_size": 16}
    enc = tinyenc.create(3, grid(**sizes, base_resolution=64, per_level_scale=1.1))
    random = np.random.default_rng(0)
    x, params = random.random((150, 3), np.float32), random.random(enc.n_params, np.float32)
    for dtype in (np.float16, np.float32, np.float64):
        with_gaps = np.zeros((len(x), enc.n_output_dims + 1), dtype)[:, 1:]
        enc.forward(x, params, out=with_gaps)
        assert np.array_equal(enc.forward(x, params, dtype=dtype), with_gaps)


WIDE = {
    "grid": (2, grid(n_levels=128, n_features_per_level=8, per_level_scale=1.01)),
    "lod": (3, lod(grid(n_levels=128, n_features_per_level=8, per_level_scale=1.01), "Soft")),
    "permutos": (
        8,
        composite(*[(2, permuto(n_levels=32, n_features_per_level=8, per_level_scale=1.03))] * 4),
    ),
    "frequency": (64, {"otype": "Frequency", "n_frequencies": 8}),
    "sum": (4, composite(*[(2, {"otype": "OneBlob", "n_bins": 512})] * 2, reduction="Sum")),
}


@pytest.mark.parametrize("name", WIDE)
def test_1024_outputs(backend, name):
    case = Case(*WIDE[name])
    assert case.enc.n_output_dims == 1024
    case.check(backend, case.inputs(35))


@pytest.fixture
def vast(backend, tmp_path):
    """Allocates zeros; on the CPU in a sparse file, where only the pages in use exist."""

    def allocate(size, dtype):
        if backend.device == "cuda":
            return torch.zeros(size, dtype=dtype, device="cuda")
        path = tmp_path / "sparse"
        zeros = torch.from_file(str(path), shared=True, size=size, dtype=dtype)
        path.unlink()
        return zeros

    yield allocate
    torch.cuda.empty_cache()


def test_strides_that_reach_past_31_bits(backend, vast):
    memory = vast(2**31 + 2**28, torch.float32)
    for name in ("grid", "lod-soft", "nrc", "product"):
        case = Case(*SAMPLES[name])
        inputs = case.inputs(35)
        expected = case.expected(inputs)
        for long_axis in (0, 1):
            arrays = {}
            for slot, (key, values) in enumerate((inputs | expected).items()):
                if values.dim() == 1:
                    arrays[key] = torch.empty(len(values), device=backend.device)
                else:
                    strides = [1, 1]
                    strides[long_axis] = (2**31 + 2**27) // (values.shape[long_axis] - 1)
                    arrays[key] = memory.as_strided(values.shape, strides, 64 * slot)
                arrays[key].copy_(values if key in inputs else torch.nan * values)
            backend.run(case.enc, {key: view_of(array) for key, array in arrays.items()})
            assert_all_close({key: arrays[key].cpu() for key in RESULTS}, expected)


def test_parameters_past_31_bits(backend, vast):
    config = permuto(n_levels=5, log2_hashmap_size=28)
    enc, lattice = tinyenc.create(3, config), Permuto(3, config)
    x = Case(3, permuto(n_levels=5)).inputs(19)["x"]
    rows, weights = lattice.look_up(x.double(), 4, Call(None, True))
    index = (enc.levels[4].offset + 2 * rows[..., None] + torch.arange(2)).to(backend.device)
    assert index.min() >= 2**31

    params, dparams = vast(enc.n_params, torch.float16), vast(enc.n_params, torch.float32)
    params[index] = (index % 61).half()
    dy, y = torch.ones(19, 10).to(backend.device), torch.empty(19, 10, device=backend.device)
    arrays = {"x": x.to(backend.device), "params": params, "dy": dy, "y": y, "dparams": dparams}
    backend.run(enc, {name: view_of(array) for name, array in arrays.items()}, accumulate=True)

    shares = (weights.flatten() * (rows[..., None] == rows.flatten())).sum(-1)
    expected = {"y": (weights[..., None] * (index.cpu() % 61)).sum(1), "dparams": shares}
    assert_all_close({"y": y[:, 8:].cpu(), "dparams": dparams[index[..., 1]].cpu()}, expected)


@pytest.mark.cuda
@pytest.mark.parametrize(
    "config",
    [
        grid(n_levels=8, n_features_per_level=8, per_level_scale=1.3),
        {"otype": "SphericalHarmonics", "degree": 8},
    ],
    ids=["grid", "harmonics"],
)
def test_a_batch_of_more_than_2_to_the_31_outputs(config):
    """The batch repeats a short one, and only its last repeat has an upstream gradient."""
    case, period, repeats = Case(3, config), 1031, 2**15
    inputs = case.inputs(period, output_dtype=torch.float16)
    x, params = inputs["x"].cuda().repeat(repeats, 1), inputs["params"].cuda()
    y = torch.full((len(x), 64), torch.nan, dtype=torch.float16, device="cuda")
    assert (len(y) - period) * 64 > 2**31
    views = {"x": view_of(x), "params": view_of(params)}
    Backend("cuda").run(case.enc, {**views, "y": view_of(y)})
    found = {"y": y[-period:].cpu()}
    assert all((part == y[:period]).all() for part in y.view(32, -1, period, 64))

    dx, dparams = torch.full_like(x, torch.nan), torch.full_like(params, torch.nan)
    y.zero_()[-period:] = inputs["dy"].cuda()
    gradients = {"dy": view_of(y), "dx": view_of(dx), "dparams": view_of(dparams)}
    Backend("cuda").run(case.enc, views | gradients)
    assert not dx[:-period].any()
    found |= {"dx": dx[-period:].cpu(), "dparams": dparams.cpu()}
    assert_all_close(found, case.expected(inputs))
