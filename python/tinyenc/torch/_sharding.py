"""Parameters that FSDP2 has cut into one shard for each process, as PyTorch's `DTensor`."""

from __future__ import annotations

from typing import Any

from torch import Tensor


def is_sharded(tensor: Tensor) -> bool:
    # Importing the class takes a second, and its module has moved between versions.
    return hasattr(tensor, "to_local")


def local(tensor: Any) -> Tensor:
    """This process's shard, which shares its memory; or the tensor itself."""
    shard: Tensor = tensor.to_local() if is_sharded(tensor) else tensor
    return shard


def whole(tensor: Any) -> Tensor:
    """All the values. If the tensor is sharded, every process must call this."""
    values: Tensor = tensor.full_tensor() if is_sharded(tensor) else tensor
    return values


def first_local_index(flat: Any) -> int:
    """Where this process's shard starts in a flat tensor, which is cut as by `torch.chunk`."""
    first, size = 0, len(flat)
    for axis, placement in enumerate(flat.placements if is_sharded(flat) else ()):
        if placement.is_shard():
            chunk = -(-size // flat.device_mesh.size(axis))
            skipped = min(size, chunk * flat.device_mesh.get_local_rank(axis))
            first, size = first + skipped, min(chunk, size - skipped)
    return first
