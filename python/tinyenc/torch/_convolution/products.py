"""PyTorch's matrix products, for a chunk of patches.

On an AMD processor oneDNN is over twice as fast as MKL, which `torch.mm` calls. But it cannot
write in place, so it serves only where its copies are allowed, and small beside the patches.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from tinyenc.torch._internals import has_onednn_product, onednn_product

# oneDNN generates code for each new shape, which a smaller product would not repay.
_MIN_ONEDNN_VALUES = 1 << 20
_FLOAT64_VALUES_AT_ONCE = 1 << 21


class Products(NamedTuple):
    may_allocate: bool
    allow_tf32: bool

    def multiply(self, patches: Tensor, matrix: Tensor, out: Tensor) -> None:
        if self._must_avoid_tf32(patches):
            wide, n_rows = matrix.double(), _float64_rows(patches)
            for first in range(0, len(patches), n_rows):
                out[first : first + n_rows] = patches[first : first + n_rows].double() @ wide
        elif self._suits_onednn(patches, out.shape[1]):
            out.copy_(onednn_product(patches, matrix))
        else:
            torch.mm(patches, matrix, out=out)

    def accumulate(self, patches: Tensor, dy: Tensor, total: Tensor) -> None:
        """Adds the transpose of `patches` times `dy`."""
        if self._must_avoid_tf32(patches):
            n_rows = _float64_rows(patches)
            for first in range(0, len(patches), n_rows):
                rows = slice(first, first + n_rows)
                total += patches[rows].double().T @ dy[rows].double()
        elif self._suits_onednn(patches, dy.shape[1]):
            total += onednn_product(dy.T, patches).T
        else:
            total.addmm_(patches.T, dy)

    def _must_avoid_tf32(self, patches: Tensor) -> bool:
        """PyTorch's only switch is process-wide and not ours to change, but it spares float64."""
        is_concerned = patches.is_cuda and patches.dtype == torch.float32
        return is_concerned and not self.allow_tf32 and _is_tf32_on()

    def _suits_onednn(self, patches: Tensor, width: int) -> bool:
        return (
            self.may_allocate
            and patches.is_cpu
            and patches.dtype == torch.float32
            and patches.numel() >= max(_MIN_ONEDNN_VALUES, 4 * width * sum(patches.shape))
            and has_onednn_product()
        )


def _is_tf32_on() -> bool:
    matmul = torch.backends.cuda.matmul
    if hasattr(torch.backends, "fp32_precision"):  # It came with PyTorch 2.9.
        return bool(matmul.fp32_precision == "tf32")
    return bool(matmul.allow_tf32)


def _float64_rows(patches: Tensor) -> int:
    return max(1, _FLOAT64_VALUES_AT_ONCE // patches.shape[1])
