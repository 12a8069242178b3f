"""Edges and their lengths, for the modules."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from tinyenc import _core
from tinyenc.torch import _tensors
from tinyenc.torch._convolution import checks
from tinyenc.torch._convolution.graph import Graph
from tinyenc.torch._native.registration import PlainOperator

# In the order of the enum in cpu/neighbor_search.h.
_ORDERS = {"L2": 2, "L1": 1, "Linf": math.inf}
_EXTENTS_SAMPLED = 1024


def _search(
    inp_positions: Tensor,
    out_positions: Tensor,
    extents: Tensor,
    transposed: bool,
    metric: str,
    skips_coincident: bool,
) -> tuple[Tensor, Tensor]:
    checks.check_clouds(inp_positions, out_positions, extents, transposed)
    real = torch.promote_types(out_positions.dtype, torch.float32)
    inputs, outputs, extents = (t.to("cpu", real) for t in (inp_positions, out_positions, extents))
    checks.check_extents(extents)
    checks.check_finite("inp_positions", inputs)
    checks.check_finite("out_positions", outputs)
    centers, points = (inputs, outputs) if transposed else (outputs, inputs)
    extents = extents.expand(len(centers), 3)
    # PyTorch's median reads past the end of an expanded tensor.
    sample = extents[:: 1 + len(centers) // _EXTENTS_SAMPLED].contiguous()
    index, splits = _uninitialized(outputs, 0)

    def allocate(n_edges: int) -> int:
        nonlocal index
        try:
            index = index.new_empty(n_edges)
        except RuntimeError as error:
            raise MemoryError(
                f"extents: they give {n_edges:,} edges, which do not fit in memory"
            ) from error
        return index.data_ptr()

    _core.find_neighbors(
        _tensors.view(centers),
        _tensors.view(extents),
        _tensors.view(points),
        sample.median(0).values.tolist() if len(sample) else [1.0] * 3,
        list(_ORDERS).index(metric),
        skips_coincident,
        transposed,
        _tensors.thread_count(),
        splits.data_ptr(),
        allocate,
    )
    return index.to(out_positions.device), splits.to(out_positions.device)


def _uninitialized(out_positions: Tensor, n_edges: int) -> tuple[Tensor, Tensor]:
    return (
        out_positions.new_empty(n_edges, dtype=torch.int32),
        out_positions.new_empty(out_positions.shape[0] + 1, dtype=torch.int64),
    )


def _fake_search(inp_positions: Tensor, out_positions: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    if out_positions.is_meta:  # Points with no values have no neighbours.
        return _uninitialized(out_positions, 0)
    if not hasattr(torch.library, "register_fake"):
        raise NotImplementedError("tracing the search needs PyTorch 2.4; give the edges instead")
    n_edges: Any = torch.library.get_ctx().new_dynamic_size()
    return _uninitialized(out_positions, n_edges)


def _refuse_batch(*arguments: Any) -> None:
    raise ValueError(
        "vmap cannot search a batch of clouds, since each has its own number of edges; give "
        "neighbors_index and neighbors_row_splits, or join the clouds into one"
    )


find_neighbors = PlainOperator(
    "find_neighbors(Tensor inp_positions, Tensor out_positions, Tensor extents, bool transposed,"
    " str metric, bool skips_coincident) -> (Tensor, Tensor)",
    _search,
    _fake_search,
    _refuse_batch,
)
"""`neighbors_index` and `neighbors_row_splits` of the pairs within half an extent."""


def normalized_distances(graph: Graph, transposed: bool, metric: str) -> Tensor:
    """The length of each edge, where 1 is half the extent. As in Open3D, that of L2 is squared."""
    inputs, extents = graph.neighbors_index, graph.extents.detach()
    counts = graph.neighbors_row_splits.diff()
    outputs = torch.repeat_interleave(counts, output_size=inputs.shape[0])
    if extents.shape[0] != 1:
        extents = extents[inputs if transposed else outputs]
    displacements = graph.inp_positions.detach()[inputs] - graph.out_positions.detach()[outputs]
    length: Tensor = torch.linalg.vector_norm(2 * displacements / extents, _ORDERS[metric], dim=1)
    return length.square() if metric == "L2" else length
