"""The operators as Open3D spells them."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tinyenc.torch._convolution import checks, kernels, operators
from tinyenc.torch._convolution.graph import Graph, public_name, real_type
from tinyenc.torch._convolution.kernels import Options

Extents = Tensor | float | Sequence[float]


def continuous_conv(
    filters: Tensor,
    out_positions: Tensor,
    extents: Extents,
    offset: Tensor | Sequence[float] | None = None,
    inp_positions: Tensor | None = None,
    inp_features: Tensor | None = None,
    inp_importance: Tensor | None = None,
    neighbors_index: Tensor | None = None,
    neighbors_importance: Tensor | None = None,
    neighbors_row_splits: Tensor | None = None,
    align_corners: bool = False,
    coordinate_mapping: str = "ball_to_cube_radial",
    normalize: bool = False,
    interpolation: str = "linear",
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
    *,
    workspace: Tensor | None = None,
) -> Tensor:
    """Sums each output point's neighbours, through a filter sampled at their relative positions.

    Args:
        filters: [depth, height, width, in_channels, out_channels]; z is the slowest axis.
        out_positions: [M, 3].
        extents: The filter's diameter: a number, or [1 or M, 1 or 3].
        offset: [3], added to the position in the filter, in cells. `align_corners` ignores it.
        inp_positions: [N, 3]. Required.
        inp_features: [N, in_channels]. Required.
        inp_importance: [N], a factor for each input point.
        neighbors_index: [E], the input point of each edge. Required.
        neighbors_importance: [E], a factor for each edge.
        neighbors_row_splits: [M + 1]; output i has the edges from splits[i] to splits[i + 1].
            Required.
        align_corners: Puts the centres of the outer cells on the extent, not their outer faces.
        coordinate_mapping: "ball_to_cube_radial", "ball_to_cube_volume_preserving" or "identity".
        normalize: Divides by the sum of an output's `neighbors_importance`, or its count of edges.
        interpolation: "linear", "linear_border" or "nearest_neighbor".
        max_temp_mem_MB: The most scratch memory to take, in MiB, unless 32 points need more.
        allow_tf32: Lets a GPU's products round their factors to 10 bits, if PyTorch's TF32 is on.
        workspace: Scratch memory to use instead, here and in the backward pass. See
            `continuous_conv_workspace_size`.

    Returns:
        [M, out_channels], with gradients for `filters` and `inp_features` only.
    """
    return run(transposed=False, **locals())


def continuous_conv_transpose(
    filters: Tensor,
    out_positions: Tensor,
    out_importance: Tensor | None = None,
    extents: Extents | None = None,
    offset: Tensor | Sequence[float] | None = None,
    inp_positions: Tensor | None = None,
    inp_features: Tensor | None = None,
    inp_neighbors_index: Tensor | None = None,
    inp_neighbors_importance_sum: Tensor | None = None,
    inp_neighbors_row_splits: Tensor | None = None,
    neighbors_index: Tensor | None = None,
    neighbors_importance: Tensor | None = None,
    neighbors_row_splits: Tensor | None = None,
    align_corners: bool = False,
    coordinate_mapping: str = "ball_to_cube_radial",
    normalize: bool = False,
    interpolation: str = "linear",
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
    *,
    workspace: Tensor | None = None,
) -> Tensor:
    """Spreads each input point's features through a filter centred on it.

    The arguments are those of `continuous_conv`, and edges are still grouped by output point. But
    `extents` and `normalize` refer to the input points.

    Args:
        out_importance: [M], a factor for each output point.
        inp_neighbors_index: [E], the edges grouped by input point. No result depends on it.
        inp_neighbors_importance_sum: [N], the sum of `neighbors_importance` over each input's
            edges. Worked out if it is left out.
        inp_neighbors_row_splits: [N + 1], the splits of the edges grouped by input point. Worked
            out if it is left out.
    """
    return run(transposed=True, **locals())


def continuous_conv_workspace_size(
    filters: Tensor, out_positions: Tensor, *others: Any, **named_others: Any
) -> tuple[int, int]:
    """The smallest `workspace` for either operator and the largest that it can use, in bytes.

    Both hold at any address. The operator's other arguments may follow, and change nothing.
    """
    checks.check_filters(_tensor("filters", filters))
    checks.check_shape("out_positions", _tensor("out_positions", out_positions), "points", 3)
    row_bytes = math.prod(filters.shape[:4]) * real_type(filters).itemsize
    return kernels.workspace_sizes(len(out_positions), row_bytes)


def as_extents(extents: Extents | None, filters: Tensor) -> Tensor:
    """A matrix in the type that the filters compute in. A vector has an extent for each point."""
    tensor = _numbers("extents", extents, filters)
    if not isinstance(extents, Tensor) and tensor.ndim == 1:
        return tensor[None]  # Three plain numbers are x, y and z.
    return tensor.reshape(-1, 1) if tensor.ndim < 2 else tensor


def run(**given: Any) -> Tensor:
    """Either operator, from the arguments of its function and `transposed`."""
    for name in ("align_corners", "normalize", "allow_tf32"):
        if given[name] not in (False, True):
            raise TypeError(f"{name}: expected True or False, got {given[name]!r}")
        given[name] = bool(given[name])
    _check_choice("coordinate_mapping", given["coordinate_mapping"], kernels.MAPPINGS)
    _check_choice("interpolation", given["interpolation"], kernels.INTERPOLATIONS)
    budget = given["max_temp_mem_MB"]
    if isinstance(budget, bool) or not isinstance(budget, numbers.Integral) or int(budget) < 0:
        raise ValueError(f"max_temp_mem_MB: expected an integer from 0 up, got {budget!r}")
    given["max_temp_mem_MB"] = min(int(budget), 1 << 40)
    if given["workspace"] is not None:
        _tensor("workspace", given["workspace"])

    filters = _tensor("filters", given["filters"])
    if not (filters.is_cpu or filters.is_cuda or filters.is_meta):
        raise ValueError(f"filters: expected a tensor on the CPU or CUDA, got {filters.device}")
    graph = graph_of(given, filters)
    n_edges = graph.neighbors_index.numel()
    if (by_input := _graph_tensor("inp_neighbors_index", given, filters)) is not None:
        checks.check_shape("inp_neighbors_index", by_input, n_edges)
    if graph.importance_sums is not None and graph.neighbors_importance is None and n_edges:
        raise ValueError(
            "inp_neighbors_importance_sum: expected it only together with neighbors_importance"
        )
    options = tuple(given[name] for name in Options._fields)
    pair = [as_reals(name, given[name], filters) for name in ("filters", "inp_features")]
    y: Tensor = operators.convolve(options, *pair, *graph)
    return y.to(filters.dtype)


def graph_of(given: dict[str, Any], filters: Tensor) -> Graph:
    given = given | {"extents": as_extents(given["extents"], filters)}
    if given.get("offset") is not None:
        given["offset"] = _numbers("offset", given["offset"], filters)
    return Graph(*[_graph_tensor(public_name(field), given, filters) for field in Graph._fields])


def _graph_tensor(name: str, given: dict[str, Any], filters: Tensor) -> Any:
    value = given.get(name)
    is_optional = name == "offset" or "importance" in name or name.startswith("inp_neighbors")
    if is_optional and value is None:
        return None
    # A window has a value for each edge, and a tracer cannot say whether a search finds none.
    is_window = name == "neighbors_importance" and given.get("has_window", False)
    if is_optional and not is_window and _tensor(name, value).numel() == 0:
        return None
    if not name.endswith(("index", "splits")):
        return as_reals(name, value, filters)
    tensor = _tensor(name, value)
    is_whole = not (tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool)
    if not is_whole and tensor.numel():
        raise TypeError(f"{name}: expected integers, got {tensor.dtype}")
    return tensor if name.endswith("index") and tensor.dtype == torch.int32 else tensor.long()


def _check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name}: expected one of {', '.join(choices)}, got {value!r}")


def _tensor(name: str, value: Any) -> Tensor:
    if not isinstance(value, Tensor) or value.layout != torch.strided:
        found = value.layout if isinstance(value, Tensor) else type(value).__name__
        raise TypeError(f"{name}: expected a tensor, got {'none' if value is None else found}")
    return value


def as_reals(name: str, value: Any, filters: Tensor) -> Tensor:
    tensor = _tensor(name, value)
    if not tensor.is_floating_point():
        raise TypeError(f"{name}: expected floating-point numbers, got {tensor.dtype}")
    return tensor.to(real_type(filters))


def _numbers(name: str, value: Any, filters: Tensor) -> Tensor:
    """For the small arguments, which may be plain numbers or lie on another device."""
    if isinstance(value, Tensor):
        return value.to(filters.device, real_type(filters))
    if isinstance(value, int | float):  # With no copy from the host, which a CUDA graph forbids.
        return torch.full((), value, dtype=real_type(filters), device=filters.device)
    try:
        return torch.tensor(value, dtype=real_type(filters), device=filters.device)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"{name}: expected a tensor or numbers, got {value!r}") from None
