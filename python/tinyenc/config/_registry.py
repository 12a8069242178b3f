"""Reads the factory's description of itself, for whatever is derived from it."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tinyenc import _core

FAMILIES = ("encoding", "network", "convolution", "loss", "optimizer")
# The sections of a whole config, such as tiny-cuda-nn's or instant-ngp's, that are ours.
SECTIONS = {
    "encoding": "encoding",
    "dir_encoding": "encoding",
    "network": "network",
    "rgb_network": "network",
    "convolution": "convolution",
    "loss": "loss",
    "optimizer": "optimizer",
}
# Other programs have sections of these names too. Ours have an otype.
SECTIONS_WITH_OTYPE = ("loss", "optimizer")


class ListType(NamedTuple):
    """A type of field that takes a list."""

    item: str
    takes_one: bool
    """Whether a single item may stand in place of the list."""
    rules: dict[str, Any]
    """In the words of JSON Schema."""


LIST_TYPES = {
    "sizes": ListType("integer", True, {"minItems": 3, "maxItems": 3}),
    "widths": ListType("integer", True, {"minItems": 1}),
    "integer_per_input": ListType("integer", True, {"minItems": 1}),
    "real_per_input": ListType("real", True, {"minItems": 1}),
    "real_per_output": ListType("real", True, {"minItems": 1}),
    "layers": ListType("integer", False, {"uniqueItems": True}),
    "indices": ListType("integer", False, {"minItems": 1, "uniqueItems": True}),
    "reals": ListType("real", False, {"minItems": 1}),
    "range": ListType("real", False, {"minItems": 2, "maxItems": 2}),
    "matrix": ListType("reals", False, {"minItems": 1}),
}


def registry(family: str = "encoding") -> list[dict[str, Any]]:
    """Each otype of a family, with its "aliases", "description", "has_levels" and "fields".

    Its "name" is the otype too, but tells the Composite of optimizers from that of encodings.
    """
    otypes: list[dict[str, Any]] = json.loads(_core.describe_family(family))
    for entry in otypes:
        is_ambiguous = (family, entry["otype"]) == ("optimizer", "Composite")
        entry["name"] = "CompositeOptimizer" if is_ambiguous else entry["otype"]
    return otypes


@functools.cache
def names_by_spelling(family: str) -> dict[str, str]:
    """The name for each otype and alias of a family, in lower case."""
    return {
        spelling.lower(): entry["name"]
        for entry in registry(family)
        for spelling in otype_spellings(entry)
    }


def family_of(config: Any, default: str = "encoding") -> str:
    """The family that has a config's otype. A Composite's first entry tells which it is."""
    otype = str(config.get("otype") if isinstance(config, Mapping) else None).lower()
    entries = config.get("nested") if otype == "composite" else None
    if isinstance(entries, list | tuple) and entries and isinstance(entries[0], Mapping):
        is_share = "n_params_to_optimize" in entries[0]
        default = "optimizer" if is_share else default
    return next(
        (each for each in (default, *FAMILIES) if otype in names_by_spelling(each)), default
    )


def sections_of(config: Mapping[str, Any]) -> dict[str, str]:
    """The family of each section of a whole config that is ours."""
    return {
        section: family
        for section, family in SECTIONS.items()
        if section in config
        and (
            section not in SECTIONS_WITH_OTYPE
            or (isinstance(config[section], Mapping) and "otype" in config[section])
        )
    }


def is_recognisable(config: Any, family: str) -> bool:
    """False for an object that has no otype and is plainly about something else.

    Without an otype, it needs a key that the default otype reads, one as telling as `n_levels`, or
    only keys of this family. A single word such as `scale` is found in all kinds of files.
    """
    if not isinstance(config, Mapping) or "otype" in config:
        return True  # The factory will judge it.
    known = {"$schema", *(field["key"] for field in part_fields(family))}
    for entry in registry(family):
        keys = {field["key"] for field in entry["fields"]}
        if entry["is_default"] and not keys.isdisjoint(config):
            return True
        known |= keys
    return known.issuperset(config) or any("_" in key for key in known.intersection(config))


def otype_spellings(entry: dict[str, Any]) -> list[str]:
    return [entry["otype"], *entry["aliases"]]


def is_required(field: dict[str, Any]) -> bool:
    return field["type"] in ("base", "encoding", "parts", "optimizers")


def one_value_of(field: dict[str, Any]) -> dict[str, Any]:
    """For a field that takes a list, the field that one item fits."""
    return field | {"type": LIST_TYPES[field["type"]].item}


def part_fields(family: str = "encoding") -> list[dict[str, Any]]:
    """The fields that place a part of a Composite among its inputs or its parameters."""
    fields = (field for entry in registry(family) for field in entry["fields"])
    return [item_field for field in fields for item_field in field["item_fields"]]


def inner_objects() -> list[dict[str, Any]]:
    """The objects that are the value of a key and have no family, each with its "fields"."""
    fields = (
        field for family in FAMILIES for entry in registry(family) for field in entry["fields"]
    )
    objects = {each["otype"]: each for field in fields for each in field["objects"]}
    return [each | {"name": name, "aliases": []} for name, each in objects.items()]


def integer_choices(field: dict[str, Any]) -> list[int]:
    """The values of a field that takes powers of two."""
    powers = (2**exponent for exponent in range(field["maximum"].bit_length()))
    return [power for power in powers if power >= field["minimum"]]


def spellings(choices: Mapping[str, Sequence[str]]) -> list[str]:
    """Each name of an enum, followed by its aliases."""
    return [spelling for name, aliases in choices.items() for spelling in (name, *aliases)]
