"""What the caller says about a file."""

from __future__ import annotations

import operator
import os
from typing import Any, NamedTuple

from tinyenc.checkpoint._errors import CheckpointError
from tinyenc.config._diagnostics import error_at
from tinyenc.config._files import read_config
from tinyenc.config._plain import to_plain


class Request(NamedTuple):
    encoding: Any
    """Like `network`, a config as it was written, or None."""
    network: Any
    n_input_dims: int | None
    n_output_dims: int | None
    key: str | None
    wants_network: bool = True
    """If not, a reader need not put a network together, nor warn of what that assumes."""
    padding: int | None = None
    """The multiple to which the file's network is padded, if a whole config says so."""

    @staticmethod
    def of(
        config: Any, n_input_dims: int | None, n_output_dims: int | None, key: str | None
    ) -> Request:
        if not isinstance(key, str | None):
            raise TypeError(f"key: expected a string, got {key!r}")
        if isinstance(config, str | os.PathLike):
            config = read_config(config)
        encoding, network = None if config is None else to_plain(config), None
        padding = None
        if isinstance(encoding, dict) and not encoding.keys().isdisjoint(("encoding", "network")):
            # A network alone reads its inputs as they are.
            network, padding = encoding.get("network"), encoding.get("padding")
            if padding not in (None, 8, 16):
                raise error_at("padding", f"expected 8 or 16, got {padding!r:.60}")
            encoding = encoding.get("encoding")
            encoding = {"otype": "Identity"} if encoding is None else encoding
        n_input_dims = _width("n_input_dims", n_input_dims)
        n_output_dims = _width("n_output_dims", n_output_dims)
        return Request(encoding, network, n_input_dims, n_output_dims, key, padding=padding)

    def check(self, name: str, found: Any) -> None:
        """Compares an argument with what the file says, if both say something."""
        if getattr(self, name) is not None and found is not None:
            require_equal(name, getattr(self, name), found)


def require_equal(path: str, given: Any, found: Any) -> None:
    """Names the first place where two values differ."""
    if isinstance(given, dict) and isinstance(found, dict):
        for key in given | found:
            require_equal(f"{path}.{key}", given.get(key), found.get(key))
    elif isinstance(given, list) and isinstance(found, list) and len(given) == len(found):
        for i, pair in enumerate(zip(given, found, strict=True)):
            require_equal(f"{path}[{i}]", *pair)
    elif given != found:
        raise CheckpointError(f"{path}: {given!r} was given, but the file has {found!r}")


def _width(name: str, value: int | None) -> int | None:
    if value is not None and not 0 < operator.index(value) < 2**31:
        raise ValueError(f"{name}: expected a positive integer, got {value}")
    return None if value is None else operator.index(value)
