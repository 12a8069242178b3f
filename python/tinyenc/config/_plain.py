"""Configs as people build them, copied into the plain data that the factory reads."""

from __future__ import annotations

import enum
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from tinyenc import _core
from tinyenc.config._diagnostics import ConfigError, error_at, over_limit, path_to


def too_deep(path: str = "") -> ConfigError:
    return over_limit(path, f"nested more than {_core.MAX_CONFIG_DEPTH} deep")


def too_many_values(path: str = "") -> ConfigError:
    return over_limit(path, f"more than {_core.MAX_CONFIG_VALUES} values")


def to_plain(config: Any, path: str = "encoding") -> Any:
    """A copy of a config in dicts, lists and Python's own scalars, or a `ConfigError`."""
    n_values = n_characters = 0

    def text(value: str) -> str:
        nonlocal n_characters
        n_characters += len(value)
        if n_characters > _core.MAX_CONFIG_BYTES:
            raise over_limit(path, f"more than {_core.MAX_CONFIG_BYTES} bytes")
        return value.encode(errors="backslashreplace").decode()  # A lone surrogate is not text.

    def convert(value: Any, where: str, depth: int) -> Any:
        nonlocal n_values
        n_values += 1
        if n_values > _core.MAX_CONFIG_VALUES:
            raise too_many_values(path)
        value = _unwrap(value, path)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            return text(value)
        if isinstance(value, (int, float, numbers.Real)):
            return _plain_number(value)
        if not isinstance(value, (Mapping, Sequence)) or isinstance(value, (bytes, bytearray)):
            raise error_at(where, f"expected JSON data, got a {type(value).__name__}")
        if depth == _core.MAX_CONFIG_DEPTH:
            raise too_deep(where)
        if isinstance(value, Sequence):
            return [convert(item, f"{where}[{i}]", depth + 1) for i, item in enumerate(value)]
        names = {key: text(key if isinstance(key, str) else str(key)) for key in value}
        return {
            name: convert(value[key], path_to(where, name[:60]), depth + 1)
            for key, name in names.items()
        }

    return convert(config, path, 0)


def _unwrap(value: Any, path: str) -> Any:
    """Opens enums, dates, pydantic models, and NumPy's and PyTorch's scalars and arrays."""
    kind = type(value)
    if kind in (int, float, str, dict, list):
        return value
    if isinstance(value, enum.Enum):
        return value.value
    # Asking the type, because attribute dicts raise or invent a value for any name.
    if hasattr(kind, "model_dump"):
        return value.model_dump(by_alias=True, exclude_none=True)
    if hasattr(kind, "isoformat"):
        return value.isoformat()
    if hasattr(kind, "tolist"):
        # A huge array must meet the limit before it is copied. Even an empty row is a value.
        if (
            math.prod(max(size, 1) for size in getattr(value, "shape", ()))
            > _core.MAX_CONFIG_VALUES
        ):
            raise too_many_values(path)
        return value.tolist()
    return value


def _plain_number(value: Any) -> int | float:
    try:
        real = float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf
    return int(value) if isinstance(value, numbers.Integral) else real
