"""What only a parameter's module knows: whether it holds a table, and whether it is sharded."""

from __future__ import annotations

import gc
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from tinyenc import _core
from tinyenc.torch._modules.base import Module

Owner = tuple[torch.nn.Module, str]
"""A module, and its name for a parameter."""


def owners_among(modules: Iterable[torch.nn.Module]) -> dict[Tensor, Owner]:
    owners: dict[Tensor, Owner] = {}
    for module in modules:
        with suppress(AttributeError):  # A module whose constructor failed may still be around.
            for name, params in module.named_parameters(recurse=False):
                # A table that is tied to a layer's weight stays a table.
                if matrices_of(owners.get(params)) is None:
                    owners[params] = module, name
    return owners


def all_modules() -> list[torch.nn.Module]:
    """A tensor does not point back at its module, so only a search can find that."""
    return [each for each in gc.get_objects() if issubclass(type(each), torch.nn.Module)]


def sharders_of(sharded: set[Tensor]) -> list[Any]:
    """The modules of FSDP2 that keep a gathered copy of any of these parameters."""
    sharders = (each for each in all_modules() if hasattr(type(each), "reshard"))
    return [each for each in sharders if not sharded.isdisjoint(each.parameters())]


def matrices_of(owner: Owner | None) -> tuple[int, ...] | None:
    """The sizes of the matrices ahead of the table, or None if there is no table."""
    match owner:
        case Module() as module, "params":  # All the biases count as one more matrix.
            return tuple(_core.matrices_of(module._model._native))
        case torch.nn.Embedding() | torch.nn.EmbeddingBag(), "weight":
            return ()
    return None
