"""Sampling along rays and volume rendering, with the names and arguments of nerfacc 0.5.3.

`import tinyenc.torch.rays as nerfacc` takes the place of `import nerfacc`.

A *sample* is an interval from `t_start` to `t_end` on a ray o + t * d. *Packed* samples are flat
tensors, in order of ray and then of t. They come with `ray_indices`, which has each sample's ray,
or with `packed_info`, which has each ray's first sample and count. Without either, samples are
*dense*, as [..., samples]. Results are float32, or float64 if an argument is.
"""

from tinyenc.torch.rays._estimator import OccGridEstimator
from tinyenc.torch.rays._geometry import ray_aabb_intersect, sample_points
from tinyenc.torch.rays._packing import pack_info
from tinyenc.torch.rays._rendering import accumulate_along_rays, distortion, rendering
from tinyenc.torch.rays._truncated_exp import truncated_exp
from tinyenc.torch.rays._weights import (
    render_transmittance_from_alpha,
    render_transmittance_from_density,
    render_visibility_from_alpha,
    render_visibility_from_density,
    render_weight_from_alpha,
    render_weight_from_density,
)

__all__ = [
    "OccGridEstimator",
    "accumulate_along_rays",
    "distortion",
    "pack_info",
    "ray_aabb_intersect",
    "render_transmittance_from_alpha",
    "render_transmittance_from_density",
    "render_visibility_from_alpha",
    "render_visibility_from_density",
    "render_weight_from_alpha",
    "render_weight_from_density",
    "rendering",
    "sample_points",
    "truncated_exp",
]
