"""The search for neighbours, against the distances of all pairs."""

import math

import pytest
import torch

import tinyenc.torch as tcnn
from systems import needs_limits
from tinyenc import _core

both_kinds = pytest.mark.parametrize("kind", [tcnn.ContinuousConv, tcnn.ContinuousConvTranspose])
ORDERS = {"L2": 2, "L1": 1, "Linf": math.inf}


def random(*shape):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(sum(shape)))


def search(kind, inputs, outputs, extents, metric="L2", skips=False):
    config = {"radius_search_metric": metric, "radius_search_ignore_query_points": skips}
    module = kind(1, 1, config, device="cpu").to(inputs.dtype)
    return tuple(module.find_neighbors(inputs, outputs, extents).values())


CLOUDS = {
    "uniform": random(700, 3),
    "flat": random(700, 3) * torch.tensor([1, 1, 0]),
    "repeated": random(20, 3).repeat(35, 1),
    "strided float64": random(3, 1400).double().T[::2],
    "with an outlier": torch.cat([random(699, 3), torch.full((1, 3), 1e30)]),
}


@both_kinds
@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize(("metric", "skips"), [("L2", False), ("L1", True), ("Linf", True)])
def test_the_edges_are_all_the_close_pairs(kind, cloud, metric, skips):
    inputs, transposed = CLOUDS[cloud], kind is tcnn.ContinuousConvTranspose
    outputs = torch.cat([inputs[:300], random(100, 3)])
    # Needles and plates in every direction, from far below the spacing to far above the cloud.
    extents = 10 ** (3 * random(len(inputs if transposed else outputs), 3) - 2)
    offsets = inputs[None].double() - outputs[:, None].double()
    scaled = 2 * offsets / (extents[None] if transposed else extents[:, None])
    is_edge = (scaled.norm(ORDERS[metric], 2) <= 1) & (offsets.any(2) | (not skips))
    index, splits = search(kind, inputs, outputs, extents, metric, skips)
    assert torch.equal(index, is_edge.nonzero()[:, 1].int())
    assert torch.equal(splits.diff(), is_edge.sum(1))


@pytest.mark.parametrize("unit", [2.0**-600, 1.0, 2.0**600])
def test_points_exactly_on_the_ball_are_inside_at_any_scale(unit):
    lattice = torch.cartesian_prod(*[torch.arange(-6.0, 7, dtype=torch.float64)] * 3)
    index, _ = search(tcnn.ContinuousConv, lattice * unit, lattice[:1] * 0, 10 * unit)
    assert torch.equal(index.long(), (lattice.square().sum(1) <= 25).nonzero()[:, 0])


@both_kinds
def test_pairs_that_are_no_edges_cost_nothing(kind):
    """Listing the longest axis's ball, or the coincident pairs, would take 10^10 steps."""
    n_points = 100_000
    line = torch.arange(float(n_points))[:, None] * torch.tensor([1.0, 0, 0])
    index, _ = search(kind, line, line, [1, 1e9, 1e9])
    assert torch.equal(index, torch.arange(n_points, dtype=torch.int32))
    assert len(search(kind, line * 0, line * 0, 1, skips=True)[0]) == 0


@pytest.mark.parametrize("extents", [0.25, [0.25, 0.5, 2], torch.full([3000], 0.25)])
def test_the_tree_is_cut_to_the_shape_of_the_extents(extents, monkeypatch):
    """Any shape gives the right edges, but a wrong one takes many times as long."""
    calls, native = [], _core.find_neighbors
    monkeypatch.setattr(_core, "find_neighbors", lambda *call: calls.append(call) or native(*call))
    search(tcnn.ContinuousConv, random(10, 3), random(3000, 3), extents)
    assert calls[0][3] == (extents if isinstance(extents, list) else [0.25] * 3)


@both_kinds
def test_any_number_of_threads_gives_the_same_edges(kind):
    points, before, found = random(20_000, 3), torch.get_num_threads(), []
    try:
        for n_threads in (1, 5):
            torch.set_num_threads(n_threads)
            found.append(search(kind, points, points, 0.1))
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*found)


@pytest.mark.unsanitized(reason="the cap leaves too few addresses")
@needs_limits
def test_more_edges_than_memory_holds_are_the_fault_of_the_extents(request):
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    request.addfinalizer(lambda: resource.setrlimit(resource.RLIMIT_AS, before))
    resource.setrlimit(resource.RLIMIT_AS, (2**40, before[1]))  # Some systems promise any size.
    centers = torch.zeros(1, 3).expand(2_000_000, 3)
    with pytest.raises(MemoryError, match="extents: they give 400,000,000,000 edges"):
        search(tcnn.ContinuousConv, random(200_000, 3), centers, 10)
