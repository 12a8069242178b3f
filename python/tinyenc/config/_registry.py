"""Reads the factory's description of itself, for whatever is derived from it."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from tinyenc import _core

FAMILIES = ("encoding", "network", "convolution")
# The sections of a whole config, such as tiny-cuda-nn's or instant-ngp's, that are ours.
SECTIONS = {
    "encoding": "encoding",
    "dir_encoding": "encoding",
    "network": "network",
    "rgb_network": "network",
    "convolution": "convolution",
}


def registry(family: str = "encoding") -> list[dict[str, Any]]:
    """Each otype of a family, with its "aliases", "description", "has_levels" and "fields"."""
    otypes: list[dict[str, Any]] = json.loads(_core.describe_family(family))
    return otypes


@functools.cache
def otypes_by_spelling() -> dict[str, tuple[str, str]]:
    """The family and the otype for each name and alias, in lower case."""
    return {
        spelling.lower(): (family, entry["otype"])
        for family in FAMILIES
        for entry in registry(family)
        for spelling in otype_spellings(entry)
    }


def family_of(config: Any, default: str = "encoding") -> str:
    otype = config.get("otype") if isinstance(config, dict) else None
    return otypes_by_spelling().get(str(otype).lower(), (default,))[0]


def otype_spellings(entry: dict[str, Any]) -> list[str]:
    return [entry["otype"], *entry["aliases"]]


def is_required(field: dict[str, Any]) -> bool:
    return field["type"] in ("base", "parts")


def part_fields() -> list[dict[str, Any]]:
    """The fields that place a part of a Composite among its inputs."""
    fields = (field for entry in registry() for field in entry["fields"])
    return [item_field for field in fields for item_field in field.get("item_fields", ())]


def integer_choices(field: dict[str, Any]) -> list[int]:
    """The values of a field that takes powers of two."""
    powers = (2**exponent for exponent in range(field["maximum"].bit_length()))
    return [power for power in powers if power >= field["minimum"]]


def spellings(choices: Mapping[str, Sequence[str]]) -> list[str]:
    """Each name of an enum, followed by its aliases."""
    return [spelling for name, aliases in choices.items() for spelling in (name, *aliases)]
