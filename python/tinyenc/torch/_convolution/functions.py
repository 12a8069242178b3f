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
from tinyenc.torch._tensors import check_shape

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

    There are N input points and M output points, and E edges join them. The arguments, their order
    and their defaults are Open3D's, which is why some that are required have a default of None. An
    optional tensor may be None or empty.

    Args:
        filters: The filter, as [depth, height, width, in_channels, out_channels]. Depth is along z.
        out_positions: The [M, 3] output points.
        extents: The filter's diameter: a number, three numbers for x, y and z, or a tensor of
            [1 or M, 1 or 3].
        offset: Three numbers that are added to the position in the filter, in cells. They have no
            effect with `align_corners`.
        inp_positions: The [N, 3] input points. It is required.
        inp_features: The [N, in_channels] features. It is required.
        inp_importance: An [N] factor for each input point.
        neighbors_index: The [E] input point of each edge, as integers. It is required.
        neighbors_importance: An [E] factor for each edge.
        neighbors_row_splits: [M + 1] integers. Output `i` has the edges from `splits[i]` up to
            `splits[i + 1]`. It is required.
        align_corners: Whether the extent reaches the centres of the outer cells, and not their
            outer faces.
        coordinate_mapping: How the ball around a point is laid onto the filter's cube:
            "ball_to_cube_radial", "ball_to_cube_volume_preserving" or "identity".
        normalize: Whether to divide each output by the sum of its `neighbors_importance`, or by its
            number of edges.
        interpolation: How the filter is sampled: "linear", "linear_border" or "nearest_neighbor".
        max_temp_mem_MB: The most scratch memory to take, in MiB, unless 32 points need more.
        allow_tf32: Whether a GPU's products may round their factors to 10 bits, if PyTorch's own
            TF32 setting is on too.
        workspace: A tensor to use as scratch memory, here and in the backward pass.
            `continuous_conv_workspace_size` gives its size.

    Returns:
        The [M, out_channels] features, in the type of `filters`. Only `filters` and `inp_features`
        get gradients.

    Raises:
        ValueError: A tensor has the wrong shape or device, or an edge, an extent or an option is
            invalid.
        TypeError: An argument is missing, or has the wrong type.

    Examples:
        >>> tcnn.continuous_conv(
        ...     filters=torch.ones(2, 2, 2, 1, 1),
        ...     inp_positions=torch.tensor([[0.1, 0.0, 0.0], [0.0, 0.2, 0.0]]),
        ...     inp_features=torch.tensor([[3.0], [4.0]]),
        ...     out_positions=torch.zeros(1, 3),
        ...     extents=1.0,
        ...     neighbors_index=torch.tensor([0, 1]),
        ...     neighbors_row_splits=torch.tensor([0, 2]),
        ... )
        tensor([[7.]])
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
    """Spreads each input point's features through a filter that is centred on it.

    The other arguments, the result and the errors are those of `continuous_conv`, and the edges are
    still grouped by output point. But `extents` and `normalize` refer to the input points.

    Args:
        out_importance: An [M] factor for each output point.
        inp_neighbors_index: The [E] edges grouped by input point. No result depends on it.
        inp_neighbors_importance_sum: The [N] sums of `neighbors_importance` over each input point's
            edges. They are worked out if they are left out.
        inp_neighbors_row_splits: The [N + 1] splits of the edges grouped by input point. They are
            worked out if they are left out.

    Examples:
        >>> tcnn.continuous_conv_transpose(
        ...     filters=torch.ones(2, 2, 2, 1, 1),
        ...     inp_positions=torch.tensor([[0.1, 0.0, 0.0], [0.0, 0.2, 0.0]]),
        ...     inp_features=torch.tensor([[3.0], [4.0]]),
        ...     out_positions=torch.zeros(1, 3),
        ...     extents=1.0,
        ...     neighbors_index=torch.tensor([0, 1]),
        ...     neighbors_row_splits=torch.tensor([0, 2]),
        ... )
        tensor([[7.]])
    """
    return run(transposed=True, **locals())


def continuous_conv_workspace_size(
    filters: Tensor, out_positions: Tensor, *others: Any, **named_others: Any
) -> tuple[int, int]:
    """Says how large a `workspace` should be, for either operator.

    Args:
        filters: The operator's filter.
        out_positions: Its [M, 3] output points.
        *others: The operator's other arguments may follow, and change nothing.
        **named_others: The same goes for those that are named.

    Returns:
        The smallest size that works and the largest that is of use, in bytes. Both hold for a
        workspace at any address.

    Raises:
        ValueError: A tensor has the wrong shape.
        TypeError: An argument is not a tensor.

    Examples:
        >>> filters, points = torch.ones(4, 4, 4, 3, 16), torch.rand(1000, 3)
        >>> smallest, largest = tcnn.continuous_conv_workspace_size(filters, points)
        >>> workspace = torch.empty(largest, dtype=torch.uint8)
    """
    checks.check_filters(_tensor("filters", filters))
    check_shape("out_positions", _tensor("out_positions", out_positions), "points", 3)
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
        check_shape("inp_neighbors_index", by_input, n_edges)
    if graph.importance_sums is not None and graph.neighbors_importance is None and n_edges:
        raise ValueError(
            "inp_neighbors_importance_sum: expected it only together with neighbors_importance"
        )
    options = tuple(given[name] for name in Options._fields)
    pair = [as_reals(name, given[name], filters) for name in ("filters", "inp_features")]
    y: Tensor = operators.convolve(*pair, *graph, *options)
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
