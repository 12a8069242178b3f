"""Frozen pydantic models of configs, one for each otype.

They take the aliases, letter cases and values that `tinyenc.create` takes, and it takes them. What
depends on the number of inputs is checked only there. A model dumps the keys that it was given.
"""

from __future__ import annotations

import functools
from typing import Any

from pydantic import TypeAdapter

from tinyenc import _core
from tinyenc.config import _factory, _registry
from tinyenc.config._plain import to_plain
from tinyenc.schemas import _models
from tinyenc.schemas._models import *  # noqa: F403

__all__ = ["parse"]
__all__ += _models.__all__


def parse(config: Any, *, strict: bool = False) -> _models.Config:
    """The model of an encoding, network, convolution, loss or optimizer, as its `otype` says.

    It raises `ConfigError` and gives `ConfigWarning`s as `tinyenc.create` does.
    """
    data = to_plain(config)
    family = _registry.family_of(data)
    _factory.accept(_core.canonicalize(family, data, strict, family))
    return _adapter().validate_python(data)


@functools.cache
def _adapter() -> TypeAdapter[_models.Config]:
    return TypeAdapter(_models.Config)
