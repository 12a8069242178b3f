"""JSON Schema for configs, from the factory's description of itself.

It covers what can be said of each key alone. Rules between keys are the factory's.
"""

from __future__ import annotations

import json
from typing import Any

from tinyenc import _core
from tinyenc.config import _registry
from tinyenc.config._registry import FAMILIES, SECTIONS, SECTIONS_WITH_OTYPE, registry

Schema = dict[str, Any]

NAMES = ("config", *FAMILIES, "checkpoint")
# From here on, a number rounds to infinity in float32.
_FLOAT32_LIMIT = float.fromhex("0x1.ffffffp127")
_LIMITS = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}
# Editors show this as a warning, which is also all that the factory gives.
_UNREAD = {"deprecated": True, "deprecationMessage": "tinyenc does not read this key."}


def schema_text(name: str) -> str:
    """The schema of a whole file ("config"), of one family, or of a checkpoint's header."""
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"tinyenc {name}"}
    if name == "checkpoint":
        schema = json.loads(_core.checkpoint_schema())
    else:
        families = FAMILIES if name == "config" else [name]
        definitions = {key: value for each in families for key, value in _definitions(each).items()}
        schema = (_whole_file() if name == "config" else _ref(name)) | {"$defs": definitions}
    return json.dumps(head | schema, indent=2) + "\n"


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _whole_file() -> Schema:
    sections = {section: _ref(family) for section, family in SECTIONS.items()}
    is_ours: list[Schema] = [
        {"required": [key]} for key in sections if key not in SECTIONS_WITH_OTYPE
    ]
    with_otype = {"type": "object", "required": ["otype"]}
    for key in SECTIONS_WITH_OTYPE:
        sections[key] = {"if": with_otype, "then": sections[key]}
        is_ours.append({"required": [key], "properties": {key: with_otype}})
    bare = _ref("encoding")
    for family in FAMILIES[1:]:
        unambiguous = (entry for entry in registry(family) if entry["name"] == entry["otype"])
        bare = {"if": _has_otype(*unambiguous), "then": _ref(family), "else": bare}
    shares = {"type": "array", "prefixItems": [{"required": ["n_params_to_optimize"]}]}
    has_shares = {"required": ["nested"], "properties": {"nested": shares}}
    bare = {"if": has_shares, "then": _ref("optimizer"), "else": bare}
    file = {
        "if": {"not": {"required": ["otype"]}, "anyOf": is_ours},
        "then": {"properties": sections},
        "else": bare,
    }
    parent = "A file, relative to this one, to which this one is a JSON merge patch."
    return {
        "description": "A whole config, or one section such as an encoding or an optimizer.",
        "type": "object",
        "properties": {"parent": {"description": parent}},
        # A patch is not a config until it is merged.
        "anyOf": [file, {"required": ["parent"], "properties": {"parent": {"type": "string"}}}],
    }


def _definitions(family: str) -> dict[str, Schema]:
    entries = registry(family)
    default = next(entry["otype"] for entry in entries if entry["is_default"])
    cases = [{"if": _has_otype(entry), "then": _ref(entry["name"])} for entry in entries]
    otype = {"description": f"The kind of {family}.", "default": default, **_otype_of(*entries)}
    union = {
        "type": "object",
        "properties": {"otype": otype},
        "allOf": [*cases, {"if": {"not": {"required": ["otype"]}}, "then": _ref(default)}],
    }
    return {family: union} | {entry["name"]: _object(entry, family) for entry in entries}


def _object(entry: Schema, family: str) -> Schema:
    # The otype is checked where it picks this definition, and a part's place by its Composite.
    others = [field["key"] for field in _registry.part_fields(family)]
    return {
        "title": entry["otype"],
        "description": entry["description"],
        "properties": dict.fromkeys(["$schema", "otype", *others], True)
        | _properties(entry["fields"]),
        "required": [field["key"] for field in entry["fields"] if _registry.is_required(field)],
        "additionalProperties": _UNREAD,
    }


def _properties(fields: list[Schema]) -> Schema:
    return {
        field["key"]: {"description": field["description"]}
        | ({} if field["default"] is None else {"default": field["default"]})
        | _or_null(_values(field), field)
        for field in fields
    }


def _or_null(values: Schema, field: Schema) -> Schema:
    return {"anyOf": [values, {"type": "null"}]} if field["takes_null"] else values


def _values(field: Schema) -> Schema:
    if kind := _registry.LIST_TYPES.get(field["type"]):
        item = _values(_registry.one_value_of(field))
        array = {"type": "array", **kind.rules, "items": item}
        return {"anyOf": [item, array]} if kind.takes_one else array
    match field["type"]:
        case "integer" if field["power_of_two"]:
            return {"type": "integer", "enum": _registry.integer_choices(field)}
        case "integer":
            return {"type": "integer", "minimum": field["minimum"], "maximum": field["maximum"]}
        case "real":
            return _real(field["bounds"])
        case "object":
            return _name_or_object(field)
        case "encoding" | "optimizer":
            return _ref(field["type"])
        case "boolean":
            return {"type": "boolean"}
        case "choice":
            return _any_case(_registry.spellings(field["choices"]))
        case "base":
            return _ref("encoding") | _has_otype(*(e for e in registry() if e["has_levels"]))
        case "optimizers":
            entry = _ref("optimizer") | {"properties": _properties(field["item_fields"])}
            return {"type": "array", "minItems": 1, "items": entry}
        case "parts":
            count = field["item_fields"][0]["key"]
            part = {
                "type": "object",
                "properties": _properties(field["item_fields"]),
                "if": {"required": [count], "properties": {count: {"const": 0}}},
                "else": _ref("encoding"),
            }
            return {"type": "array", "minItems": 1, "items": part}
    raise NotImplementedError(field["type"])


def _name_or_object(field: Schema) -> Schema:
    """An object may have any of the field's names as its otype, and some of them then have keys."""
    names = _registry.spellings(field["choices"])
    cases = [
        {
            "if": {"properties": {"otype": _any_case([each["otype"]])}},
            "then": {"properties": _properties(each["fields"])},
        }
        for each in field["objects"]
    ]
    otype = _any_case(names or [each["otype"] for each in field["objects"]])
    whole = {
        "type": "object",
        "required": ["otype"],
        "properties": {"otype": otype},
        "allOf": cases,
    }
    return {"anyOf": [_any_case(names), whole]} if names else whole


def _real(bounds: dict[str, int]) -> Schema:
    low = {} if bounds else {"gt": -_FLOAT32_LIMIT}
    high = {} if bounds.keys() & {"lt", "le"} else {"lt": _FLOAT32_LIMIT}
    limits = {**low, **bounds, **high}
    return {"type": "number"} | {_LIMITS[name]: limit for name, limit in limits.items()}


def _has_otype(*entries: Schema) -> Schema:
    return {"required": ["otype"], "properties": {"otype": _otype_of(*entries)}}


def _otype_of(*entries: Schema) -> Schema:
    return _any_case([name for entry in entries for name in _registry.otype_spellings(entry)])


def _any_case(names: list[str]) -> Schema:
    """The `enum` is what editors offer, and the `pattern` lets other letter cases pass."""
    words = ("".join(f"[{c.upper()}{c.lower()}]" for c in name) for name in names)
    return {"type": "string", "anyOf": [{"enum": names}, {"pattern": f"^({'|'.join(words)})$"}]}
