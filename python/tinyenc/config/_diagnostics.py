"""What is said of a config: its errors and its warnings."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable
from types import FrameType
from typing import NamedTuple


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


def over_limit(path: str, excess: str) -> ConfigError:
    return error_at(path, f"{excess}, which is the limit")


def warn(message: str) -> None:
    """Gives a `ConfigWarning` that points at the first line outside this package."""
    level = 2
    frame: FrameType | None = sys._getframe(1)
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] == "tinyenc":
        level, frame = level + 1, frame.f_back
    warnings.warn(message, ConfigWarning, stacklevel=level)
