"""What a ray's samples add up to."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tinyenc.torch.rays import _checks, _sums
from tinyenc.torch.rays._packing import flat, flat_values, layout_of


def rendering(
    t_starts: Tensor,
    t_ends: Tensor,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    rgb_sigma_fn: Callable[..., Any] | None = None,
    rgb_alpha_fn: Callable[..., Any] | None = None,
    render_bkgd: Tensor | None = None,
    expected_depths: bool = True,
) -> tuple[Tensor, Tensor, Tensor, dict[str, Tensor]]:
    """Renders a field along rays, with derivatives of every order.

    With the weights w of `render_weight_from_density`, a ray's opacity is the sum of w, and its
    colour is the sum of w * rgb plus `render_bkgd` * (1 - opacity).

    Args:
        t_starts: Where each sample starts, as [samples] if they are packed, or else [..., samples].
        t_ends: Where each sample ends, in the same shape.
        ray_indices: The ray of each packed sample, in order.
        n_rays: The number of rays, which `ray_indices` needs.
        rgb_sigma_fn: The field. It takes `t_starts`, `t_ends` and `ray_indices`, and gives colours
            with any number of channels on a last axis, and densities in the shape of `t_starts`.
        rgb_alpha_fn: A field that gives alphas in place of densities. Pass one of the two.
        render_bkgd: The colour behind the rays: one for all of them, or one for each.
        expected_depths: Whether the depth, the sum of w * middle, is divided by the opacity.

    Returns:
        The colours as [rays, channels], the opacities and the depths as [rays, 1], and a dict with
        each sample's "weights", "trans", "alphas", "rgbs" and, from `rgb_sigma_fn`, "sigmas".

    Raises:
        TypeError: A tensor has the wrong type.
        ValueError: A shape or a device is wrong, or the indices are out of order or out of range.

    Examples:
        >>> def red_wall(t_starts, t_ends, ray_indices):
        ...     return torch.tensor([[1.0, 0.0, 0.0]]), torch.tensor([torch.inf])
        >>> samples = torch.tensor([2.0]), torch.tensor([3.0]), torch.tensor([0])
        >>> colors, opacities, depths, _ = rays.rendering(*samples, 2, red_wall)
        >>> colors.tolist(), depths.tolist()
        ([[1.0, 0.0, 0.0], [0.0, 0.0, 0.0]], [[2.5], [0.0]])
    """
    field, is_density = (rgb_alpha_fn, False) if rgb_sigma_fn is None else (rgb_sigma_fn, True)
    if field is None or (is_density and rgb_alpha_fn is not None):
        raise ValueError("expected one of rgb_sigma_fn and rgb_alpha_fn")
    shape = _checks.reals("t_starts", t_starts, None).shape
    _checks.reals("t_ends", t_ends, shape, t_starts)
    layout = layout_of("t_starts", t_starts, None, ray_indices, _needed(n_rays, ray_indices))

    rgbs, matter = field(t_starts, t_ends, ray_indices)
    name = "rgb_sigma_fn's sigmas" if is_density else "rgb_alpha_fn's alphas"
    _checks.reals(name, matter, shape, t_starts)
    _checks.reals("the field's colours", rgbs, [*shape, "channels"], t_starts)
    *scalars, values = _checks.in_one_type(matter, t_starts, t_ends, rgbs)
    results = _sums.composite(
        *map(flat, scalars), flat_values(values), layout.splits, is_density=is_density
    )
    weights, trans, alphas = [each if len(shape) == 1 else each.view(shape) for each in results[:3]]
    colors, opacities, depths = [layout.per_ray(each) for each in results[3:]]

    if expected_depths:
        depths = depths / opacities.clamp(min=torch.finfo(rgbs.dtype).eps)
    if render_bkgd is not None:
        colors = colors + _background(render_bkgd, colors) * (1 - opacities)
    extras = {"weights": weights, "trans": trans, "alphas": alphas, "rgbs": rgbs}
    if is_density:
        extras["sigmas"] = matter
    return colors, opacities, depths, extras


def _needed(n_rays: int | None, ray_indices: Tensor | None) -> int | None:
    if n_rays is None and ray_indices is not None:
        raise ValueError("n_rays: expected the number of rays, since the last may have no samples")
    return n_rays


def _background(color: Any, colors: Tensor) -> Any:
    if isinstance(color, Tensor) and color.dim() > 0:
        pairs = zip(reversed(color.shape), reversed(colors.shape), strict=False)
        if color.dim() > colors.dim() or any(own != 1 and own != full for own, full in pairs):
            raise ValueError(
                f"render_bkgd: expected a shape that broadcasts to {list(colors.shape)}, got "
                f"{list(color.shape)}"
            )
    return color


def accumulate_along_rays(
    weights: Tensor,
    values: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
) -> Tensor:
    """Sums weights * values over the samples of each ray.

    Args:
        weights: The weight of each sample, as [samples] if they are packed, or else [..., samples].
        values: The values, with a last axis of channels. By default there is one channel of ones.
        ray_indices: The ray of each packed sample, in order.
        n_rays: The number of rays, which `ray_indices` needs.

    Returns:
        The sums, as [rays, channels]. A ray with no samples gives zeros.

    Raises:
        TypeError: A tensor has the wrong type.
        ValueError: A shape or a device is wrong, or the indices are out of order or out of range.

    Examples:
        >>> weights, ray_indices = torch.tensor([0.25, 0.5, 1.0]), torch.tensor([0, 0, 2])
        >>> rays.accumulate_along_rays(weights, None, ray_indices, 3).tolist()
        [[0.75], [0.0], [1.0]]
    """
    shape = _checks.reals("weights", weights, None).shape
    layout = layout_of("weights", weights, None, ray_indices, _needed(n_rays, ray_indices))
    if values is None:
        values = weights.new_ones(*shape, 1)
    _checks.reals("values", values, [*shape, "channels"], weights)
    weights, channels = _checks.in_one_type(weights, values)
    sums = _sums.accumulate(flat(weights), None, None, flat_values(channels), layout.splits)
    return layout.per_ray(sums)


def distortion(
    weights: Tensor,
    t_starts: Tensor,
    t_ends: Tensor,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
) -> Tensor:
    """Gives the distortion loss of Mip-NeRF 360, which is least when a ray's weight is in one spot.

    It is the sum of w_i * w_j * |middle_i - middle_j| over all pairs of a ray's samples, plus the
    sum of w_i² * length_i / 3. The samples must be in order of t.

    Args:
        weights: The weight of each sample, as [samples] if they are packed, or else [..., samples].
        t_starts: Where each sample starts, in the same shape.
        t_ends: Where each sample ends, in the same shape.
        ray_indices: The ray of each packed sample, in order.
        n_rays: The number of rays, which `ray_indices` needs.

    Returns:
        The loss of each ray, as [rays, 1].

    Raises:
        TypeError: A tensor has the wrong type.
        ValueError: A shape or a device is wrong, or the indices are out of order or out of range.

    Examples:
        >>> t = torch.tensor([0.0, 3.0])
        >>> rays.distortion(torch.tensor([0.5, 0.5]), t, t + 3, torch.tensor([0, 0]), 1).tolist()
        [[2.0]]
    """
    shape = _checks.reals("weights", weights, None).shape
    _checks.reals("t_starts", t_starts, shape, weights)
    _checks.reals("t_ends", t_ends, shape, weights)
    layout = layout_of("weights", weights, None, ray_indices, _needed(n_rays, ray_indices))
    tensors = map(flat, _checks.in_one_type(weights, t_starts, t_ends))
    return layout.per_ray(_sums.distortion(*tensors, None, layout.splits))
