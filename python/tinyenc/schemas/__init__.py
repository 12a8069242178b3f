"""Configs as frozen pydantic models, with one class for each otype.

A model takes the same keys, aliases, letter cases and values as a config in JSON, and raises
pydantic's `ValidationError` for others. Whatever takes a config takes a model too. Limits that
depend on the number of inputs are checked only then. A model dumps just the keys that it was given.

`schemas.Encoding`, `schemas.Network`, `schemas.Convolution`, `schemas.Loss` and `schemas.Optimizer`
are the unions of each kind's models. Use one to annotate a field of a pydantic model of your own.

Examples:
    >>> grid = schemas.Grid(n_levels=4)
    >>> grid.model_dump(), grid.base_resolution
    ({'otype': 'Grid', 'n_levels': 4}, 16)
    >>> tinyenc.create(3, grid).n_output_dims
    8
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from tinyenc.config import _factory, _registry
from tinyenc.config._plain import to_plain
from tinyenc.schemas import _models

if TYPE_CHECKING:
    from tinyenc.schemas._types import *  # noqa: F403
    from tinyenc.schemas._types import _Config
else:
    from tinyenc.schemas._models import *  # noqa: F403

    __all__ = ["parse", *_models.__all__]


def parse(config: Any, *, strict: bool = False) -> _Config:
    """Turns a config into the model that its `otype` names.

    Args:
        config: The config of an encoding, a network, a convolution, a loss or an optimizer.
        strict: Whether a warning about the config counts as an error.

    Returns:
        One of the models of this package.

    Raises:
        ConfigError: The config is not valid. A doubtful one gives a `ConfigWarning`.

    Examples:
        >>> adam = schemas.parse({"otype": "Adam", "learning_rate": 0.01})
        >>> type(adam).__name__, adam.beta1
        ('Adam', 0.9)
    """
    data = to_plain(config)
    family = _registry.family_of(data)
    _factory.canonical_form(family, data, strict=strict)
    return _adapter(family).validate_python(data)


@functools.cache
def _adapter(family: str) -> TypeAdapter[_Config]:
    return TypeAdapter(getattr(_models, family.title()))
