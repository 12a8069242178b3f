"""Random grids, rays and samples."""

import torch

import tinyenc.torch.rays as rays

# Rays with no samples, and with counts around the sizes of a team.
COUNTS = [0, 1, 7, 8, 9, 0, 0, 15, 16, 17, 31, 32, 33, 150, 2, 0]


def random_grid(device, resolution=(5, 8, 7), levels=1, share=0.4):
    torch.manual_seed(0)
    grid = rays.OccGridEstimator([-1, -0.5, -0.75, 1, 1, 0.5], resolution, levels)
    grid.binaries = torch.rand(grid.binaries.shape) < share
    return grid.to(device)


def random_rays(device, n_rays=60, dtype=torch.float32):
    """They start inside and outside the grid, and some run along an axis or in a plane."""
    torch.manual_seed(1)
    origins = 1.5 * torch.randn(n_rays, 3, dtype=torch.float64)
    directions = 0.5 * torch.randn_like(origins) - origins
    directions[::5, 0] = 0
    directions[::10, 2] = -0.0
    origins[::5] /= 3
    return origins.to(device, dtype), torch.nn.functional.normalize(directions).to(device, dtype)


def random_samples(is_density, counts=COUNTS, n_channels=3):
    """Their starts, ends, densities or alphas, and colours, in float64 but exact in float32."""
    torch.manual_seed(2)
    edges = [2 + (0.02 * torch.rand(count, 2) + 1e-3).flatten().cumsum(0) for count in counts]
    t_starts, t_ends = torch.cat(edges).view(-1, 2).T
    matter = torch.rand(sum(counts)) ** 4 * (60 if is_density else 0.6)
    return [
        each.double() for each in (t_starts, t_ends, matter, torch.rand(sum(counts), n_channels))
    ]


def indices_of(counts, device="cpu"):
    return torch.repeat_interleave(torch.tensor(counts)).to(device)


def render(ray_indices, n_rays, t_starts, t_ends, matter, rgbs, is_density):
    """The same results as the reference's."""
    field = {"rgb_sigma_fn" if is_density else "rgb_alpha_fn": lambda *_: (rgbs, matter)}
    samples = t_starts, t_ends, ray_indices, n_rays
    colors, opacities, depths, extras = rays.rendering(*samples, **field, expected_depths=False)
    results = {name: extras[name] for name in ("weights", "trans", "alphas")}
    results |= {"colors": colors, "opacities": opacities, "depths": depths}
    return results | {"distortion": rays.distortion(extras["weights"], *samples)}


def scalar_of(results):
    """A loss that weighs every value differently."""
    flat = torch.cat([each.flatten() for each in results.values()])
    return (flat * torch.arange(len(flat), device=flat.device).double().cos().to(flat.dtype)).sum()


def assert_close(found, expected, tolerance=1e-5):
    assert found.shape == expected.shape
    if expected.numel():
        error = (found.detach().cpu().double() - expected.detach().cpu().double()).abs().max()
        assert error <= tolerance * expected.detach().abs().max().item()
