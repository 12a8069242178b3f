"""Edges and their lengths, for the modules."""

from __future__ import annotations

import itertools
import math

import torch
from torch import Tensor

from tinyenc.torch._convolution.graph import Graph

_ORDERS = {"L1": 1, "L2": 2, "Linf": math.inf}


def radius_search(
    centers: Tensor, neighbors: Tensor, extents: Tensor, metric: str, skip_coincident: bool
) -> tuple[Tensor, Tensor]:
    """The centre and the neighbour of each pair within half an extent, in order, on the CPU."""
    import numpy as np
    from scipy.spatial import KDTree  # type: ignore[import-untyped, unused-ignore]

    centers, neighbors, extents = (t.detach().cpu().double() for t in (centers, neighbors, extents))
    extents = extents.expand(len(centers), extents.shape[1])
    found = KDTree(neighbors.numpy()).query_ball_point(
        centers.numpy(),
        extents.amax(1).numpy() / 2,
        _ORDERS[metric],
        workers=torch.get_num_threads(),
        return_sorted=True,
    )
    counts = torch.from_numpy(np.fromiter(map(len, found), np.int64))
    center = torch.repeat_interleave(counts)
    neighbor = torch.from_numpy(np.fromiter(itertools.chain.from_iterable(found), np.int64))
    if skip_coincident:
        keep = (neighbors[neighbor] != centers[center]).any(1)
        center, neighbor = center[keep], neighbor[keep]
    if extents.shape[1] == 3:  # The tree has searched the ball of the longest axis.
        keep = _normalized(neighbors[neighbor] - centers[center], extents[center], metric) <= 1
        center, neighbor = center[keep], neighbor[keep]
    return center, neighbor


def normalized_distances(graph: Graph, transposed: bool, metric: str) -> Tensor:
    """For each edge; 1 is half the extent. As in Open3D, L2 is squared."""
    inputs, extents = graph.neighbors_index, graph.extents
    outputs = torch.repeat_interleave(graph.neighbors_row_splits.diff(), output_size=len(inputs))
    if len(extents) != 1:
        extents = extents[inputs if transposed else outputs]
    displacements = graph.inp_positions[inputs] - graph.out_positions[outputs]
    return _normalized(displacements.detach(), extents.detach(), metric)


def _normalized(displacements: Tensor, extents: Tensor, metric: str) -> Tensor:
    length: Tensor = torch.linalg.vector_norm(2 * displacements / extents, _ORDERS[metric], dim=1)
    return length.square() if metric == "L2" else length
