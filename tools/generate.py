"""Writes the files that follow from others. Run it as `python tools/generate.py`.

schemas/, the pydantic models and the docs' key tables follow from the factory's fields. A test
fails while any of them is stale.
"""

import json
import re
from pathlib import Path
from typing import Any

from tinyenc.config import _json_schema, _registry
from tinyenc.config._registry import FAMILIES, registry

ROOT = Path(__file__).resolve().parents[1]
Data = dict[str, Any]

MODELS_HEADER = '''\
"""Generated from the factory by tools/generate.py."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal, TypeAlias

from pydantic import Field, Tag

from tinyenc.schemas._base import (
    DUMPED_AS_IT_IS,
    LEFT_TO_FACTORY,
    NAMES_ITS_OTYPE,
    Boolean,
    InnerModel,
    Integer,
    Model,
    Real,
    tagged_by_otype,
)
'''

MODEL_DOCSTRING = '''\
    """{entry[description]}

    Its fields are the keys of this {family}'s config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.{entry[name]}({arguments})
    """
'''

# What an example gives for each type of field that has no default.
REQUIRED_EXAMPLES = {
    "base": "schemas.Grid()",
    "encoding": "schemas.Grid()",
    "parts": "[schemas.OneBlob(n_dims_to_encode=2), schemas.Identity()]",
    "optimizers": "[schemas.Adam(n_params_to_optimize=1000)]",
}


def generated_files() -> dict[Path, str]:
    files = {
        ROOT / "schemas" / f"{name}.schema.json": _json_schema.schema_text(name)
        for name in _json_schema.NAMES
    }
    files[ROOT / "python/tinyenc/schemas/_models.py"] = models_source()
    for name in ("encodings", "networks", "losses-and-optimizers", "point-convolution"):
        page = ROOT / f"docs/{name}.md"
        files[page] = with_key_tables(page.read_text(encoding="utf-8"))
    return files


def models_source() -> str:
    entries = {family: registry(family) for family in FAMILIES}
    everything = [entry for family in FAMILIES for entry in entries[family]]
    unions = {family.title(): entries[family] for family in FAMILIES}
    inner = [each | {"name": each["otype"], "aliases": []} for each in _registry.inner_objects()]
    names = sorted([*unions, *(entry["name"] for entry in everything + inner)])
    unions["_WithLevels"] = [entry for entry in everything if entry["has_levels"]]

    # Its own layout is the stable one: a formatter's changes from one version to the next.
    blocks = [MODELS_HEADER + "\n# fmt: off\n# ruff: noqa: E501, RUF022\n"]
    blocks[0] += "__all__ = [\n" + "".join(f'    "{name}",\n' for name in names) + "]"
    blocks += [model(entry, "object", "InnerModel") for entry in inner]
    for family in FAMILIES:
        lines = [f"class _{family.title()}(Model):", f'    _family: ClassVar[str] = "{family}"']
        for field in _registry.part_fields(family):
            hint = f"Annotated[{annotation(field)[0]} | None, LEFT_TO_FACTORY, DUMPED_AS_IT_IS]"
            lines += attribute(field, hint, [])
        if shared := shared_fields(family):
            lines += ["    otype: str", *declarations(shared)]  # A dump starts with the otype.
        blocks.append("\n".join(lines))
        blocks += [model(entry, family, f"_{family.title()}") for entry in entries[family]]
    blocks.append("\n".join(union(name, members) for name, members in unions.items()))
    blocks[-1] += f"\nConfig: TypeAlias = {' | '.join(map(str.title, FAMILIES))}"
    return "\n\n\n".join(blocks) + "\n"


def model(entry: Data, family: str, base: str) -> str:
    lines = [
        f"class {entry['name']}({base}):",
        MODEL_DOCSTRING.format(entry=entry, family=family, arguments=example_arguments(entry)),
        f'    otype: {literal(_registry.otype_spellings(entry))} = "{entry["otype"]}"',
    ]
    is_shared = entry["fields"] == shared_fields(family)
    return "\n".join(lines if is_shared else lines + declarations(entry["fields"]))


def shared_fields(family: str) -> list[Data]:
    """Where all of a family's types have the same fields, their base class declares them."""
    lists = [entry["fields"] for entry in registry(family)] if family in FAMILIES else [[]]
    return lists[0] if all(each == lists[0] for each in lists) else []


def declarations(fields: list[Data]) -> list[str]:
    lines = []
    for field in fields:
        hint, limits = annotation(field)
        is_optional = field["default"] is None and not _registry.is_required(field)
        lines += attribute(field, hint + " | None" * (is_optional or field["takes_null"]), limits)
    return lines


def example_arguments(entry: Data) -> str:
    """The fields that are required, or else the first number with its default."""
    required = [field for field in entry["fields"] if _registry.is_required(field)]
    if required:
        return ", ".join(f"{field['key']}={REQUIRED_EXAMPLES[field['type']]}" for field in required)
    numbers = (field for field in entry["fields"] if type(field["default"]) in (int, float))
    return next((f"{field['key']}={field['default']}" for field in numbers), "")


def attribute(field: Data, hint: str, limits: list[str]) -> list[str]:
    default = field["default"]
    default = tuple(default) if isinstance(default, list) else default
    source = json.dumps(default) if isinstance(default, str) else repr(default)
    arguments = [] if _registry.is_required(field) else [f"default={source}"]
    arguments += [*limits, f"description={json.dumps(field['description'])}"]
    body = " " * 8 + ", ".join(arguments)
    return [f"    {field['key']}: {hint} = Field(", body, "    )"]


def annotation(field: Data) -> tuple[str, list[str]]:
    match field["type"]:
        case "integer":
            return "Integer", [f"ge={field['minimum']}", f"le={field['maximum']}"]
        case "sizes":
            return "Integer | tuple[Integer, Integer, Integer]", []
        case "widths":
            return "Integer | tuple[Integer, ...]", []
        case "real":
            return "Real", [f"{name}={limit}" for name, limit in field["bounds"].items()]
        case "reals":
            return "tuple[Real, ...]", []
        case "real_per_output":
            return "Real | tuple[Real, ...]", []
        case "layers":
            return "tuple[Integer, ...]", []
        case "object":
            forms = [each["otype"] for each in field["objects"]]
            if not field["choices"]:
                return f"Annotated[{' | '.join(forms)}, NAMES_ITS_OTYPE]", []
            # A name that has no constant may be written as an object too.
            forms = [literal(_registry.spellings(field["choices"])), *forms, "dict[str, Any]"]
            return f"Annotated[{' | '.join(forms)}, NAMES_ITS_OTYPE]", [
                'union_mode="left_to_right"'
            ]
        case "integer_per_input" | "real_per_input":
            one, limits = annotation(_registry.one_value_of(field))
            one = f"Annotated[{one}, Field({', '.join(limits)})]" if limits else one
            return f"{one} | tuple[{one}, ...]", []
        case "indices":
            return "tuple[Integer, ...]", []
        case "range":
            return "tuple[Real, Real]", []
        case "matrix":
            return "tuple[tuple[Real, ...], ...]", []
        case "encoding":
            return "Encoding", []
        case "boolean":
            return "Boolean", []
        case "choice":
            return literal(_registry.spellings(field["choices"])), []
        case "base":
            return "_WithLevels", []
        case "optimizer":
            return "Optimizer", []
        case "optimizers":
            return "tuple[Optimizer, ...]", []
        case "parts":
            # A part with no inputs is not read, so it need not be an encoding.
            part = 'Annotated[Encoding | dict[str, Any], Field(union_mode="left_to_right")]'
            return f"tuple[{part}, ...]", []
    raise NotImplementedError(field["type"])


def literal(names: list[str]) -> str:
    return f"Literal[{', '.join(map(json.dumps, names))}]"


def union(name: str, entries: list[Data]) -> str:
    default = next((entry["otype"] for entry in entries if entry["is_default"]), "")
    members = "\n    | ".join(f'Annotated[{e["name"]}, Tag("{e["name"]}")]' for e in entries)
    family = ', "optimizer"' if name == "Optimizer" else ""
    tag = f'tagged_by_otype("{default}"{family})'
    return f"{name}: TypeAlias = Annotated[\n    {members},\n    {tag},\n]"


def with_key_tables(page: str) -> str:
    """Rewrites what stands between `<!-- keys: OTYPE -->` and `<!-- end -->`."""
    fields = {entry["name"]: entry["fields"] for f in FAMILIES for entry in registry(f)}
    fields |= {each["otype"]: each["fields"] for each in _registry.inner_objects()}
    fields["part"] = _registry.part_fields()
    return re.sub(
        r"(<!-- keys: (\w+) -->\n).*?(<!-- end -->)",
        lambda match: match[1] + key_table(fields[match[2]]) + match[3],
        page,
        flags=re.DOTALL,
    )


def key_table(fields: list[Data]) -> str:
    rows = [["key", "default", "values", "meaning"], ["---"] * 4]
    for field in fields:
        default = "" if field["default"] is None else json.dumps(field["default"]).strip('"')
        default = "required" if _registry.is_required(field) else default and f"`{default}`"
        rows.append([f"`{field['key']}`", default, values(field), field["description"]])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def values(field: Data) -> str:
    match field["type"]:
        case "integer":
            kind = "a power of two, " if field["power_of_two"] else ""
            return f"{kind}{field['minimum']} to {field['maximum']}"
        case "sizes":
            return f"{field['minimum']} to {field['maximum']}, or a list of three"
        case "widths":
            return f"{field['minimum']} to {field['maximum']}, or a list of those"
        case "real":
            words = {"gt": "above {}", "ge": "{} or more", "lt": "below {}", "le": "up to {}"}
            limits = (words[name].format(limit) for name, limit in field["bounds"].items())
            return ", ".join(limits) or "any number"
        case "object" if field["choices"]:
            return f"{values(field | {'type': 'choice'})}, or an object"
        case "integer_per_input" | "real_per_input":
            return f"{values(_registry.one_value_of(field))}, or one for each input"
        case "choice":
            return ", ".join(
                f"`{name}`" + "".join(f" (or `{alias}`)" for alias in aliases)
                for name, aliases in field["choices"].items()
            )
    return {
        "reals": "a list of numbers",
        "real_per_output": "any number, or one for each output",
        "layers": "a list of layers from 1 on, each once",
        "object": "an object",
        "indices": "a list of inputs, each once",
        "range": "a list of the lowest and the highest",
        "matrix": "a list of lists of numbers",
        "encoding": "an encoding",
        "boolean": "`true`, `false`",
        "base": " or ".join(entry["otype"] for entry in registry() if entry["has_levels"]),
        "parts": "a list of encodings",
        "optimizer": "an optimizer",
        "optimizers": "a list of optimizers",
    }[field["type"]]


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8", newline="\n")
