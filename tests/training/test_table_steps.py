"""A GPU's step may sort the points, put terms in bins and update a table in stages.

The deterministic mode does none of that, so it is the reference.
"""

import numpy as np
import pytest
import torch

import tinyenc
import tinyenc.torch as tcnn
from samples import composite, domain, grid, lod, permuto
from training import common
from training.common import ADAM, NOVOGRAD, SGD, config_with, wrapped
from vectors import assert_close

pytestmark = [pytest.mark.cuda, pytest.mark.filterwarnings("ignore:.*parameters over")]

# With a larger epsilon, a gradient that nearly cancels moves its parameter little.
CALM = ADAM | {"epsilon": 1e-5, "learning_rate": 1e-3}
NETWORK = common.NETWORK | {"activation": "Tanh"}
SPARSE = grid(n_levels=6, log2_hashmap_size=16, base_resolution=8, per_level_scale=2)
DENSE = grid(n_levels=16, log2_hashmap_size=17, base_resolution=16, per_level_scale=1.3)
LATTICE = permuto(n_levels=3, log2_hashmap_size=16, base_scale=30.0)

# name: (n_input_dims, encoding, n_points)
SHAPES = {
    "few points": (3, SPARSE, 1001),
    "one point": (3, SPARSE, 1),
    "one feature": (3, SPARSE | {"n_features_per_level": 1}, 1001),
    "wide rows": (3, SPARSE | {"n_features_per_level": 16}, 5000),
    "many levels": (2, SPARSE | {"n_levels": 20, "per_level_scale": 1.5}, 700),
    "nearest": (3, SPARSE | {"interpolation": "Nearest"}, 1001),
    "level of detail": (6, lod(LATTICE, "Soft"), 1001),
    "two tables": (
        3,
        composite((3, SPARSE, 0), (1, {"otype": "Identity"}, 0), (2, LATTICE, 1)),
        500,
    ),
    "sum": (3, composite((3, SPARSE, 0), (3, SPARSE, 0), reduction="Sum"), 500),
    "many points": (3, DENSE, 2**18 + 77),
    "many points in a box": (2, domain(DENSE | {"per_level_scale": 1.4}), 2**18 + 77),
    "many points and wide rows": (
        3,
        SPARSE | {"log2_hashmap_size": 20, "n_features_per_level": 8},
        2**18,
    ),
    # A stage has at most 16 levels, so the third one takes the bins of the first again.
    "three stages of bins": (
        2,
        SPARSE | {"n_levels": 40, "base_resolution": 128, "per_level_scale": 1.05},
        700,
    ),
}


def points_for(step, n_points, n_inputs):
    """Scattered points, then some with a crowd that overflows its bins, then a line."""
    x = np.random.default_rng(step).random((n_points, n_inputs), np.float32)
    if step == 1:
        x[: n_points * 2 // 5] = 0.3 + x[: n_points * 2 // 5] / 1000
    if step == 2:
        x[:] = np.linspace(x[0], x[-1], n_points)
    return x


def assert_same_array(name, found, expected):
    if name.endswith("param_steps"):
        # The very smallest terms may round to 0 on one side.
        assert np.mean(found != expected) < 1e-4
    else:
        # The network's values come first, and are so large that they would hide the table's.
        table = slice(len(expected) // 8, None)
        assert_close(found[table] * 1.0, expected[table] * 1.0, 1e-3, name)


def assert_same_run(shape, optimizer=CALM):
    n_inputs, encoding, n_points = SHAPES[shape]
    config = config_with(optimizer, encoding=encoding, network=NETWORK)
    quick, plain = (
        tinyenc.Trainer(n_inputs, 3, config, device="cuda", dtype="float32", deterministic=each)
        for each in (False, True)
    )
    initial = plain.params
    for step in range(4):
        x = points_for(step, n_points, n_inputs)
        losses = [float(trainer.step(x, 1 + x[:, [0, 1, 0]])) for trainer in (quick, plain)]
        assert losses[0] == pytest.approx(losses[1], rel=1e-4)
    assert_close(quick.params - initial, plain.params - initial, 1e-3)
    for name in plain._native.state_sizes:
        assert_same_array(name, quick._read(name), plain._read(name))


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_takes_the_same_steps(shape):
    assert_same_run(shape)


@pytest.mark.parametrize("shape", ["few points", "many points"])
@pytest.mark.parametrize(
    "optimizer",
    [
        wrapped("Ema", CALM, decay=0.9),
        CALM | {"skip_zero_grad_non_matrix_params": False},
        SGD,
        NOVOGRAD,
    ],
    ids=["average", "every row", "descent", "whole gradient"],
)
def test_other_optimizers_take_the_same_steps(shape, optimizer):
    assert_same_run(shape, optimizer)


def test_a_table_may_be_cut_between_two_optimizers():
    assert_same_run("few points", common.composite((200_001, CALM), (100_000, CALM)))


def test_a_table_may_have_an_optimizer_of_its_own():
    size = tinyenc.create(3, SPARSE).n_params
    assert_same_run("few points", common.composite((512, SGD), (size, CALM)))


def test_a_graph_keeps_its_bins_when_a_larger_batch_needs_more():
    config = config_with(CALM, encoding=SPARSE)
    subject, twin = (tcnn.Trainer(3, 3, config, dtype=torch.float32) for _ in range(2))
    few, more = (torch.tensor(points_for(0, count, 3), device="cuda") for count in (100, 2000))
    initial = twin.params
    subject.step(few, few)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        subject.step(few, few)
    graph.replay()
    subject.step(more, more)
    graph.replay()
    for x in (few, few, more, few):
        twin.step(x, x)
    assert_close((subject.params - initial).cpu(), (twin.params - initial).cpu(), 1e-3)


def test_a_skipped_step_leaves_no_terms_in_the_bins():
    config = config_with(CALM, encoding=SPARSE)
    subject, twin = (
        tinyenc.Trainer(3, 3, config, device="cuda", dtype="float32") for _ in range(2)
    )
    initial, x = twin.params, points_for(1, 1001, 3)
    subject.step(x, np.full_like(x, np.nan))
    assert np.array_equal(subject.params, initial)
    for trainer in (subject, twin):
        trainer.step(x, x)
    assert_close(subject.params - initial, twin.params - initial, 1e-3)


@pytest.mark.parametrize("optimizer", [CALM, wrapped("Ema", CALM)], ids=["bins", "no bins"])
def test_the_state_of_a_large_table_is_stored_as_on_the_cpu(optimizer, tmp_path):
    """A GPU interleaves Adam's arrays for it, and no file may show that."""
    encoding = SPARSE | {"log2_hashmap_size": 21, "base_resolution": 32}
    config = config_with(optimizer, encoding=encoding, network=NETWORK)
    on_gpu = tinyenc.Trainer(3, 3, config, device="cuda", dtype="float32")
    on_cpu = tinyenc.Trainer(3, 3, config)
    x = points_for(1, 5000, 3)
    for trainer in (on_gpu, on_cpu):
        trainer.step(x, 1 + x)
    on_gpu.save(tmp_path / "run.safetensors")
    copies = [tinyenc.Trainer.load(tmp_path / "run.safetensors", device=d) for d in ("cpu", "cuda")]
    for name in on_cpu._native.state_sizes:
        values = on_gpu._read(name)
        assert all(np.array_equal(copy._read(name), values) for copy in copies)
        assert_same_array(name, values, on_cpu._read(name))
