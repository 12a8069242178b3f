"""The patch method, with no autograd: the core fills patches, and PyTorch multiplies them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from tinyenc import _core
from tinyenc._records import View
from tinyenc.torch import _tensors
from tinyenc.torch._convolution import checks
from tinyenc.torch._convolution.graph import Graph
from tinyenc.torch._convolution.products import Products

# In the order of the enums in tinyenc/math/filter.h.
MAPPINGS = ("ball_to_cube_radial", "ball_to_cube_volume_preserving", "identity")
INTERPOLATIONS = ("linear", "linear_border", "nearest_neighbor")

_ALIGNMENT = 64
_MIN_ROWS = 32
# A CPU's chunk is long enough to repay a product, and short enough to stay in cache until then.
_ROWS_PER_THREAD, _BYTES_PER_THREAD = 512, 4 << 20


class Options(NamedTuple):
    transposed: bool
    coordinate_mapping: str
    interpolation: str
    align_corners: bool
    normalize: bool
    allow_tf32: bool
    max_temp_mem_MB: int
    workspace: Tensor | None


class Sampling(NamedTuple):
    """How a filter is read. The core reads this record and the next by their fields' names."""

    depth: int
    height: int
    width: int
    mapping: int
    interpolation: int
    align_corners: bool


class _Job(NamedTuple):
    """The arrays of `math::Patches`. Those of integers are bare addresses."""

    centers: View
    extents: View
    neighbors: View
    features: View
    point_importance: View | None
    edge_importance: View | None
    offset: View | None
    importance_sums: View | None
    center_splits: int
    row_splits: int
    sources: int
    n_edges: int
    has_wide_sources: bool
    transposed: bool
    normalize: bool


def unpack(arguments: Sequence[Any]) -> tuple[Graph, Options]:
    """An operator's flat arguments, from its graph on."""
    split = len(Graph._fields)
    return Graph(*arguments[:split]), Options(*arguments[split : split + len(Options._fields)])


def workspace_sizes(n_rows: int, row_bytes: int) -> tuple[int, int]:
    def at_any_address(n_bytes: int) -> int:
        return n_bytes + -n_bytes % _ALIGNMENT + _ALIGNMENT - 1

    return at_any_address(min(n_rows, _MIN_ROWS) * row_bytes), at_any_address(n_rows * row_bytes)


def convolve(filters: Tensor, features: Tensor, *arguments: Any) -> Tensor:
    graph, options = unpack(arguments)
    checks.check_layout(filters, features, None, graph, options.transposed)
    checks.check_values(graph)
    if options.normalize:
        graph = graph.with_normalizers(options.transposed)
    n_rows, matrix = len(graph.out_positions), filters.flatten(0, 3)
    buffer = _patch_buffer(filters, n_rows, len(matrix), options)
    y = _tensors.empty(filters, n_rows, filters.shape[4], dtype=filters.dtype)
    products = Products(options.workspace is None, options.allow_tf32)
    for rows, patches in _chunks(filters, features, graph, options, buffer):
        products.multiply(patches, matrix, y[rows])
    return y


def backward(
    filters: Tensor, features: Tensor, dy: Tensor, *arguments: Any
) -> tuple[Tensor | None, Tensor | None]:
    """The gradient of sum(dy * y) with respect to (filters, features)."""
    graph, options = unpack(arguments)
    wants_filters, wants_features = arguments[-1]
    checks.check_layout(filters, features, dy, graph, options.transposed)
    if options.normalize:
        graph = graph.with_normalizers(options.transposed)
    dfeatures = None
    if wants_features:
        # The other operator's patches of dy give both gradients, so one pass is enough.
        graph = graph.reversed(options.transposed, options.normalize)
        options = options._replace(transposed=not options.transposed)
        dfeatures = _tensors.empty(filters, *features.shape, dtype=filters.dtype)
        filters, features, dy = filters.transpose(3, 4), dy, features

    matrix = filters.flatten(0, 3)
    total = matrix.new_zeros(matrix.shape) if wants_filters else None
    copies = 2 * filters.nbytes if wants_features else 0
    buffer = _patch_buffer(filters, len(dy), len(matrix), options, copies, may_replace=True)
    products = Products(options.workspace is None, options.allow_tf32)
    for rows, patches in _chunks(filters, features, graph, options, buffer):
        if dfeatures is not None:
            products.multiply(patches, matrix, dfeatures[rows])
        if total is not None:
            products.accumulate(patches, dy[rows], total)
    if total is None:
        return None, dfeatures
    dfilters = total.view(filters.shape)
    return dfilters.transpose(3, 4).contiguous() if wants_features else dfilters, dfeatures


def _patch_buffer(
    filters: Tensor,
    n_rows: int,
    row_length: int,
    options: Options,
    n_bytes_spent: int = 0,
    may_replace: bool = False,
) -> Tensor:
    """Room for the patches of one chunk. `may_replace` lets a short workspace give way."""
    row_bytes = row_length * filters.element_size()
    minimum, maximum = workspace_sizes(n_rows, row_bytes)
    if options.workspace is None:
        budget = (options.max_temp_mem_MB << 20) - n_bytes_spent
        if filters.is_cpu:  # The products take some of the budget.
            share = max(_BYTES_PER_THREAD, _ROWS_PER_THREAD * row_bytes)
            budget = min(budget // 2, share * torch.get_num_threads())
        memory = _tensors.empty(filters, max(minimum, min(budget, maximum)), dtype=torch.uint8)
    else:
        _tensors.check_device("workspace", options.workspace, filters.device, checks.LIKE_FILTERS)
        if not options.workspace.is_contiguous():
            raise ValueError("workspace: expected a contiguous tensor")
        memory = options.workspace.data.view(-1).view(torch.uint8)

    usable = memory[-memory.data_ptr() % _ALIGNMENT :]
    n_fitting = min(n_rows, len(usable) // row_bytes)
    if n_fitting >= min(n_rows, _MIN_ROWS):
        # Through DLPack, as `view` wants an aligned offset into the storage, not just an address.
        aligned = from_dlpack(usable) if usable.storage_offset() % _ALIGNMENT else usable
        return aligned[: n_fitting * row_bytes].view(filters.dtype).view(n_fitting, row_length)
    if may_replace:
        return filters.new_empty((min(n_rows, _MIN_ROWS), row_length))
    raise ValueError(
        f"workspace: expected at least {minimum} bytes (up to {maximum} can be used), got "
        f"{len(memory)}"
    )


def _chunks(
    filters: Tensor, features: Tensor, graph: Graph, options: Options, buffer: Tensor
) -> Iterator[tuple[slice, Tensor]]:
    """Fills `buffer` with the patches of one range of output points after another."""
    sources, splits = graph.neighbors_index.contiguous(), graph.neighbors_row_splits.contiguous()
    if options.transposed:
        centers, neighbors = graph.inp_positions, graph.out_positions
        importance, center_splits = graph.out_importance, graph.inp_neighbors_row_splits
    else:
        centers, neighbors = graph.out_positions, graph.inp_positions
        importance, center_splits = graph.inp_importance, splits
    if center_splits is not None and graph.neighbors_importance is None:
        center_splits = center_splits.contiguous()
    else:
        center_splits = None

    def column(vector: Tensor | None) -> View | None:
        return None if vector is None else _tensors.view(vector[:, None])

    job = _Job(
        centers=_tensors.view(centers),
        extents=_tensors.view(graph.extents.expand(len(centers), 3)),
        neighbors=_tensors.view(neighbors),
        features=_tensors.view(features),
        point_importance=column(importance),
        edge_importance=column(graph.neighbors_importance),
        offset=column(graph.offset),
        importance_sums=column(graph.importance_sums),
        center_splits=0 if center_splits is None else center_splits.data_ptr(),
        row_splits=splits.data_ptr(),
        sources=sources.data_ptr(),
        n_edges=len(sources),
        has_wide_sources=sources.dtype == torch.int64,
        transposed=options.transposed,
        normalize=options.normalize,
    )
    depth, height, width = filters.shape[:3]
    mapping = MAPPINGS.index(options.coordinate_mapping)
    interpolation = INTERPOLATIONS.index(options.interpolation)
    sampling = Sampling(depth, height, width, mapping, interpolation, options.align_corners)
    call = _tensors.current_call(features)

    n_rows = len(graph.out_positions)
    for first in range(0, n_rows, max(len(buffer), 1)):
        count = min(len(buffer), n_rows - first)
        _core.fill_patches(sampling, job, call, first, count, buffer.data_ptr())
        yield slice(first, first + count), buffer[:count]
