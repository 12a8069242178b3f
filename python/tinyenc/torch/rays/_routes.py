"""Which route a call takes, and the operators that have no derivative."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tinyenc.torch._internals import is_compiling, is_in_forward_mode, is_in_torch_func
from tinyenc.torch._native import registration
from tinyenc.torch._portable import is_needed as is_off_the_core
from tinyenc.torch.rays import _kernels, _portable


def is_portable(like: Tensor) -> bool:
    """The core has first derivatives in reverse mode, and the portable route has all the others."""
    if is_off_the_core(like):
        return True
    return not is_compiling() and (is_in_torch_func() or is_in_forward_mode())


class PlainOperator:
    """`tinyenc::<schema>`, which takes `n_tensors` tensors first and is never differentiated."""

    def __init__(
        self,
        schema: str,
        n_tensors: int,
        kernel: Callable[..., Any],
        fake: Callable[..., Any],
        portable: Callable[..., Any] | None = None,
    ) -> None:
        self._overload, self._n_tensors = registration.define(schema), n_tensors
        self._kernel, self._portable = kernel, portable or kernel
        registration.implement(self._overload, n_tensors, kernel, fake)

    def __call__(self, *arguments: Any) -> Any:
        if is_off_the_core(arguments[0]):
            return self._portable(*arguments)
        if registration.is_plain(*arguments[: self._n_tensors]) and not arguments[0].is_meta:
            return self._kernel(*arguments)
        return self._overload(*arguments)


def _fake_selection(like: Tensor, n_rays: int, capacity: Any) -> _kernels.Selected:
    if capacity is None:
        if not hasattr(torch.library, "register_fake"):
            raise NotImplementedError("tracing `sampling` needs PyTorch 2.4, or else a capacity")
        capacity = torch.library.get_ctx().new_dynamic_size()
    ends = like.new_empty(capacity), like.new_empty(capacity)
    kept = like.new_empty(n_rays, dtype=torch.bool)
    return like.new_empty(capacity, dtype=torch.int64), *ends, kept


find_splits = PlainOperator(
    "ray_splits(Tensor ray_indices, SymInt n_rays) -> Tensor",
    1,
    _kernels.find_splits,
    lambda ray_indices, n_rays: ray_indices.new_empty(n_rays + 2),
    _portable.find_splits,
)
march = PlainOperator(
    "ray_march(Tensor origins, Tensor directions, Tensor? t_min, Tensor? t_max, Tensor? jitter,"
    " Tensor boxes, Tensor binaries, float[] steps, SymInt? capacity)"
    " -> (Tensor, Tensor, Tensor, Tensor)",
    7,
    _kernels.march,
    lambda origins, *rest: _fake_selection(origins, origins.shape[0], rest[-1]),
    _portable.march,
)
select_visible = PlainOperator(
    "ray_select_visible(Tensor matter, Tensor t_starts, Tensor t_ends, Tensor splits,"
    " Tensor was_kept, Tensor? least_alpha, bool is_density, float least_transmittance,"
    " SymInt? capacity) -> (Tensor, Tensor, Tensor, Tensor)",
    6,
    _kernels.select_visible,
    lambda matter, *rest: _fake_selection(matter, rest[3].shape[0], rest[-1]),
    _portable.select_visible,
)
