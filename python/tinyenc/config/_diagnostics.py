"""What is said of a config: its errors and its warnings."""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Iterable
from types import FrameType
from typing import NamedTuple

# Control codes, line separators, and the marks that reverse the order of text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# A setting of a PyTorch module reaches us by way of PyTorch's `__setattr__`, and a config may come
# by way of the shim.
_INNER_MODULES = re.compile(r"(tinyenc|tinycudann)(\.|$)|torch\.nn\.modules\.module$")


def printable(name: str) -> str:
    """With JSON's escape for each character that a terminal would obey and not show."""
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", name)


def printable_lines(message: str) -> str:
    return "\n".join(map(printable, message.split("\n")))


class Diagnostic(NamedTuple):
    """One problem of a config, as `ConfigError.diagnostics` lists it.

    Attributes:
        severity: Either "error" or "warning".
        path: The key that it concerns, such as "encoding.nested[1].n_levels".
        message: What is wrong, and the remedy if there is one.
    """

    severity: str
    path: str
    message: str

    def __str__(self) -> str:
        return printable_lines(f"{self.path}: {self.message}" if self.path else self.message)


class ConfigError(ValueError):
    """Raised for a config that is not valid. It is a `ValueError`.

    Its message lists every error of the config, one on each line.

    Attributes:
        diagnostics: A tuple with a `Diagnostic` for each error and each warning.

    Examples:
        >>> try:
        ...     tinyenc.create(3, {"otype": "HashGrid", "n_levels": 0})
        ... except tinyenc.ConfigError as error:
        ...     print(error)
        encoding.n_levels: expected an integer from 1 to 128, got 0
    """

    __module__ = "tinyenc"

    def __init__(self, message: str, diagnostics: Iterable[Diagnostic] = ()) -> None:
        super().__init__(printable_lines(message))
        self.diagnostics = tuple(diagnostics) or (Diagnostic("error", "", message),)


class ConfigWarning(UserWarning):
    """Given for a config that is valid, but may not do what its author meant.

    It is a `UserWarning`. A misspelt key gives one, and so does anything that was inferred
    from the size of another program's file. With `strict=True`, a config's warnings become a
    `ConfigError`.

    Examples:
        >>> import warnings
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("ignore", tinyenc.ConfigWarning)
        ...     encoding = tinyenc.create(3, {"otype": "OneBlob", "n_bin": 4})
    """

    __module__ = "tinyenc"


def error_at(path: str, message: str) -> ConfigError:
    diagnostic = Diagnostic("error", path, message)
    return ConfigError(str(diagnostic), [diagnostic])


def path_to(path: str, key: str) -> str:
    return f"{path}.{printable(key)}" if path else printable(key)


def list_keys(keys: Iterable[str]) -> str:
    return printable(", ".join(keys)[:300])


def over_limit(path: str, excess: str) -> ConfigError:
    return error_at(path, f"{excess}, which is the limit")


def warn(message: str) -> None:
    """Gives a `ConfigWarning` that points at the first line outside this package."""
    level = 2
    frame: FrameType | None = sys._getframe(1)
    while frame and _INNER_MODULES.match(str(frame.f_globals.get("__name__"))):
        level, frame = level + 1, frame.f_back
    warnings.warn(printable_lines(message), ConfigWarning, stacklevel=level)
