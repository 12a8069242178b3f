"""The calls into the core, on plain tensors of one real type and with no autograd.

An operator's arguments have the names of its pass's fields, and most go through to it unread.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from tinyenc import _core
from tinyenc.torch._internals import version_of
from tinyenc.torch._tensors import TYPES, current_call
from tinyenc.torch.rays import _checks

Selected = tuple[Tensor, Tensor, Tensor, Tensor]
"""The ray indices, starts and ends of some samples, and which rays are kept."""

# A summary of the grid reads every cell, which repays itself only with enough rays.
_CELLS_PER_RAY = 1024


class Steps(NamedTuple):
    near_plane: float
    far_plane: float
    step: float
    cone_angle: float


# Checking indices on a GPU means waiting for it, so we note those that we made ourselves.
_sound: Any = WeakIdKeyDictionary()


def vouch_for(indices: Tensor, bound: int) -> None:
    """`bound` is the number of rays for `ray_indices`, and that of samples for `packed_info`."""
    if indices.is_cuda:
        _sound[indices] = version_of(indices), bound


def needs_check(indices: Tensor, bound: int) -> bool:
    if not indices.is_cuda:
        return True
    is_ours = _sound.get(indices) == (version_of(indices), bound)
    return not (is_ours or torch.cuda.is_current_stream_capturing())


def run(name: str, like: Tensor, **fields: Any) -> None:
    """Runs a pass of `include/tinyenc/math/rays/`. What it writes must be contiguous already."""
    if "splits" in fields:  # `like` then has a value for each sample.
        fields |= {"n_rays": fields["splits"].shape[0] - 2, "n_samples": like.shape[0]}
    alive = []
    plain = {}
    for key, value in fields.items():
        if isinstance(value, Tensor):
            if value.data_ptr() == 0:  # Autograd's tensors of zeros have no memory.
                value = torch.zeros(value.shape, dtype=value.dtype, device=value.device)
            alive.append(value := value.contiguous())
            plain[key] = value.data_ptr()
        elif value is not None:
            plain[key] = value
    _core.run_ray_pass(name, TYPES.get(like.dtype, _core.FLOAT32), plain, current_call(like))


def find_splits(ray_indices: Tensor, n_rays: int) -> Tensor:
    splits = ray_indices.new_zeros(n_rays + 2)
    run("find_splits", ray_indices, ray_indices=ray_indices, splits=splits)
    if needs_check(ray_indices, n_rays) and splits[-1]:
        raise _checks.bad_ray_indices(ray_indices, n_rays)
    return splits


def empty_points(origins: Tensor, t_starts: Tensor, **_: Tensor) -> tuple[Tensor, Tensor]:
    return origins.new_empty(t_starts.shape[0], 3), origins.new_empty(t_starts.shape[0], 3)


def place_samples(**fields: Any) -> tuple[Tensor, Tensor]:
    n_rays, ray_indices = fields["origins"].shape[0], fields["ray_indices"]
    if needs_check(ray_indices, n_rays):
        find_splits(ray_indices, n_rays)
    points, directions = empty_points(**fields)
    fields |= {"points": points, "sample_directions": directions}
    run("place_samples", points, n_rays=n_rays, n_samples=len(points), **fields)
    return points, directions


def march(steps: Sequence[float], capacity: int | None, **fields: Any) -> Selected:
    origins, binaries, steps = fields["origins"], fields["binaries"], Steps(*steps)
    rays = [fields[name] for name in ("origins", "directions", "t_min", "t_max")]
    fields |= {
        "origins": origins.contiguous(),
        "directions": fields["directions"].contiguous(),
        "first_intervals": origins.new_empty(origins.shape[0], dtype=torch.int32),
        "n_rays": origins.shape[0],
        "growth": math.log1p(steps.cone_angle),
        **dict(zip(("n_levels", "size_x", "size_y", "size_z"), binaries.shape, strict=True)),
        **steps._asdict(),
    }
    if origins.shape[0] * _CELLS_PER_RAY >= binaries.numel():
        fields["summary"] = binaries.new_empty(
            len(binaries), _core.SUMMARY_WORDS, dtype=torch.int32
        )
        run("summarize", origins, **fields)
    return _select("march", origins, len(origins), fields, capacity, rays)


def select_visible(matter: Tensor, capacity: int | None, **fields: Any) -> Selected:
    fields["matter"] = matter.contiguous()
    return _select("select_visible", matter, len(fields["was_kept"]), fields, capacity)


def _select(
    name: str, like: Tensor, n_rays: int, fields: Any, capacity: int | None, rays: Any = None
) -> Selected:
    """Counts each ray's samples, and then writes them. Only finding the capacity waits.

    Without one, `rays` is there to explain a ray that is not kept.
    """
    if capacity is None and like.is_cuda and torch.cuda.is_current_stream_capturing():
        raise RuntimeError("capacity: a CUDA graph can capture `sampling` only with a capacity")
    counts = like.new_empty(n_rays, dtype=torch.int64)
    kept = like.new_empty(n_rays, dtype=torch.bool)
    run(name, like, counts=counts, kept=kept, **fields)
    # With no rays, the core still needs an address to know that this is the second run.
    totals = counts.cumsum(0) if n_rays else counts.new_zeros(1)
    if capacity is None:
        capacity = int(totals[-1].where(kept.all(), -1) if rays else totals[-1])
        if rays and capacity < 0:
            raise _checks.unsound_ray(kept, *rays)
        _checks.refuse_too_many_samples(capacity)
    ray_indices = counts.new_empty(capacity)
    t_starts, t_ends = like.new_empty(capacity), like.new_empty(capacity)
    results = {"new_ray_indices": ray_indices, "new_t_starts": t_starts, "new_t_ends": t_ends}
    run(name, like, counts=counts, kept=kept, totals=totals, capacity=capacity, **results, **fields)
    vouch_for(ray_indices, n_rays)
    return ray_indices, t_starts, t_ends, kept
