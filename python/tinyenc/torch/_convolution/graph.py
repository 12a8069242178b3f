"""Two clouds and the edges between them: all of a convolution that has no gradient."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor


class Graph(NamedTuple):
    """The points and the edges of a call, with all real numbers in one type. None means absent."""

    out_positions: Tensor
    inp_positions: Tensor
    extents: Tensor
    offset: Tensor | None
    neighbors_index: Tensor
    neighbors_row_splits: Tensor
    neighbors_importance: Tensor | None
    inp_importance: Tensor | None
    out_importance: Tensor | None
    inp_neighbors_row_splits: Tensor | None
    importance_sums: Tensor | None
    """`inp_neighbors_importance_sum` in a transpose, and the same for the outputs otherwise."""

    def with_normalizers(self, transposed: bool) -> Graph:
        """Adds up what a transpose divides by, unless the caller has."""
        importance = self.neighbors_importance
        is_counted = importance is None and self.inp_neighbors_row_splits is not None
        if not transposed or is_counted or self.importance_sums is not None:
            return self
        sums = self.inp_positions.new_zeros(len(self.inp_positions))
        if importance is None:
            importance = sums.new_ones(1).expand(len(self.neighbors_index))
        return self._replace(importance_sums=sums.index_add_(0, self.neighbors_index, importance))

    def reversed(self, transposed: bool, normalize: bool) -> Graph:
        """The graph on which the other operator is the adjoint of this one."""
        index, splits = self.neighbors_index, self.neighbors_row_splits.contiguous()
        importance, sums = self.neighbors_importance, self.importance_sums
        if normalize and not transposed and importance is not None and len(index):
            sums = torch.segment_reduce(importance, "sum", offsets=splits, unsafe=True)

        new_splits, order = splits_of(index, len(self.inp_positions))
        outputs = torch.repeat_interleave(splits.diff().int(), output_size=len(index))
        return Graph(
            out_positions=self.inp_positions,
            inp_positions=self.out_positions,
            extents=self.extents,
            offset=self.offset,
            neighbors_index=outputs.index_select(0, order),
            neighbors_row_splits=new_splits,
            neighbors_importance=None if importance is None else importance.index_select(0, order),
            inp_importance=self.out_importance,
            out_importance=self.inp_importance,
            inp_neighbors_row_splits=None if transposed else splits,
            importance_sums=sums,
        )


def real_type(filters: Tensor) -> torch.dtype:
    """What a convolution computes in."""
    return torch.float64 if filters.dtype == torch.float64 else torch.float32


def splits_of(rows: Tensor, n_rows: int) -> tuple[Tensor, Tensor]:
    """The row splits of edges that are grouped by `rows`, and the order that groups them."""
    rows, order = rows.sort(stable=True)
    every_row = torch.arange(n_rows + 1, dtype=rows.dtype, device=rows.device)
    return torch.searchsorted(rows, every_row), order


def public_name(field: str) -> str:
    return "inp_neighbors_importance_sum" if field == "importance_sums" else field
