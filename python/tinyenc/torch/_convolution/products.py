"""PyTorch's matrix products, for a chunk of patches.

On an AMD processor oneDNN is over twice as fast as MKL, which `torch.mm` calls. But it cannot
write in place, so it serves only where its copies are allowed, and small beside the patches.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

import torch
from torch import Tensor

from tinyenc.torch._internals import has_onednn_product, onednn_product

# oneDNN generates code for each new shape, which a smaller product would not repay.
_MIN_ONEDNN_VALUES = 1 << 20

_precision_lock = threading.RLock()


def multiply(patches: Tensor, matrix: Tensor, out: Tensor, may_allocate: bool) -> None:
    if may_allocate and _suits_onednn(patches, out.shape[1]):
        out.copy_(onednn_product(patches, matrix))
    else:
        torch.mm(patches, matrix, out=out)


def accumulate(patches: Tensor, dy: Tensor, total: Tensor, may_allocate: bool) -> None:
    """Adds the transpose of `patches` times `dy`."""
    if may_allocate and _suits_onednn(patches, dy.shape[1]):
        total += onednn_product(dy.T, patches).T
    else:
        total.addmm_(patches.T, dy)


def _suits_onednn(patches: Tensor, width: int) -> bool:
    return (
        patches.is_cpu
        and patches.dtype == torch.float32
        and patches.numel() >= max(_MIN_ONEDNN_VALUES, 4 * width * sum(patches.shape))
        and has_onednn_product()
    )


@contextlib.contextmanager
def precision(like: Tensor, allow_tf32: bool) -> Iterator[None]:
    """PyTorch has no switch for one product, so this holds the global one while it queues some."""
    if not like.is_cuda:
        yield
        return
    matmul = torch.backends.cuda.matmul
    is_recent = hasattr(torch.backends, "fp32_precision")  # 2.9 and later
    name, on, off = ("fp32_precision", "tf32", "ieee") if is_recent else ("allow_tf32", True, False)
    with _precision_lock, contextlib.ExitStack() as restore:
        before = getattr(matmul, name)
        if (before == on) != allow_tf32:
            restore.callback(setattr, matmul, name, before)
            setattr(matmul, name, on if allow_tf32 else off)
        yield
