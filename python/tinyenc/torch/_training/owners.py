"""What only a parameter's module knows: whether it holds a table, and whether it is sharded."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from tinyenc import _core
from tinyenc.torch._modules.base import Module


class Owner:
    """The module that holds a parameter, which this does not keep alive."""

    def __init__(self, module: torch.nn.Module, name: str) -> None:
        self._module, self.name = weakref.ref(module), name
        self.matrices = _matrices_of(module, name)
        """The sizes of the matrices ahead of the table, or None if there is no table."""

    def present_params(self) -> Any:
        return getattr(self._module(), self.name, None)


def owners_among(modules: Iterable[torch.nn.Module]) -> dict[Tensor, Owner]:
    owners: dict[Tensor, Owner] = {}
    for module in modules:
        with suppress(AttributeError):  # A module whose constructor failed may still be around.
            for name, params in module.named_parameters(recurse=False):
                # A table that is tied to a layer's weight stays a table.
                if params not in owners or owners[params].matrices is None:
                    owners[params] = Owner(module, name)
    return owners


def all_modules() -> list[torch.nn.Module]:
    """A tensor does not point back at its module, so only a search can find that."""
    return [each for each in gc.get_objects() if issubclass(type(each), torch.nn.Module)]


def sharders_of(sharded: set[Tensor]) -> list[Any]:
    """The modules of FSDP2 that keep a gathered copy of any of these parameters."""
    sharders = (each for each in all_modules() if hasattr(type(each), "reshard"))
    return [each for each in sharders if not sharded.isdisjoint(each.parameters())]


def _matrices_of(module: torch.nn.Module, name: str) -> tuple[int, ...] | None:
    """All the biases count as one more matrix."""
    if isinstance(module, Module) and name == "params":
        return tuple(_core.matrices_of(module._model._native))
    is_embedding = isinstance(module, torch.nn.Embedding | torch.nn.EmbeddingBag)
    return () if is_embedding and name == "weight" else None
