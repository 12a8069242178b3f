"""Autocast, strides, the compiler, transforms and derivatives of higher order."""

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import tinyenc.torch.rays as rays
from pytorch.common import needs_torch
from rays.scenes import assert_close, indices_of, random_grid, random_rays, random_samples, render

FEW = [2, 0, 3]


def loss_of(grid, origins, directions, weight, capacity):
    def field(*samples):
        points, headings = rays.sample_points(origins, directions, *samples)
        outputs = (points + headings) @ weight
        return outputs[:, 1:].sigmoid(), rays.truncated_exp(outputs[:, 0] + 2)

    options = {"render_step_size": 0.05, "alpha_thre": 0.01, "capacity": capacity}
    ray_indices, *ends = grid.sampling(origins, directions, lambda *s: field(*s)[1], **options)
    samples = *ends[:2], ray_indices, origins.shape[0]
    colors, _, depths, extras = rays.rendering(*samples, field, render_bkgd=weight[0, 1:])
    sums = rays.accumulate_along_rays(extras["weights"], extras["rgbs"], *samples[2:])
    spread = rays.distortion(extras["weights"], *samples)
    return colors.square().sum() + depths.sum() + spread.sum() + sums.sum()


def step(function, device, capacity, n_rays=60):
    grid, (origins, directions) = random_grid(device), random_rays(device, n_rays)
    inputs = origins.requires_grad_(), torch.randn(3, 4).to(device).requires_grad_()
    loss = function(grid, origins, directions, inputs[1], capacity)
    return loss, *torch.autograd.grad(loss, inputs)


@needs_torch("2.6")
@pytest.mark.parametrize(("capacity", "dynamic"), [(1000, False), (1000, True), (None, False)])
def test_a_step_compiles_into_one_graph(device, capacity, dynamic):
    torch.compiler.reset()
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(loss_of, fullgraph=True, backend=backend, dynamic=dynamic)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        found = step(compiled, device, capacity)
    for pair in zip(found, step(loss_of, device, capacity), strict=True):
        assert_close(*pair, 1e-4)


def test_autocast_changes_only_the_field(device):
    with torch.autocast(device, torch.bfloat16):
        found = step(loss_of, device, 1000)
        inputs = [each.to(device, torch.float32) for each in random_samples(True, FEW)]
        results = render(indices_of(FEW, device), 3, *inputs, True)
    assert found[0].dtype == torch.float32
    assert_close(found[0], step(loss_of, device, 1000)[0], 1e-2)
    plain = render(indices_of(FEW, device), 3, *inputs, True)
    assert all(map(torch.equal, results.values(), plain.values()))


def test_any_strides_give_the_same_bits(device):
    def strided(tensor):
        return torch.stack([tensor, tensor], -1)[..., 1]

    def results(arrange):
        grid, some = random_grid(device), list(map(arrange, random_rays(device)))
        grid.binaries, grid.aabbs = arrange(grid.binaries), arrange(grid.aabbs)
        t_min = arrange(torch.rand(60).to(device))
        found = grid.sampling(*some, lambda t, *_: arrange(t), t_min=t_min, render_step_size=0.05)
        ray_indices, *ends = map(arrange, found)
        points = arrange(rays.sample_points(*some, *ends, ray_indices)[0]).requires_grad_()
        outputs = [*render(ray_indices, 60, *ends, points[:, 0].abs(), points, True).values()]
        upstream = [arrange(each.detach()) for each in outputs]
        return *found, *outputs, *torch.autograd.grad(outputs, points, upstream)

    assert all(map(torch.equal, results(strided), results(torch.clone)))


def test_gradients_without_memory_or_with_a_sign_bit_are_read(device):
    inputs = [each.to(device).requires_grad_() for each in random_samples(True, FEW)]
    for result in render(indices_of(FEW, device), 3, *inputs, True).values():

        def gradient(y, dy):
            return torch.autograd.grad(y, inputs[2], dy, retain_graph=True)[0]

        ones = torch.ones_like(result)
        assert not gradient(result.sgn(), ones).any()
        negated = torch.complex(ones, ones).conj().imag
        assert torch.equal(gradient(result, negated), -gradient(result, ones))


def test_inference_mode_and_the_meta_device(device):
    arguments = random_grid(device), *random_rays(device), torch.randn(3, 4).to(device), 1000
    with torch.inference_mode():
        found = loss_of(*arguments)
    assert torch.equal(found, loss_of(*arguments))
    assert loss_of(*(each.to("meta") for each in arguments[:4]), 1000).is_meta


@pytest.mark.parametrize("is_density", [True, False])
def test_derivatives_of_higher_order_are_right(device, is_density):
    ray_indices = indices_of(FEW, device)

    def function(t_starts, lengths, matter, origins):
        samples = t_starts, t_starts + lengths
        points, _ = rays.sample_points(origins, origins.flip(1), *samples, ray_indices)
        results = render(ray_indices, 3, *samples, matter, points * matter[:, None], is_density)
        sums = rays.accumulate_along_rays(results["weights"], points, ray_indices, 3)
        return torch.cat([each.flatten() for each in (*results.values(), sums)])

    t_starts, t_ends, matter, rgbs = random_samples(is_density, FEW)
    inputs = [
        e.to(device).requires_grad_() for e in (t_starts, t_ends - t_starts, matter, rgbs[:3])
    ]
    assert gradcheck(function, inputs, check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)
    expected = torch.autograd.functional.jacobian(function, tuple(inputs))
    batched = torch.autograd.functional.jacobian(function, tuple(inputs), vectorize=True)
    for found in batched, torch.func.jacrev(function, (0, 1, 2, 3))(*inputs):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, 1e-12)


def test_vmap_renders_several_fields(device):
    alphas, ray_indices = torch.rand(4, 5, device=device), indices_of(FEW, device)

    def weights_of(alphas):
        return rays.render_weight_from_alpha(alphas, ray_indices=ray_indices, n_rays=3)[0]

    assert_close(torch.func.vmap(weights_of)(alphas), torch.stack([*map(weights_of, alphas)]))


def test_a_transform_may_enclose_sampling(device):
    grid, some, weight = random_grid(device), random_rays(device), torch.randn(3, 4).to(device)
    found = torch.func.grad(loss_of, 3)(grid, *some, weight, 1000)
    loss = loss_of(grid, *some, weight.requires_grad_(), 1000)
    assert_close(found, torch.autograd.grad(loss, weight)[0], 1e-4)
