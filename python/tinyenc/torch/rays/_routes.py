"""Which route a call takes, and the operators that have no derivative."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tinyenc.torch._internals import is_compiling, is_in_forward_mode, is_in_torch_func
from tinyenc.torch._native.registration import PlainOperator
from tinyenc.torch._portable import is_needed as is_off_the_core
from tinyenc.torch.rays import _kernels, _portable


def is_portable(like: Tensor) -> bool:
    """The core has first derivatives in reverse mode, and the portable route has all the others."""
    if is_off_the_core(like):
        return True
    return not is_compiling() and (is_in_torch_func() or is_in_forward_mode())


def by_name(schema: str, *functions: Callable[..., Any]) -> Any:
    """The schema, and functions that pass an operator's arguments on to these as keywords."""
    names = re.findall(r"(\w+)[,)]", schema.partition("->")[0])
    return schema, *[
        lambda *args, run=run: run(**dict(zip(names, args, strict=True))) for run in functions
    ]


class RoutedOperator(PlainOperator):
    """It is `portable` where the core cannot run."""

    def __init__(self, portable: Callable[..., Any], *definition: Any) -> None:
        super().__init__(*by_name(*definition))
        self._portable = portable

    def __call__(self, *args: Any) -> Any:
        return (
            self._portable(*args)
            if is_off_the_core(args[0])
            else PlainOperator.__call__(self, *args)
        )


def _fake_selection(like: Tensor, n_rays: int, capacity: Any) -> _kernels.Selected:
    if capacity is None:
        if not hasattr(torch.library, "register_fake"):
            raise NotImplementedError("tracing `sampling` needs PyTorch 2.4, or else a capacity")
        capacity = torch.library.get_ctx().new_dynamic_size()
    ends = like.new_empty(capacity), like.new_empty(capacity)
    kept = like.new_empty(n_rays, dtype=torch.bool)
    return like.new_empty(capacity, dtype=torch.int64), *ends, kept


find_splits = RoutedOperator(
    _portable.find_splits,
    "ray_splits(Tensor ray_indices, SymInt n_rays) -> Tensor",
    _kernels.find_splits,
    lambda ray_indices, n_rays: ray_indices.new_empty(n_rays + 2),
)
march = RoutedOperator(
    _portable.march,
    "ray_march(Tensor origins, Tensor directions, Tensor? t_min, Tensor? t_max, Tensor? jitter,"
    " Tensor boxes, Tensor binaries, float[] steps, SymInt? capacity)"
    " -> (Tensor, Tensor, Tensor, Tensor)",
    _kernels.march,
    lambda origins, capacity, **_: _fake_selection(origins, origins.shape[0], capacity),
)
select_visible = RoutedOperator(
    _portable.select_visible,
    "ray_select_visible(Tensor matter, Tensor t_starts, Tensor t_ends, Tensor splits,"
    " Tensor was_kept, Tensor? least_alpha, bool is_density, float least_transmittance,"
    " SymInt? capacity) -> (Tensor, Tensor, Tensor, Tensor)",
    _kernels.select_visible,
    lambda matter, was_kept, capacity, **_: _fake_selection(matter, was_kept.shape[0], capacity),
)
