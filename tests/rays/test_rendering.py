"""Values and gradients of the sums along rays, against the dense reference."""

import math

import pytest
import torch

import tinyenc.torch.rays as rays
from rays import reference
from rays.scenes import COUNTS, assert_close, indices_of, random_samples, render, scalar_of

both_kinds = pytest.mark.parametrize("is_density", [True, False], ids=["density", "alpha"])
TOLERANCES = {torch.float32: 1e-5, torch.float64: 1e-12}


def leaves(tensors, *where):
    return [each.detach().to(*where or ["cpu"]).requires_grad_() for each in tensors]


def compare(inputs, is_density, device, dtype, counts=COUNTS):
    exact, ours = leaves(inputs), leaves(inputs, device, dtype)
    expected = reference.render(counts, *exact, is_density)
    found = render(indices_of(counts, device), len(counts), *ours, is_density)
    for name in expected:
        assert found[name].dtype == dtype
        assert_close(found[name], expected[name], TOLERANCES[dtype])
    # One result at a time also leaves the other gradients absent.
    for names in [list(expected), ["colors"], ["trans"], ["depths"], ["distortion"]]:
        gradients = [
            torch.autograd.grad(
                scalar_of({name: results[name] for name in names}),
                tensors,
                retain_graph=True,
                materialize_grads=True,
            )
            for results, tensors in ((found, ours), (expected, exact))
        ]
        for pair in zip(*gradients, strict=True):
            assert_close(*pair, TOLERANCES[dtype])


@both_kinds
@pytest.mark.parametrize(("dtype", "n_channels"), [(torch.float32, 3), (torch.float64, 9)])
def test_values_and_gradients_are_the_references(device, route, is_density, dtype, n_channels):
    compare(random_samples(is_density, n_channels=n_channels), is_density, device, dtype)


def test_an_alpha_of_one_has_the_right_gradient(device, route):
    inputs = random_samples(False)
    inputs[2][::11] = 1
    compare(inputs, False, device, torch.float32)


def test_an_infinite_density_is_like_a_huge_one(device, route):
    def results(density):
        inputs = random_samples(True)
        inputs[2][::11] = density
        inputs[1][::22] = inputs[0][::22]
        inputs = leaves(inputs, device, torch.float32)
        found = render(indices_of(COUNTS, device), len(COUNTS), *inputs, True)
        return [*found.values()], torch.autograd.grad(scalar_of(found), inputs)

    (values, gradients), (huge_values, huge_gradients) = results(math.inf), results(1e20)
    for pair in zip([*values, *gradients[2:]], [*huge_values, *huge_gradients[2:]], strict=True):
        assert_close(*pair)
    assert all(each.isfinite().all() for each in gradients)


def test_the_distortion_is_accurate_far_from_the_camera(device, route):
    t_starts, t_ends, alphas, rgbs = random_samples(False)
    far = [(each + 1000).float().double() for each in (t_starts, t_ends)]
    expected = reference.render(COUNTS, *far, alphas, rgbs, False)
    inputs = [each.to(device, torch.float32) for each in (expected["weights"], *far)]
    found = rays.distortion(*inputs, indices_of(COUNTS, device), len(COUNTS))
    assert_close(found, expected["distortion"])


@both_kinds
def test_dense_samples_may_have_any_leading_axes(device, route, is_density):
    inputs = random_samples(is_density, [20] * 6)
    expected = reference.render([20] * 6, *inputs, is_density)
    dense = [each.to(device).unflatten(0, (2, 3, 20)) for each in inputs]
    for name, found in render(None, None, *dense, is_density).items():
        assert found.shape[:2] == (2, 3)
        assert_close(found.flatten(), expected[name].flatten(), 1e-12)


@pytest.mark.parametrize("packing", ["ray_indices", "int32", "packed_info"])
def test_weights_transmittance_and_visibility_agree(device, route, packing):
    inputs = random_samples(True)
    expected = reference.render(COUNTS, *inputs, True)
    ray_indices = indices_of(COUNTS, device)
    prefix = torch.rand(sum(COUNTS), dtype=torch.float64)
    options = {
        "ray_indices": {"ray_indices": ray_indices, "n_rays": len(COUNTS)},
        "int32": {"ray_indices": ray_indices.int()},
        "packed_info": {"packed_info": rays.pack_info(ray_indices, len(COUNTS))},
    }[packing] | {"prefix_trans": prefix.to(device)}
    weights, trans = expected["weights"] * prefix, expected["trans"] * prefix
    alphas, samples = expected["alphas"].to(device), [each.to(device) for each in inputs[:3]]
    for found, wanted in [
        (rays.render_weight_from_density(*samples, **options), (weights, trans, alphas)),
        (rays.render_weight_from_alpha(alphas, **options), (weights, trans)),
        (rays.render_transmittance_from_density(*samples, **options), (trans, alphas)),
        ([rays.render_transmittance_from_alpha(alphas, **options)], [trans]),
    ]:
        for pair in zip(found, wanted, strict=True):
            assert_close(*pair, 1e-12)
    options |= {"early_stop_eps": 0.1, "alpha_thre": 0.01}
    visible = ((trans >= 0.1) & (expected["alphas"] >= 0.01)).to(device)
    assert torch.equal(rays.render_visibility_from_density(*samples, **options), visible)
    assert torch.equal(rays.render_visibility_from_alpha(alphas, **options), visible)


def test_pack_info_has_starts_and_counts(device, route):
    starts = [sum(COUNTS[:ray]) for ray in range(len(COUNTS))]
    expected = [list(pair) for pair in zip(starts, COUNTS, strict=True)]
    assert rays.pack_info(indices_of(COUNTS, device), len(COUNTS)).tolist() == expected
    assert rays.pack_info(indices_of(COUNTS, device)).tolist() == expected[:-1]


@pytest.mark.parametrize("n_channels", [None, 1, 6])
def test_accumulating_is_a_weighted_sum(device, route, n_channels):
    weights, values = leaves(random_samples(False, n_channels=n_channels or 1)[2:], device)
    ray_indices, inputs = indices_of(COUNTS, device), [weights, values][: 2 if n_channels else 1]
    found = rays.accumulate_along_rays(weights, n_channels and values, ray_indices, len(COUNTS))
    terms = weights[:, None] * (values if n_channels else 1)
    expected = torch.zeros_like(found).index_add(0, ray_indices, terms)
    assert_close(found, expected, 1e-12)
    gradients = (torch.autograd.grad(scalar_of({"": y}), inputs) for y in (found, expected))
    for pair in zip(*gradients, strict=True):
        assert_close(*pair, 1e-12)


@pytest.mark.parametrize("shape", [[3], [len(COUNTS), 3]])
def test_the_background_shows_and_the_depth_is_a_mean(device, shape):
    inputs, background = random_samples(True), torch.rand(shape, dtype=torch.float64)
    exact = reference.render(COUNTS, *inputs, True)
    t_starts, t_ends, sigmas, rgbs = (each.to(device) for each in inputs)
    samples = t_starts, t_ends, indices_of(COUNTS, device), len(COUNTS)
    colors, _, depths, _ = rays.rendering(
        *samples, lambda *_: (rgbs, sigmas), render_bkgd=background.to(device)
    )
    assert_close(colors, exact["colors"] + background * (1 - exact["opacities"]), 1e-12)
    assert_close(depths, (exact["depths"] / exact["opacities"]).nan_to_num(), 1e-9)


@both_kinds
def test_the_unused_end_adds_nothing_whatever_it_holds(device, route, is_density):
    def results(n_unused):
        inputs = random_samples(is_density)
        for i, value in enumerate([0, 0, math.nan, math.nan]):
            inputs[i] = torch.cat(
                [inputs[i], inputs[i].new_full([n_unused, 3][: 1 + i // 3], value)]
            )
        ray_indices = torch.cat([indices_of(COUNTS), torch.full([n_unused], -1)]).to(device)
        inputs = leaves(inputs, device, torch.float32)
        found = render(ray_indices, len(COUNTS), *inputs, is_density)
        sums = rays.accumulate_along_rays(*inputs[2:], ray_indices, len(COUNTS))
        loss = sum(each.sum() for each in (*found.values(), sums))
        return *found.values(), sums, *torch.autograd.grad(loss, inputs)

    for padded, tight in zip(results(20_000), results(0), strict=True):
        assert torch.equal(padded[: len(tight)], tight)
        assert not padded[len(tight) :].any()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_short_types_are_summed_in_float32(device, dtype):
    weights = torch.full([1, 5000], 0.125, dtype=dtype, device=device, requires_grad=True)
    total = rays.accumulate_along_rays(weights)
    assert total.dtype == torch.float32
    assert total.item() == 625
    assert torch.autograd.grad(total, weights)[0].dtype == dtype


def test_every_run_has_the_same_bits(device):
    counts = COUNTS * 40
    inputs = leaves(random_samples(True, counts), device, torch.float32)

    def results(n_threads):
        torch.set_num_threads(n_threads)
        found = render(indices_of(counts, device), len(counts), *inputs, True)
        return *found.values(), *torch.autograd.grad(scalar_of(found), inputs)

    n_threads = torch.get_num_threads()
    assert all(map(torch.equal, results(1), results(n_threads)))


@pytest.mark.parametrize("transform", ["autograd", "func", "forward"])
def test_truncated_exp_has_a_bounded_slope(device, transform):
    x = torch.tensor([-math.inf, -3, 0, 15, 20, 100, math.inf], device=device, requires_grad=True)
    if transform == "autograd":
        y = rays.truncated_exp(x)
        (slope,) = torch.autograd.grad(y, x, torch.ones_like(x))
    elif transform == "func":
        slope, y = torch.func.vmap(torch.func.grad_and_value(rays.truncated_exp))(x)
    else:
        y, slope = torch.func.jvp(rays.truncated_exp, (x,), (torch.ones_like(x),))
    torch.testing.assert_close(y, x.exp())
    torch.testing.assert_close(slope[:-1], x.clamp(max=15).exp()[:-1])
    assert slope.isfinite().all()
