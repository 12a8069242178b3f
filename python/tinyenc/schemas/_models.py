"""A model for each otype, made from the factory's description of itself.

Type checkers cannot follow this, and read `_types.pyi`, which tools/generate.py writes from it.
"""

from collections.abc import Iterator
from types import GenericAlias
from typing import Annotated, Any, ForwardRef, Literal, Union

from pydantic import Field, Tag, create_model

from tinyenc.config import _registry
from tinyenc.schemas import _base

_DOCSTRING = """{description}

Its fields are the keys of its config, and each has a description of its own. A value that is not
valid raises pydantic's `ValidationError`.

Examples:
    >>> config = schemas.{name}({arguments})
"""
# What an example gives for each type of field that has no default.
_EXAMPLES = {
    "base": "schemas.Grid()",
    "encoding": "schemas.Grid()",
    "parts": "[schemas.OneBlob(n_dims_to_encode=2), schemas.Identity()]",
    "optimizers": "[schemas.Adam(n_params_to_optimize=1000)]",
}
_IN_ORDER = Field(union_mode="left_to_right")
# Pydantic looks for a name among those of the calling program first, where `Encoding` is common.
NAME_PREFIX = "_tinyenc_"


def declared(field: dict[str, Any]) -> tuple[Any, Any]:
    """The annotation and the default of a key. Other models go by name, since they nest."""
    values, default = _values(field), field["default"]
    if _registry.is_required(field):
        return values, ...
    if default is None or field["takes_null"]:
        values = _either(values, None)
    return values, tuple(default) if isinstance(default, list) else default


def _values(field: dict[str, Any]) -> Any:
    if kind := _registry.LIST_TYPES.get(field["type"]):
        item = _values(_registry.one_value_of(field))
        items = _tuple_of(item, kind.rules.get("maxItems"))
        return _either(item, items) if kind.takes_one else items
    match field["type"]:
        case "integer":
            return Annotated[
                int,
                Field(strict=True, ge=field["minimum"], le=field["maximum"]),
                _base.MAY_BE_A_WHOLE_FLOAT,
            ]
        case "real":
            return Annotated[float, Field(strict=True, allow_inf_nan=False, **field["bounds"])]
        case "boolean":
            return Annotated[bool, Field(strict=True)]
        case "choice":
            return Literal[tuple(_registry.spellings(field["choices"]))]
        case "object":
            forms = _either(*(_named(each["otype"]) for each in field["objects"]))
            if field["choices"]:  # A name that has no constant may be written as an object too.
                names = _values(field | {"type": "choice"})
                forms = Annotated[_either(names, forms, dict[str, Any]), _IN_ORDER]
            return Annotated[forms, _base.NAMES_ITS_OTYPE]
        case "encoding" | "optimizer":
            return _named(field["type"].title())
        case "base":
            return _named("_WithLevels")
        case "optimizers":
            return _tuple_of(_named("Optimizer"))
        case "parts":  # A part with no inputs is not read, so it need not be an encoding.
            return _tuple_of(Annotated[_either(_named("Encoding"), dict[str, Any]), _IN_ORDER])
    raise NotImplementedError(field["type"])


def _named(name: str) -> Any:
    return ForwardRef(NAME_PREFIX + name, module=__name__)


def _either(*options: Any) -> Any:
    return Union[options]  # noqa: UP007 (Python 3.10 has no | for a name.)


def _tuple_of(item: Any, length: int | None = None) -> Any:
    return GenericAlias(tuple, (item,) * length if length else (item, ...))


def _model(entry: dict[str, Any], family: str | None) -> type[_base.Model]:
    keys: dict[str, Any] = {}
    for field in _registry.part_fields(family) if family else ():
        annotation, default = declared(field | {"takes_null": True})
        place: Any = Annotated[annotation, _base.LEFT_TO_FACTORY, _base.DUMPED_AS_IT_IS]
        keys[field["key"]] = place, Field(default, description=field["description"])
    keys["otype"] = Literal[tuple(_registry.otype_spellings(entry))], entry["otype"]
    for field in entry["fields"]:
        annotation, default = declared(field)
        keys[field["key"]] = annotation, Field(default, description=field["description"])
    about = _DOCSTRING.format(**entry, arguments=_example_arguments(entry["fields"]))
    base = _base.Model if family else _base.InnerModel
    model = create_model(entry["name"], __base__=base, __module__=__name__, __doc__=about, **keys)
    model._family = family or base._family
    model._usual_defaults = {key: field.default for key, field in model.model_fields.items()}
    return model


def _example_arguments(fields: list[dict[str, Any]]) -> str:
    """The fields that are required, or else the first number with its default."""
    if required := list(filter(_registry.is_required, fields)):
        return ", ".join(f"{field['key']}={_EXAMPLES[field['type']]}" for field in required)
    numbers = (field for field in fields if type(field["default"]) in (int, float))
    return next((f"{field['key']}={field['default']}" for field in numbers), "")


def _union(entries: list[dict[str, Any]], family: str) -> Any:
    default = next((entry["otype"] for entry in entries if entry["is_default"]), "")
    names = [entry["name"] for entry in entries]
    members = (Annotated[globals()[name], Tag(name)] for name in names)
    return Annotated[_either(*members), _base.tagged_by_otype(default, family)]


def _definitions() -> Iterator[tuple[str, Any]]:
    for entry in _registry.inner_objects():
        yield entry["name"], _model(entry, None)
    for family in _registry.FAMILIES:
        entries = _registry.registry(family)
        yield from ((entry["name"], _model(entry, family)) for entry in entries)
        yield family.title(), _union(entries, family)


__all__ = []
for _name, _definition in _definitions():
    globals()[_name] = globals()[NAME_PREFIX + _name] = _definition
    __all__.append(_name)
_with_levels = [entry for entry in _registry.registry() if entry["has_levels"]]
globals()[NAME_PREFIX + "_WithLevels"] = _union(_with_levels, "encoding")
