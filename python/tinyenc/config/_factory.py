"""Hands configs to the C++ factory, and gives the warnings that it returns."""

from __future__ import annotations

import json
from typing import Any, TypeVar

from tinyenc import _core
from tinyenc.config._diagnostics import Diagnostic
from tinyenc.config._plain import to_plain
from tinyenc.config._unread_keys import warn_of

_Result = TypeVar("_Result")


def accept(verdict: tuple[_Result, list[Diagnostic]], *, silently: bool = False) -> _Result:
    """The factory's result, after its warnings."""
    result, diagnostics = verdict
    for diagnostic in () if silently else diagnostics:
        warn_of(diagnostic)
    return result


def build(
    n_input_dims: int,
    config: Any,
    *,
    strict: bool = False,
    alignment: int = 1,
    silently: bool = False,
) -> _core.Model:
    count, multiple = to_plain(n_input_dims, "n_input_dims"), to_plain(alignment, "alignment")
    verdict = _core.build_encoding(count, to_plain(config), multiple, strict, "encoding")
    return accept(verdict, silently=silently)


def build_model(n_input_dims: int, n_output_dims: int, config: Any, *, strict: bool) -> _core.Model:
    sizes = to_plain(n_input_dims, "n_input_dims"), to_plain(n_output_dims, "n_output_dims")
    return accept(_core.build_model(*sizes, to_plain(config, ""), strict))


def canonical_form(
    family: str, config: Any, *, strict: bool = False, path: str = "", silently: bool = False
) -> dict[str, Any]:
    """Judges a config that has no sizes to go with it. Messages start with `path`, or `family`."""
    path = path or family
    verdict = _core.canonicalize(family, to_plain(config, path), strict, path)
    canonical: dict[str, Any] = json.loads(accept(verdict, silently=silently))
    return canonical


def survey(n_input_dims: int, encoding: Any, network: Any = None) -> _core.Survey:
    """What the parts of a model say of themselves. Its configs have had their warnings."""
    return _core.survey(n_input_dims, to_plain(encoding), to_plain(network, "network"))
