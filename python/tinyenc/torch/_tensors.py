"""Tensors in the form that the core takes them. Most of this runs on every call."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from tinyenc import _core

if TYPE_CHECKING:
    from torch.types import Device

    from tinyenc._core import _Call, _Params, _View

TYPES = {
    torch.float16: _core.FLOAT16,
    torch.bfloat16: _core.BFLOAT16,
    torch.float32: _core.FLOAT32,
    torch.float64: _core.FLOAT64,
}

_HUGE_PAGE_THRESHOLD = 4 << 20


def real_type(params: Tensor, dtype: torch.dtype) -> torch.dtype:
    """The type that an encoding computes in, and that gradients are summed in."""
    is_double = dtype is torch.float64 or params.dtype is torch.float64
    return torch.float64 if is_double else torch.float32


def or_default(device: Device) -> Device:
    """Modules go on the current GPU, if there is one."""
    return ("cuda" if torch.cuda.is_available() else "cpu") if device is None else device


def view(matrix: Tensor) -> _View:
    n_points, n_features = matrix.shape
    point_stride, feature_stride = matrix.stride()
    dtype = TYPES[matrix.dtype]
    return matrix.data_ptr(), dtype, n_points, n_features, point_stride, feature_stride


def flat(contiguous: Tensor) -> _Params:
    return contiguous.data_ptr(), TYPES[contiguous.dtype], contiguous.numel()


def empty(like: Tensor, dtype: torch.dtype, *shape: int) -> Tensor:
    """Memory for the core to fill, on the device of `like`."""
    tensor = like.new_empty(*shape, dtype=dtype)  # PyTorch parses a tuple more slowly.
    if tensor.is_cpu and tensor.nbytes >= _HUGE_PAGE_THRESHOLD:
        # Faulting in fresh small pages can cost as much as the kernel that writes them.
        _core.advise_huge_pages(tensor.data_ptr(), tensor.nbytes)
    return tensor


def call(like: Tensor, max_level: float | None = None) -> _Call:
    """A call on the device of `like`, with PyTorch's current stream, threads and determinism."""
    deterministic = torch._C._get_deterministic_algorithms()
    if like.is_cpu:
        return _core.CPU, 0, 0, 0, max_level, deterministic, torch.get_num_threads()
    device = like.get_device()
    return device, torch._C._cuda_getCurrentRawStream(device), 0, 0, max_level, deterministic, 0


def with_workspace(call: _Call, workspace: Tensor) -> _Call:
    """The caller holds `workspace` until the call is queued; the allocator orders its reuse."""
    return call[0], call[1], workspace.data_ptr(), workspace.nbytes, call[4], call[5], call[6]
