"""Tensors in the form that the core takes them. Most of this runs on every call."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from tinyenc import _core
from tinyenc._records import Call, View
from tinyenc.torch._internals import current_stream, is_deterministic, is_intercepted

if TYPE_CHECKING:
    from torch.types import Device

    from tinyenc.checkpoint._tensor import Tensor as StoredTensor

TYPES = {
    torch.float16: _core.FLOAT16,
    torch.bfloat16: _core.BFLOAT16,
    torch.float32: _core.FLOAT32,
    torch.float64: _core.FLOAT64,
}

_HUGE_PAGE_THRESHOLD = 4 << 20


def real_type(params: Tensor, dtype: torch.dtype) -> torch.dtype:
    """The type that inputs are read in, and that gradients are summed in."""
    is_double = dtype is torch.float64 or params.dtype is torch.float64
    return torch.float64 if is_double else torch.float32


def device_or_default(device: Device) -> torch.device:
    """A module goes on PyTorch's default device if that is not the CPU, or else on a GPU."""
    if device is not None:
        return torch.device(device)
    default = torch.empty(0).device
    return torch.device("cuda") if default.type == "cpu" and torch.cuda.is_available() else default


def level_tensor(max_level: float | None) -> Tensor | None:
    """`max_level` as an operator takes it. As a number, each new value would be compiled again."""
    if max_level is None:
        return None
    with torch.inference_mode(False):
        return torch.tensor(max_level, dtype=torch.float32, device="cpu")


@functools.cache
def kept_row(values: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """A CUDA graph cannot capture a copy from the host, and reads this for as long as it lives."""
    with torch.inference_mode(False):  # The copy has ended when this returns, for every stream.
        return torch.tensor(values, dtype=dtype, device=device)


def not_floating(name: str, value: object) -> TypeError:
    found = value.dtype if isinstance(value, Tensor) else type(value).__name__
    return TypeError(f"{name}: expected a floating-point tensor, got {found}")


def check_shape(name: str, tensor: Tensor, *wanted: int | str) -> None:
    """A word in `wanted` stands for any size."""
    if tensor.dim() != len(wanted) or any(
        not isinstance(size, str) and size != tensor.shape[i] for i, size in enumerate(wanted)
    ):
        shape = ", ".join(map(str, wanted))
        raise ValueError(f"{name}: expected the shape [{shape}], got {list(tensor.shape)}")


def check_device(name: str, tensor: Tensor, device: torch.device, reason: str = "") -> None:
    if tensor.device != device:
        raise ValueError(
            f"{name}: expected a tensor on {device}{reason}, got one on {tensor.device}"
        )


def from_stored(stored: StoredTensor, device: torch.device) -> Tensor:
    """A checkpoint's tensor, in its own type. NumPy holds bfloat16 as bare bits."""
    bits = stored.storage.view("<i2") if stored.dtype == "bfloat16" else stored.storage
    return torch.from_numpy(bits).view(getattr(torch, stored.dtype)).to(device)


def as_points(
    name: str,
    values: Tensor,
    shape: tuple[int, ...] | None = None,
    device: torch.device | None = None,
    *,
    keeps_float64: bool = False,
) -> Tensor:
    """Checks a tensor of [..., features], and gives it as [points, features] in float32."""
    if not isinstance(values, Tensor) or not values.is_floating_point():
        raise not_floating(name, values)
    size = values.shape
    if not size or (shape is not None and size != shape):
        check_shape(name, values, *(("...", "features") if shape is None else shape))
    if device is not None:
        check_device(name, values, device)
    if values.layout is not torch.strided:
        values = values.to_dense()
    if len(size) != 2:
        values = values.reshape(size[:-1].numel(), size[-1])
    is_kept = values.dtype is torch.float32 or (keeps_float64 and values.dtype is torch.float64)
    return values if is_kept else values.float()


def has_readable_memory(tensor: Tensor) -> bool:
    """Whether its values lie at its address. A zero tensor has none, and a view may negate them."""
    is_plain = type(tensor) in (Tensor, torch.nn.Parameter) and not is_intercepted(tensor)
    return is_plain and not tensor.is_neg() and tensor.data_ptr() != 0


def readable(tensor: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """The same values as `dtype` in memory that the core can read. A copy has no gradient."""
    if tensor.dtype is dtype and has_readable_memory(tensor):
        return tensor
    copy = torch.empty(tensor.shape, dtype=dtype, device=tensor.device)
    return copy.copy_(tensor.detach().to_dense())


def view(matrix: Tensor) -> View:
    """The address, type, shape and strides of a [points, features] tensor."""
    n_points, n_features = matrix.shape
    point_stride, feature_stride = matrix.stride()
    dtype = TYPES[matrix.dtype]
    return View(matrix.data_ptr(), dtype, n_points, n_features, point_stride, feature_stride)


def empty(like: Tensor, *shape: int, dtype: torch.dtype) -> Tensor:
    """Memory for the core to fill, on the device of `like`."""
    tensor = like.new_empty(*shape, dtype=dtype)  # PyTorch parses a tuple more slowly.
    if tensor.nbytes >= _HUGE_PAGE_THRESHOLD and tensor.is_cpu:
        # Faulting in fresh small pages can cost as much as the kernel that writes them.
        _core.advise_huge_pages(tensor.data_ptr(), tensor.nbytes)
    return tensor


def thread_count() -> int:
    """PyTorch counts the machine's cores, even where a container's quota pays for only a few."""
    count = torch.get_num_threads()
    return min(count, _core.cpu_quota() or count)


def current_call(like: Tensor) -> Call:
    """The options of a call on the device of `like`, with PyTorch's current stream and threads."""
    index = _core.CPU if like.is_cpu else like.get_device()
    stream, threads = (0, thread_count()) if like.is_cpu else (current_stream(index), 0)
    return Call(index, stream, deterministic=is_deterministic(), n_threads=threads)
