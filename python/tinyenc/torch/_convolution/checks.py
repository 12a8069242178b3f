"""What the operators refuse. Each message names the argument."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from tinyenc.config._convolution import MAX_FILTER_AXIS, MAX_FILTER_VALUES
from tinyenc.torch._convolution.graph import Graph, public_name, real_type
from tinyenc.torch._tensors import check_device, check_shape

LIKE_FILTERS = ", like the filters"
_MAX_POINTS = (1 << 31) - 2


def check_filters(filters: Tensor) -> None:
    check_shape("filters", filters, "depth", "height", "width", "in_channels", "out_channels")
    if not all(1 <= length <= MAX_FILTER_AXIS for length in filters.shape):
        raise ValueError(
            f"filters: expected axes of 1 to {MAX_FILTER_AXIS} values, got {list(filters.shape)}"
        )
    if filters.numel() > MAX_FILTER_VALUES:
        raise ValueError(
            f"filters: expected at most {MAX_FILTER_VALUES} values, got {filters.numel()}"
        )


def check_clouds(
    inp_positions: Tensor, out_positions: Tensor, extents: Tensor, transposed: bool
) -> None:
    for name, positions in (("inp_positions", inp_positions), ("out_positions", out_positions)):
        check_shape(name, positions, "points", 3)
        if positions.shape[0] > _MAX_POINTS:
            raise ValueError(f"{name}: expected at most {_MAX_POINTS} points, got {len(positions)}")
    n_centers = (inp_positions if transposed else out_positions).shape[0]
    shape = list(extents.shape)
    if len(shape) != 2 or shape[0] not in (1, n_centers) or shape[1] not in (1, 3):
        raise ValueError(
            f"extents: expected the shape [1 or {n_centers}, 1 or 3], with one row or a row for "
            f"each {'input' if transposed else 'output'} point, got {shape}"
        )


def check_graph(filters: Tensor, graph: Graph, transposed: bool) -> None:
    check_clouds(graph.inp_positions, graph.out_positions, graph.extents, transposed)
    check_shape("neighbors_index", graph.neighbors_index, "edges")
    n_out, n_inp = graph.out_positions.shape[0], graph.inp_positions.shape[0]
    lengths = {
        "offset": 3,
        "neighbors_row_splits": n_out + 1,
        "neighbors_importance": graph.neighbors_index.shape[0],
        "inp_importance": n_inp,
        "out_importance": n_out,
        "inp_neighbors_row_splits": n_inp + 1,
        "importance_sums": n_inp if transposed else n_out,
    }
    for field, tensor in zip(Graph._fields, graph, strict=True):
        if tensor is not None:
            if field in lengths:
                check_shape(public_name(field), tensor, lengths[field])
            _check_storage(public_name(field), tensor, filters)


def check_layout(
    filters: Tensor, features: Tensor, dy: Tensor | None, graph: Graph, transposed: bool
) -> None:
    """Shapes, types and devices: all that the kernels need in order to stay inside the buffers."""
    check_filters(filters)
    _check_storage("filters", filters, filters)
    check_graph(filters, graph, transposed)
    check_shape("inp_features", features, len(graph.inp_positions), filters.shape[3])
    _check_storage("inp_features", features, filters)
    if dy is not None:
        check_shape("grad_output", dy, len(graph.out_positions), filters.shape[4])
        _check_storage("grad_output", dy, filters)


def _check_storage(name: str, tensor: Tensor, filters: Tensor) -> None:
    wanted = torch.int64 if name.endswith(("index", "splits")) else real_type(filters)
    if tensor.dtype != wanted and (name, tensor.dtype) != ("neighbors_index", torch.int32):
        raise TypeError(f"{name}: expected {wanted}, got {tensor.dtype}")
    check_device(name, tensor, filters.device, LIKE_FILTERS)


def check_values(graph: Graph) -> None:
    """Waits for a GPU once. A CUDA graph cannot wait, so there the kernels' own guards must do."""
    index, extents = graph.neighbors_index, graph.extents
    if index.is_cuda and torch.cuda.is_current_stream_capturing():
        return
    n_edges, n_inp = len(index), len(graph.inp_positions)
    all_splits = {
        name: splits
        for name in ("neighbors_row_splits", "inp_neighbors_row_splits")
        if (splits := getattr(graph, name)) is not None
    }
    faults = {
        name: (splits[0] != 0) | (splits[-1] != n_edges) | (splits[1:] < splits[:-1]).any()
        for name, splits in all_splits.items()
    }
    if n_edges:
        lowest, highest = index.aminmax()
        faults["neighbors_index"] = (lowest < 0) | (highest >= n_inp)
    if extents.numel():
        faults["extents"] = _bad_extents(torch.stack([extents.amin(), extents.amax()])).any()

    for name, is_faulty in zip(faults, torch.stack([*faults.values()]).tolist(), strict=True):
        if not is_faulty:
            continue
        if name == "extents":
            check_extents(extents)
        if name == "neighbors_index":
            wanted = f"an index of one of the {n_inp} input points"
            _refuse_first(name, index, (index < 0) | (index >= n_inp), wanted)
        _refuse_splits(name, all_splits[name], n_edges)


def _bad_extents(extents: Tensor) -> Tensor:
    return ~((extents > 0) & (extents < math.inf))


def check_extents(extents: Tensor) -> None:
    _refuse_first("extents", extents, _bad_extents(extents), "a finite number above 0")


def check_finite(name: str, tensor: Tensor) -> None:
    _refuse_first(name, tensor, ~tensor.isfinite(), "a finite number")


def _refuse_first(name: str, values: Tensor, is_bad: Tensor, wanted: str) -> None:
    if is_bad.any():
        place = is_bad.nonzero()[0].tolist()
        raise ValueError(f"{name}{place}: expected {wanted}, got {values[tuple(place)].item()}")


def _refuse_splits(name: str, splits: Tensor, n_edges: int) -> None:
    if splits[0] != 0:
        raise ValueError(f"{name}[0]: expected 0, got {splits[0].item()}")
    decreases = torch.nn.functional.pad(splits[1:] < splits[:-1], (1, 0))
    _refuse_first(name, splits, decreases, "no less than the split before it")
    raise ValueError(
        f"{name}[{len(splits) - 1}]: expected {n_edges}, the length of neighbors_index, got "
        f"{splits[-1].item()}"
    )
