"""Hands configs to the C++ factory, and turns its verdicts into exceptions and warnings."""

from __future__ import annotations

import enum
import json
import math
import numbers
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tinyenc import _core

if TYPE_CHECKING:
    from types import FrameType

_Result = TypeVar("_Result")

FAMILIES = ("encoding", "network", "convolution")
# The sections of a whole config, such as tiny-cuda-nn's or instant-ngp's, that are ours.
SECTIONS = {
    "encoding": "encoding",
    "dir_encoding": "encoding",
    "network": "network",
    "rgb_network": "network",
    "convolution": "convolution",
}


class Diagnostic(NamedTuple):
    """One problem of a config."""

    severity: str
    """Either "error" or "warning"."""
    path: str
    """Such as "encoding.nested[1].n_levels"."""
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message


class ConfigError(ValueError):
    """A config is invalid. The message lists its errors, and `diagnostics` has its warnings too."""

    __module__ = "tinyenc"

    def __init__(self, message: str, diagnostics: Iterable[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.diagnostics = tuple(diagnostics) or (Diagnostic("error", "", message),)


class ConfigWarning(UserWarning):
    """A config is valid, but may not do what its author meant."""

    __module__ = "tinyenc"


def error_at(path: str, message: str) -> ConfigError:
    diagnostic = Diagnostic("error", path, message)
    return ConfigError(str(diagnostic), [diagnostic])


def path_to(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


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
            raise over_limit(path, f"more than {_core.MAX_CONFIG_VALUES} values")
        value = _unwrap(value)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            return text(value)
        if isinstance(value, (int, float, numbers.Real)):
            return _plain_number(value)
        if not isinstance(value, (Mapping, Sequence)) or isinstance(value, (bytes, bytearray)):
            raise error_at(where, f"expected JSON data, got a {type(value).__name__}")
        if depth == _core.MAX_CONFIG_DEPTH:
            raise over_limit(where, f"nested more than {depth} deep")
        if isinstance(value, Sequence):
            return [convert(item, f"{where}[{i}]", depth + 1) for i, item in enumerate(value)]
        names = {key: text(key if isinstance(key, str) else str(key)) for key in value}
        return {
            name: convert(value[key], path_to(where, name[:60]), depth + 1)
            for key, name in names.items()
        }

    return convert(config, path, 0)


def over_limit(path: str, excess: str) -> ConfigError:
    return error_at(path, f"{excess}, which is the limit")


def _unwrap(value: Any) -> Any:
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
        # An array goes item by item, so that a huge one meets the limit before it is copied.
        return value.tolist() if getattr(value, "ndim", 0) == 0 else _Items(value)
    return value


class _Items(Sequence[Any]):
    def __init__(self, array: Any) -> None:
        self._array = array

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, index: Any) -> Any:
        return self._array[index]


def _plain_number(value: Any) -> int | float:
    try:
        real = float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf
    return int(value) if isinstance(value, numbers.Integral) else real


def accept(
    verdict: tuple[_Result | None, list[tuple[str, str, str]]], *, silently: bool = False
) -> _Result:
    """The factory's result, after its warnings; or its errors as a `ConfigError`."""
    result, rows = verdict
    diagnostics = [Diagnostic(*row) for row in rows]
    if result is None:
        errors = (str(found) for found in diagnostics if found.severity == "error")
        raise ConfigError("\n".join(errors), diagnostics)
    for diagnostic in () if silently else diagnostics:
        warn(str(diagnostic))
    return result


def warn(message: str) -> None:
    """Gives a `ConfigWarning` that points at the first line outside this package."""
    level = 2
    frame: FrameType | None = sys._getframe(1)
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] == "tinyenc":
        level, frame = level + 1, frame.f_back
    warnings.warn(message, ConfigWarning, stacklevel=level)


def build(
    n_input_dims: int,
    config: Any,
    *,
    strict: bool = False,
    alignment: int = 1,
    path: str = "encoding",
) -> _core.Encoding:
    count, multiple = to_plain(n_input_dims, "n_input_dims"), to_plain(alignment, "alignment")
    return accept(_core.build_encoding(count, to_plain(config, path), multiple, strict, path))


def build_silently(n_input_dims: int, config: Any, *, alignment: int = 1) -> _core.Encoding:
    """Builds from a config or from its JSON text, with no warnings."""
    if isinstance(config, str):
        verdict = _core.parse_encoding(n_input_dims, config, alignment)
    else:
        count, multiple = to_plain(n_input_dims, "n_input_dims"), to_plain(alignment, "alignment")
        verdict = _core.build_encoding(count, to_plain(config), multiple, False, "encoding")
    return accept(verdict, silently=True)


def canonicalize_network(
    config: Any, *, strict: bool = False, path: str = "network"
) -> dict[str, Any]:
    verdict = _core.canonicalize("network", to_plain(config, path), strict, path)
    canonical: dict[str, Any] = json.loads(accept(verdict))
    return canonical


def registry(family: str = "encoding") -> list[dict[str, Any]]:
    """Each otype of a family, with its "aliases", "description", "has_levels" and "fields"."""
    otypes: list[dict[str, Any]] = json.loads(_core.describe_family(family))
    return otypes
