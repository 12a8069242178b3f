"""The text of a Slang module: the package's shaders, then constants and the composition of parts.

All that varies comes from the plan that the factory made (src/core/leaf_facts.h), which holds
numbers and the core's own names, and no text of a config.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from tinyenc import _core
from tinyenc._encoding import Encoding

_SHADERS = Path(__file__).with_name("shaders")

_MODULE = """\
// Exported by tinyenc {version}. {name}.json says how to bind it.
module {name};

namespace {name}
{{

public static const int n_input_dims = {encoding.n_input_dims};
public static const int n_output_dims = {encoding.n_output_dims};
public static const uint n_params = {encoding.n_params};

{body}
}}
"""

_PART = """\
[Differentiable]
float[{width}] {name}<T : ITable>(T table, float x[n_input_dims])
{{
    float y[{width}] = {{}};
{statements}    return y;
}}
"""


def module_source(name: str, encoding: Encoding) -> str:
    composition = _Composition()
    composition.part(_core.plan(encoding._native), encoding.n_output_dims)
    blocks = [*map(_shader, composition.shaders), *composition.declarations, _shader("encode")]
    return _MODULE.format(
        version=_core.__version__, name=name, encoding=encoding, body="\n".join(blocks)
    )


class _Composition:
    """Gathers the declarations that a plan becomes, and the shaders that they use."""

    def __init__(self) -> None:
        self.shaders = ["table", "compose"]
        self.declarations: list[str] = []
        self._n_parts = 0

    def part(self, plan: dict[str, Any], width: int) -> str:
        """Declares a function of all the inputs, and returns its name."""
        name = f"part_{self._n_parts}"
        self._n_parts += 1
        outputs = [
            *((leaf["first_output"], self._table(leaf)) for leaf in plan["tables"]),
            *((leaf["first_output"], self._fixed(leaf)) for leaf in plan["fixed"]),
            *((each["first_output"], self._reduction(each)) for each in plan["reductions"]),
        ]
        statements = "".join(f"    y = placed(y, {at}, {run});\n" for at, run in sorted(outputs))
        self.declarations.append(_PART.format(name=name, width=width, statements=statements))
        return name

    def _table(self, leaf: dict[str, Any]) -> str:
        level, n_levels = self._type(leaf, "levels"), len(leaf["levels"])
        number = len(self.declarations)
        constants = "".join(f"    {_literal(each)},\n" for each in leaf["levels"])
        self.declarations.append(
            f"static const {level} levels_{number}[{n_levels}] = {{\n{constants}}};\n"
            f"static const uint offsets_{number}[{n_levels}] = {_literal(leaf['offsets'])};\n"
        )
        first, count, detail = leaf["first_input"], leaf["n_inputs"], leaf["detail"]
        ratio = "" if detail == "full" else f", x[{first + count}]"
        return (
            f"for_each_level<{n_levels}, {leaf['n_features']}, {count}, {leaf['n_corners']}>(\n"
            f"        table, levels_{number}, offsets_{number}, "
            f"no_diff {detail}_detail({n_levels}{ratio}), slice<{count}>(x, {first}))"
        )

    def _fixed(self, leaf: dict[str, Any]) -> str:
        math, number = self._type(leaf, "fixed"), len(self.declarations)
        self.declarations.append(
            f"static const {math} math_{number} = {_literal(leaf['constants'])};\n"
        )
        groups, count = leaf["n_groups"], leaf["group_inputs"]
        if count == 0:
            return f"no_diff math_{number}.values()"
        return (
            f"for_each_step<{groups}, {leaf['n_steps']}, {count}, {leaf['step_width']}>(\n"
            f"        math_{number}, slice<{groups * count}>(x, {leaf['first_input']}))"
        )

    def _reduction(self, reduction: dict[str, Any]) -> str:
        combine = "multiply" if reduction["is_product"] else "add"
        parts = [f"{self.part(part, reduction['width'])}(table, x)" for part in reduction["parts"]]
        # In pairs, so that many parts still make a shallow expression.
        while len(parts) > 1:
            parts = [*parts[2:], f"{combine}({parts[0]}, {parts[1]})"]
        return parts[0]

    def _type(self, leaf: dict[str, Any], family: str) -> str:
        """The struct of a leaf's maths, whose shader is then included."""
        math: str = leaf["math"]
        shader = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", math).lower()
        if not (_SHADERS / f"{shader}.slang").is_file():
            raise ValueError(f"cannot export {math} to Slang: it has no shader ({shader}.slang)")
        self.shaders += [name for name in (family, shader) if name not in self.shaders]
        settings = ", ".join(_literals(leaf["settings"]))
        return f"{math}<{settings}>" if settings else math


def _shader(name: str) -> str:
    return (_SHADERS / f"{name}.slang").read_text(encoding="utf-8")


def _literals(facts: dict[str, Any]) -> list[str]:
    """Text names an enumerator, of the enum that is named like the fact."""
    return [
        f"{name.capitalize()}.{value}" if isinstance(value, str) else _literal(value)
        for name, value in facts.items()
    ]


def _literal(value: object) -> str:
    if isinstance(value, dict):
        value = _literals(value)
    if isinstance(value, list | tuple):
        return f"{{ {', '.join(map(_literal, value))} }}" if value else "{}"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:#.9g}"  # Nine digits tell any two float32 apart.
    if isinstance(value, int) and value >= 2**31:
        return f"{value}u"
    return str(value)
