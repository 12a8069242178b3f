"""The calls into the core, on plain tensors of one real type and with no autograd."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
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


def packing(splits: Tensor, matter: Tensor) -> dict[str, Any]:
    return {"splits": splits, "n_rays": splits.shape[0] - 2, "n_samples": matter.shape[0]}


def find_splits(ray_indices: Tensor, n_rays: int) -> Tensor:
    splits = ray_indices.new_zeros(n_rays + 2)
    run("find_splits", splits, ray_indices=ray_indices, **packing(splits, ray_indices))
    if needs_check(ray_indices, n_rays) and splits[-1]:
        raise _checks.bad_ray_indices(ray_indices, n_rays)
    return splits


def place_samples(
    origins: Tensor, directions: Tensor, t_starts: Tensor, t_ends: Tensor, ray_indices: Tensor
) -> tuple[Tensor, Tensor]:
    n_rays, n_samples = origins.shape[0], t_starts.shape[0]
    if needs_check(ray_indices, n_rays):
        find_splits(ray_indices, n_rays)
    points, sample_directions = origins.new_empty(n_samples, 3), origins.new_empty(n_samples, 3)
    run(
        "place_samples",
        origins,
        origins=origins,
        directions=directions,
        t_starts=t_starts,
        t_ends=t_ends,
        ray_indices=ray_indices,
        points=points,
        sample_directions=sample_directions,
        n_rays=n_rays,
        n_samples=n_samples,
    )
    return points, sample_directions


def march(
    origins: Tensor,
    directions: Tensor,
    t_min: Tensor | None,
    t_max: Tensor | None,
    jitter: Tensor | None,
    boxes: Tensor,
    binaries: Tensor,
    steps: Sequence[float],
    capacity: int | None,
) -> Selected:
    steps = Steps(*steps)
    fields: dict[str, Any] = {
        "origins": origins.contiguous(),
        "directions": directions.contiguous(),
        "t_min": t_min,
        "t_max": t_max,
        "jitter": jitter,
        "boxes": boxes,
        "binaries": binaries,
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

    def explain(is_sound: Tensor) -> ValueError:
        return _checks.unsound_ray(is_sound, origins, directions, t_min, t_max)

    return _select("march", origins, fields, capacity, explain)


def select_visible(
    matter: Tensor,
    t_starts: Tensor,
    t_ends: Tensor,
    splits: Tensor,
    was_kept: Tensor,
    least_alpha: Tensor | None,
    is_density: bool,
    least_transmittance: float,
    capacity: int | None,
) -> Selected:
    fields = {
        "matter": matter.contiguous(),
        "t_starts": t_starts,
        "t_ends": t_ends,
        "is_density": is_density,
        "was_kept": was_kept,
        "least_alpha": least_alpha,
        "least_transmittance": least_transmittance,
        **packing(splits, matter),
    }
    return _select("select_visible", matter, fields, capacity)


def _select(
    name: str,
    like: Tensor,
    fields: dict[str, Any],
    capacity: int | None,
    explain: Callable[[Tensor], ValueError] | None = None,
) -> Selected:
    """Counts each ray's samples, and then writes them. Only finding the capacity waits."""
    if capacity is None and like.is_cuda and torch.cuda.is_current_stream_capturing():
        raise RuntimeError("capacity: a CUDA graph can capture `sampling` only with a capacity")
    n_rays = fields["n_rays"]
    counts = like.new_empty(n_rays, dtype=torch.int64)
    kept = like.new_empty(n_rays, dtype=torch.bool)
    run(name, like, counts=counts, kept=kept, **fields)
    # With no rays, the core still needs an address to know that this is the second run.
    totals = counts.cumsum(0) if n_rays else counts.new_zeros(1)
    if capacity is None:
        capacity = int(totals[-1].where(kept.all(), -1) if explain else totals[-1])
        if explain and capacity < 0:
            raise explain(kept)
        _checks.refuse_too_many_samples(capacity)
    ray_indices = counts.new_empty(capacity)
    t_starts, t_ends = like.new_empty(capacity), like.new_empty(capacity)
    results = {"new_ray_indices": ray_indices, "new_t_starts": t_starts, "new_t_ends": t_ends}
    run(name, like, counts=counts, kept=kept, totals=totals, capacity=capacity, **results, **fields)
    vouch_for(ray_indices, n_rays)
    return ray_indices, t_starts, t_ends, kept
