"""What an optimizer's parameter groups say: each has a "config", and an "lr" that scales it."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tinyenc import _core
from tinyenc._records import ParamsLayout
from tinyenc.config._factory import accept
from tinyenc.config._registry import registry

# For questions about a config alone. It has room for the shares of any Composite.
_ANY_LAYOUT = ParamsLayout(0, n_after=2**62)
_PYTORCHS_OPTIONS = """
    alpha amsgrad betas centered dampening eps lr_decay maximize momentum momentum_decay nesterov
    weight_decay
"""


@functools.cache
def option_names() -> frozenset[str]:
    """Keys that are meant to change a step. Others, such as "name", belong to the caller."""
    ours = (field["key"] for entry in registry("optimizer") for field in entry["fields"])
    return frozenset([*ours, "otype", *_PYTORCHS_OPTIONS.split()])


def check_options(group: Mapping[str, Any]) -> None:
    if not option_names().isdisjoint(group):
        name = min(option_names().intersection(group))
        raise ValueError(
            f'{name}: a group of this optimizer has only "lr" and "config"; give add_param_group() '
            'a "config" for the group, or change every group with update_hyperparams()'
        )


@functools.lru_cache(maxsize=4096)
def described(config: str, layout: ParamsLayout = _ANY_LAYOUT) -> _core.Optimizer:
    return accept(_core.build_optimizer(config, layout, False), silently=True)


@functools.lru_cache(maxsize=256)
def first_rate(config: str) -> float:
    """The first `learning_rate` as the config spells it: 0.01, and not the float32 next to that."""
    return float(str(np.float32(described(config).first_rate)))


def sets_first_rate(changes: Any) -> bool:
    if isinstance(changes, list):
        return bool(changes) and sets_first_rate(changes[0])
    return "learning_rate" in changes or sets_first_rate(changes.get("nested", []))


def rate_factor(group: Mapping[str, Any]) -> float:
    """What the group's "lr" multiplies each learning rate of its config by."""
    if not isinstance(group["config"], str):
        raise TypeError("config: change a group's config with update_hyperparams()")
    rate, first = float(group["lr"]), first_rate(group["config"])
    if rate == first:
        return 1.0
    if first == 0 or not 0 <= rate < math.inf:
        raise ValueError(f"lr: cannot scale the config's learning_rate of {first} to {rate}")
    return rate / first
