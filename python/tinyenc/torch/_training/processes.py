"""Keeps the trainers of a process group in one state."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from tinyenc import _core
from tinyenc.torch._tensors import current_call
from tinyenc.torch._training.graphs import hold_while_captured, release_after_graphs

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

    from tinyenc._records import View

_DIVERGED = (
    "process_group: the processes' trainers differ; every process must call update_hyperparams() "
    "and assign params alike"
)


def refuse_unless_alike(group: ProcessGroup, device: torch.device, what: str, *parts: Any) -> None:
    """Raises in every process, unless these buffers have the same bytes in all of them."""
    own = torch.tensor([_checksum(*parts)], device=device)
    found = [torch.empty_like(own) for _ in range(group.size())]
    torch.distributed.all_gather(found, own, group)
    if ranks := [rank for rank, each in enumerate(found) if each != found[0]]:
        # The program may end now, and Gloo aborts if its thread still holds a tensor by then.
        torch.distributed.barrier(group)
        raise ValueError(
            f"process_group: expected the same {what} in every process, but that of rank "
            f"{ranks[0]} differs from that of rank 0"
        )


class SharedStep:
    """One reduction carries the gradient, the loss, the number of points and a checksum.

    That checksum is of all that a caller can change between steps. Comparing it when it changes
    would hang a process whose peers make no such call.
    """

    def __init__(self, native: _core.Trainer, group: ProcessGroup, like: Tensor) -> None:
        self._native, self._group = native, group
        n_params = native.model.n_params
        with torch.inference_mode(False):
            self._all, self._checksum = like.new_zeros(n_params + 6), like.new_zeros(4)
            self._weighted, self._checksums = self._all[:-4], self._all[-4:]
            self._loss, self._n_points = self._all[n_params], self._all[n_params + 1]
        self._assigned = b""

    def note_change(self, assigned_params: Tensor | None = None) -> None:
        if assigned_params is not None:
            self._assigned = b"%d" % _checksum(assigned_params.numpy(force=True))
        checksum = _checksum(self._native.config.encode(), self._assigned)
        # Sums of single bytes are exact in float32.
        as_floats = torch.tensor(list(checksum.to_bytes(4, "little")), device="cpu").float()
        self._checksum.copy_(as_floats, non_blocking=True)

    def __call__(self, x: View, target: View, pdf: View | None, n_points: int) -> Tensor:
        """Weighs each process by its number of points, which may differ or be 0."""
        call, gradient, loss = current_call(self._all), self._all.data_ptr(), self._loss.data_ptr()
        release_after_graphs()
        if _core.is_being_captured(call):
            hold_while_captured(call, (self._all, self._checksum))
        try:
            if n_points > 0:
                self._native.add_gradient(x, target, pdf, gradient, loss, call)
            self._n_points.fill_(1)
            self._weighted.mul_(n_points)
            self._checksums.copy_(self._checksum)
            torch.distributed.all_reduce(self._all, group=self._group)
            self._weighted.div_(self._n_points.clone())
            self._apply((self._checksums != self._checksum * self._group.size()).any())
        except BaseException:
            self._all.zero_()
            raise
        mean = self._loss.clone()
        self._loss.zero_()
        return mean

    def _apply(self, differ: Tensor) -> None:
        if differ.is_cpu and differ:
            raise RuntimeError(_DIVERGED)
        # No one waits for a GPU's answer. It skips these steps until the stall is reported.
        self._loss.masked_fill_(differ, torch.nan)
        try:
            call = current_call(self._all)
            self._native.apply_gradient(self._all.data_ptr(), self._loss.data_ptr(), call)
        except RuntimeError as error:
            if str(error) == _core.STALL_MESSAGE and differ:
                raise RuntimeError(_DIVERGED) from None
            raise


def _checksum(*parts: Any) -> int:
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum
