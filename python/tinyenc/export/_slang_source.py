"""The text of a Slang module: the package's shaders, then constants and the composition of parts.

All that varies comes from the plan that the factory made (src/core/leaf_facts.h), which holds
numbers and the core's own names, and no text of a config.
"""

from __future__ import annotations

import re
from ctypes import c_float
from pathlib import Path
from typing import Any

from tinyenc import _core
from tinyenc._model import AnyModel

_SHADERS = Path(__file__).with_name("shaders")
# The shader that another one calls, besides that of its family.
_CALLED_BY = {"frequency": "sincos", "fourier_features": "sincos", "activation": "sincos"}

_MODULE = """\
// Exported by tinyenc {version}. {name}.json says how to bind it.
module {name};

namespace {name}
{{

public static const int n_input_dims = {model.n_input_dims};
public static const int n_output_dims = {model.n_output_dims};
public static const uint n_params = {model.n_params};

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

_COEFFICIENTS = """\
struct {name} : ICoefficients
{{
    static float at(int index) {{ return {array}[index]; }}
}}
"""

_NETWORK = """\
[Differentiable]
float[n_output_dims] network<T : ITable>(T table, float x[n_input_dims])
{{
    let features = part_0(table, x);
{statements}    return {output};
}}
"""


def module_source(name: str, model: AnyModel) -> str:
    encoding = model._native.encoding
    composition = _Composition(first_param=model.n_params - encoding.n_params)
    composition.part(_core.plan(encoding), encoding.n_output_dims)
    if model._native.layers:
        composition.include("activation", "layer")
        ending = [_network(model), _shader("evaluate")]
    else:
        ending = [_shader("encode")]
    blocks = [*map(_shader, composition.shaders), *composition.declarations, *ending]
    return _MODULE.format(version=_core.__version__, name=name, model=model, body="\n".join(blocks))


def _network(model: AnyModel) -> str:
    statements = []
    for number, layer in enumerate(model._native.layers):
        inputs = [f"output_{number - 1}"] * (layer.n_from_previous > 0)
        inputs += ["features"] * (layer.n_from_encoding > 0)
        read = inputs[0] if len(inputs) == 1 else f"joined<{layer.n_inputs}>({', '.join(inputs)})"
        bias = "no_bias" if layer.bias_offset is None else layer.bias_offset
        known = (
            layer.matrix_offset,
            bias,
            f"Activation.{layer.activation}",
            layer.activation_constant,
        )
        statements.append(
            f"    let output_{number} = apply_layer<{layer.width}>(\n"
            f"        table, {_literal(known)}, {read});\n"
        )
    output = f"output_{len(statements) - 1}"
    if units := model._native.output_units:
        units *= model.n_output_dims // len(units)
        statements += [
            f"    float scales[n_output_dims] = {_literal([each.scale for each in units])};\n",
            f"    float offsets[n_output_dims] = {_literal([each.offset for each in units])};\n",
        ]
        output = f"add(multiply({output}, scales), offsets)"
    return _NETWORK.format(statements="".join(statements), output=output)


class _Composition:
    """Gathers the declarations that a plan becomes, and the shaders that they use."""

    def __init__(self, first_param: int) -> None:
        self.shaders = ["table", "compose"]
        self.declarations: list[str] = []
        self._n_parts = 0
        self._first_param = first_param

    def include(self, *shaders: str) -> None:
        called = [_CALLED_BY[name] for name in shaders if name in _CALLED_BY]
        self.shaders = list(dict.fromkeys([*self.shaders, *shaders, *called]))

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
        offsets = [self._first_param + offset for offset in leaf["offsets"]]
        self.declarations.append(
            f"static const {level} levels_{number}[{n_levels}] = {{\n{constants}}};\n"
            f"static const uint offsets_{number}[{n_levels}] = {_literal(offsets)};\n"
        )
        inputs, first = self._inputs(leaf), leaf["first_input"]
        count, detail = leaf["n_inputs"], leaf["detail"]
        ratio = "" if detail == "full" else f", {inputs}[{first + count}]"
        levels_on = f"at_most({detail}_detail({n_levels}{ratio}), {leaf['n_active_levels']})"
        return (
            f"for_each_level<{n_levels}, {leaf['n_features']}, {count}, {leaf['n_corners']}>(\n"
            f"        table, levels_{number}, offsets_{number}, "
            f"no_diff {levels_on}, slice<{count}>({inputs}, {first}))"
        )

    def _fixed(self, leaf: dict[str, Any]) -> str:
        math, number = self._type(leaf, "fixed"), len(self.declarations)
        self.declarations.append(
            f"static const {math} math_{number} = {_literal(leaf['constants'])};\n"
        )
        groups, count = leaf["n_groups"], leaf["group_inputs"]
        if count == 0:
            return f"no_diff math_{number}.values()"
        inputs = self._inputs(leaf)
        return (
            f"for_each_step<{groups}, {leaf['n_steps']}, {count}, {leaf['step_width']}>(\n"
            f"        math_{number}, slice<{groups * count}>({inputs}, {leaf['first_input']}))"
        )

    def _inputs(self, leaf: dict[str, Any]) -> str:
        """The array in which a leaf finds its inputs: the point, or what its map makes of that."""
        if leaf["input_map"] is None:
            return "x"
        self.include("domain")
        columns = leaf["input_map"]["columns"]
        name = self._constant("int", columns, f"[{len(columns)}]")
        inputs = f"picked<{len(columns)}>(x, {name})"
        for box in leaf["input_map"]["boxes"]:
            kind = f"Box<{len(columns)}, Outside.{box['outside']}>"
            inputs = f"{self._constant(kind, _box_members(box, len(columns)))}.map({inputs})"
        return inputs

    def _constant(self, kind: str, value: object, size: str = "") -> str:
        name = f"constant_{len(self.declarations)}"
        self.declarations.append(f"static const {kind} {name}{size} = {_literal(value)};\n")
        return name

    def _coefficients(self, values: list[float]) -> str:
        """Declares an `ICoefficients`, and returns its name."""
        array = self._constant("float", values, f"[{len(values)}]")
        name = f"Coefficients_{len(self.declarations)}"
        self.declarations.append(_COEFFICIENTS.format(name=name, array=array))
        return name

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
        self.include(family, shader)
        settings = _literals(leaf["settings"])
        if leaf.get("coefficients"):
            settings.append(self._coefficients(leaf["coefficients"]))
        return f"{math}<{', '.join(settings)}>" if settings else math


def _box_members(box: dict[str, Any], n_inputs: int) -> list[Any]:
    start, rest, extent = [0.0] * n_inputs, [0.0] * n_inputs, [1.0] * n_inputs
    for k, corner, size in zip(box["inputs"], box["min"], box["extent"], strict=True):
        start[k], extent[k] = c_float(corner).value, size
        rest[k] = (corner - start[k]) / size
    return [sum(1 << k for k in box["inputs"]), start, rest, extent]


def _shader(name: str) -> str:
    return (_SHADERS / f"{name}.slang").read_text(encoding="utf-8")


def _literals(facts: dict[str, Any]) -> list[str]:
    """The facts as Slang literals. A string is a member of the enum that is named like its key."""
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
