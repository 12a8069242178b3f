"""How much light reaches each sample, and how much each one stops."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from tinyenc.torch.rays import _checks, _sums
from tinyenc.torch.rays._packing import flat, layout_of


class _Light(NamedTuple):
    weights: Tensor
    transmittances: Tensor
    alphas: Tensor
    splits: Tensor

    def is_visible(self, early_stop_eps: float, alpha_thre: float) -> Tensor:
        found = self.transmittances >= _checks.number("early_stop_eps", early_stop_eps)
        if _checks.number("alpha_thre", alpha_thre) > 0:
            found &= self.alphas >= alpha_thre
        is_used = torch.arange(found.numel(), device=found.device) < self.splits[-2]
        return found & is_used.view(found.shape)


def _light(
    matter: Tensor, ends: tuple[Tensor, Tensor] | None, prefix: Any, *packing: Any
) -> _Light:
    """`matter` is densities if there are `ends`, and else alphas."""
    name = "alphas" if ends is None else "sigmas"
    shape = _checks.reals(name, matter, None).shape
    t_starts = ends and _checks.reals("t_starts", ends[0], shape, matter)
    t_ends = ends and _checks.reals("t_ends", ends[1], shape, matter)
    splits = layout_of(name, matter, *packing).splits
    tensors = map(flat, _checks.in_one_type(matter, t_starts, t_ends))
    results = _sums.composite(*tensors, None, splits, is_density=ends is not None)[:3]
    weights, trans, alphas = [each if len(shape) == 1 else each.view(shape) for each in results]
    if prefix is not None:
        prefix = _checks.reals("prefix_trans", prefix, None, matter).expand(shape)
        weights, trans = weights * prefix, trans * prefix
    return _Light(weights, trans, alphas, splits)


def render_weight_from_density(
    t_starts: Tensor,
    t_ends: Tensor,
    sigmas: Tensor,
    packed_info: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    prefix_trans: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Gives the weight, the transmittance and the alpha of each sample.

    A sample stops the share alpha = 1 - exp(-sigma * length) of the light. Its transmittance is the
    product of 1 - alpha over the samples before it, and its weight is transmittance * alpha. All
    three are 0 in the unused end.

    Args:
        t_starts: Where each sample starts, as [samples] if they are packed, or else [..., samples].
        t_ends: Where each sample ends, in the same shape.
        sigmas: The density of each sample, in the same shape. It may be infinite.
        packed_info: The first sample and the count of each ray, as [rays, 2].
        ray_indices: The ray of each sample, in order. It is not read if there is `packed_info`.
        n_rays: The number of rays, for `ray_indices`. Leaving it out waits for a GPU.
        prefix_trans: A factor on each sample's transmittance, for rays that are rendered in parts.

    Returns:
        The weights, the transmittances and the alphas, each in the shape of `sigmas`.

    Raises:
        TypeError: A tensor has the wrong type.
        ValueError: A shape or a device is wrong, or the indices are out of order or out of range.

    Examples:
        >>> t = torch.tensor([[0.0, 1.0, 2.0]])
        >>> sigmas = torch.tensor([[0.0, torch.inf, 1.0]])
        >>> weights, trans, alphas = rays.render_weight_from_density(t, t + 1, sigmas)
        >>> weights.tolist(), trans.tolist()
        ([[0.0, 1.0, 0.0]], [[1.0, 1.0, 0.0]])
    """
    light = _light(sigmas, (t_starts, t_ends), prefix_trans, packed_info, ray_indices, n_rays)
    return light.weights, light.transmittances, light.alphas


def render_weight_from_alpha(
    alphas: Tensor,
    packed_info: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    prefix_trans: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Gives the weight and the transmittance of each sample, from its alpha.

    The other arguments are those of `render_weight_from_density`.

    Examples:
        >>> weights, trans = rays.render_weight_from_alpha(torch.tensor([[0.5, 0.5, 1.0]]))
        >>> weights.tolist()
        [[0.5, 0.25, 0.25]]
    """
    light = _light(alphas, None, prefix_trans, packed_info, ray_indices, n_rays)
    return light.weights, light.transmittances


def render_transmittance_from_density(
    t_starts: Tensor,
    t_ends: Tensor,
    sigmas: Tensor,
    packed_info: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    prefix_trans: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Gives the transmittance and the alpha of each sample, as `render_weight_from_density` does.

    Examples:
        >>> t = torch.tensor([[0.0, 1.0]])
        >>> trans, alphas = rays.render_transmittance_from_density(t, t + 1, torch.ones(1, 2))
        >>> trans
        tensor([[1.0000, 0.3679]])
    """
    light = _light(sigmas, (t_starts, t_ends), prefix_trans, packed_info, ray_indices, n_rays)
    return light.transmittances, light.alphas


def render_transmittance_from_alpha(
    alphas: Tensor,
    packed_info: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    prefix_trans: Tensor | None = None,
) -> Tensor:
    """Gives the transmittance of each sample, as `render_weight_from_alpha` does.

    Examples:
        >>> alphas, ray_indices = torch.full([3], 0.5), torch.tensor([0, 0, 1])
        >>> rays.render_transmittance_from_alpha(alphas, ray_indices=ray_indices).tolist()
        [1.0, 0.5, 1.0]
    """
    return _light(alphas, None, prefix_trans, packed_info, ray_indices, n_rays).transmittances


@torch.no_grad()
def render_visibility_from_density(
    t_starts: Tensor,
    t_ends: Tensor,
    sigmas: Tensor,
    packed_info: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    early_stop_eps: float = 1e-4,
    alpha_thre: float = 0.0,
    prefix_trans: Tensor | None = None,
) -> Tensor:
    """Says which samples are visible, as booleans in the shape of `sigmas`.

    A visible sample has a transmittance of at least `early_stop_eps`, and an alpha of at least
    `alpha_thre`. The other arguments are those of `render_weight_from_density`.

    Examples:
        >>> t = torch.tensor([[0.0, 1.0]])
        >>> rays.render_visibility_from_density(t, t + 1, torch.full([1, 2], 100.0)).tolist()
        [[True, False]]
    """
    light = _light(sigmas, (t_starts, t_ends), prefix_trans, packed_info, ray_indices, n_rays)
    return light.is_visible(early_stop_eps, alpha_thre)


@torch.no_grad()
def render_visibility_from_alpha(
    alphas: Tensor,
    packed_info: Tensor | None = None,
    ray_indices: Tensor | None = None,
    n_rays: int | None = None,
    early_stop_eps: float = 1e-4,
    alpha_thre: float = 0.0,
    prefix_trans: Tensor | None = None,
) -> Tensor:
    """Says which samples are visible, as `render_visibility_from_density` does, from their alphas.

    Examples:
        >>> alphas = torch.tensor([[0.1, 1.0, 0.5]])
        >>> rays.render_visibility_from_alpha(alphas, alpha_thre=0.2).tolist()
        [[False, True, False]]
    """
    light = _light(alphas, None, prefix_trans, packed_info, ray_indices, n_rays)
    return light.is_visible(early_stop_eps, alpha_thre)
