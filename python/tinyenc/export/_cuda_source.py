"""The text of a CUDA header: the library's maths, the package's device code, then one model.

All that varies comes from the plan that the factory made. It holds numbers and the core's own
names, and no text of a config. The header has each leaf's constants as the 32-bit words of the
struct that the core holds, so this file needs to know no encoding by name.
"""

from __future__ import annotations

import math
import struct
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tinyenc import _core
from tinyenc._model import AnyModel

_DEVICE = Path(__file__).with_name("device")
_ROOTS = ("encoding.cuh", "thread_network.cuh", "warp_network.cuh")

_HEADER = """\
// Exported by tinyenc {version}, for nvcc and NVRTC with C++17 or later. It includes nothing.
// The functions to call, {name}::forward and the others, are at the end of this file.
#pragma once

struct __half;

namespace tinyenc_{name} {{

inline constexpr int n_input_dims = {model.n_input_dims};
inline constexpr int n_output_dims = {model.n_output_dims};
inline constexpr unsigned long long n_params = {model.n_params};

// The library's names are in here, so they clash with no other export and not with its C++ API.
namespace detail {{

{library}

using namespace tinyenc::exported;
using tinyenc::Activation;
namespace math = tinyenc::math;

{leaves}
using Encoding = {encoding};

using PerThread = Model<n_input_dims, {n_features}, n_output_dims, Encoding, {thread_network}>;

template <class Warp>
using WarpWideOn = Model<n_input_dims, {n_features}, n_output_dims, Encoding, {warp_network}>;

}}  // namespace detail

{functions}
}}  // namespace tinyenc_{name}

{undefinitions}
// The short name. Declared in the global namespace itself, it would clash with a function of that
// name, such as CUDA's `norm`. The long name serves where a program has another use for this one.
#ifndef {name}
namespace tinyenc_{name}::short_name {{
namespace {name} = ::tinyenc_{name};
}}
using namespace tinyenc_{name}::short_name;
#endif
"""

_TABLE = """\
struct {name} {{
  static constexpr int first_input = {first_input}, first_output = {first_output};
  static constexpr int n_inputs = {n_inputs}, n_levels = {n_levels}, n_corners = {n_corners};
  static constexpr int n_features = {n_features}, alignment = {alignment};
  static constexpr int n_active_levels = {n_active_levels};
  static constexpr math::Lod lod = math::Lod::{lod};

{maths}
  static TINYENC_FN math::{math}::Level level(int l) {{
    static constexpr u32 words[] = {level_words};
    return from_words<math::{math}::Level>(words + l * {words_per_level});
  }}

  static TINYENC_FN u32 offset(int l) {{
    static constexpr u32 offsets[] = {offsets};
    return offsets[l];
  }}
}};
"""

_FIXED = """\
struct {name} {{
  static constexpr int first_input = {first_input}, first_output = {first_output};
  static constexpr int n_groups = {n_groups}, group_inputs = {group_inputs};
  static constexpr int n_steps = {n_steps}, step_width = {step_width};

{maths}}};
"""

_OUTPUT_UNITS = """\
struct OutputUnits {{
  static TINYENC_FN OutputUnit of(int output) {{
    static constexpr u32 words[] = {words};
    return from_words<OutputUnit>(words + output % {count} * 2);
  }}
}};
"""

_MATHS = """\
  static TINYENC_FN math::{math} maths() {{
    constexpr u32 words[] = {words};
    return from_words<math::{math}>(words);
  }}
"""

_MATHS_WITH_COEFFICIENTS = """\
  static TINYENC_FN math::{math} maths() {{
    constexpr u32 words[] = {words};
    static constexpr float coefficients[] = {coefficients};
    return math::with_coefficients(from_words<math::{math}>(words), coefficients);
  }}
"""


def header_source(name: str, model: AnyModel) -> str:
    encoding = model._native.encoding
    leaves = _Leaves(first_param=model.n_params - encoding.n_params)
    composition = leaves.part(_core.plan(encoding))
    layers = ",".join(f"\n    {_layer(layer)}" for layer in model._native.layers)
    networks = [f"ThreadNetwork<{layers}>", f"WarpNetwork<Warp,{layers}>"]
    if not layers:
        networks = [f"NoNetwork<{encoding.n_output_dims}>"] * 2
    if units := model._native.output_units:
        leaves.declarations.append(_output_units(units))
        networks = [f"InUnits<OutputUnits, n_output_dims, {each}>" for each in networks]
    library = _joined_headers(leaves.maths)
    macros = {line.split()[1].partition("(")[0] for line in library if line.startswith("#define ")}
    return _HEADER.format(
        version=_core.__version__,
        name=name,
        model=model,
        library="\n".join(library),
        leaves="\n".join(leaves.declarations),
        encoding=composition,
        n_features=encoding.n_output_dims,
        thread_network=networks[0],
        warp_network=networks[1],
        functions=(_DEVICE / "functions.cuh").read_text(encoding="utf-8"),
        undefinitions="".join(f"#undef {macro}\n" for macro in sorted(macros)),
    )


def values_per_thread(model: AnyModel) -> int:
    """The inputs, the features and the units, and the outputs of each part of a reduction."""

    def of_parts(plan: dict[str, Any]) -> int:
        return sum(
            each["width"] + of_parts(part) for each in plan["reductions"] for part in each["parts"]
        )

    encoding = model._native.encoding
    units = sum(layer.width for layer in model._native.layers)
    return model.n_input_dims + encoding.n_output_dims + of_parts(_core.plan(encoding)) + units


class _Leaves:
    """Gathers a struct of constants for each leaf of a plan, and the maths that they use."""

    def __init__(self, first_param: int) -> None:
        self.maths: list[str] = []
        self.declarations: list[str] = []
        self._first_param = first_param

    def part(self, plan: dict[str, Any]) -> str:
        """The type that evaluates a plan."""
        members = [
            *(_mapped(leaf, f"Table<{self._table(leaf)}>") for leaf in plan["tables"]),
            *(_mapped(leaf, f"Fixed<{self._declare(_FIXED, leaf)}>") for leaf in plan["fixed"]),
            *map(self._reduction, plan["reductions"]),
        ]
        return f"Concatenation<{', '.join(members)}>"

    def _reduction(self, reduction: dict[str, Any]) -> str:
        shape = [str(reduction[key]).lower() for key in ("is_product", "first_output", "width")]
        return f"Reduction<{', '.join([*shape, *map(self.part, reduction['parts'])])}>"

    def _table(self, leaf: dict[str, Any]) -> str:
        offsets = [self._first_param + offset for offset in leaf["offsets"]]
        derived = {
            "n_levels": len(offsets),
            "alignment": _alignment(leaf["n_features"], *offsets),
            "lod": {"full": "None", "hard": "Hard", "soft": "Soft"}[leaf["detail"]],
            "level_words": _array(leaf["level_words"]),
            "words_per_level": len(leaf["level_words"]) // len(offsets),
            "offsets": _array(offsets),
        }
        return self._declare(_TABLE, leaf | derived)

    def _declare(self, template: str, leaf: dict[str, Any]) -> str:
        name = f"Leaf{len(self.declarations)}"
        coefficients = [f"{value:.8e}f" for value in leaf.get("coefficients", ())]
        maths = (_MATHS_WITH_COEFFICIENTS if coefficients else _MATHS).format(
            math=leaf["math"], words=_array(leaf["words"]), coefficients=_braced(coefficients)
        )
        self.declarations.append(template.format(name=name, maths=maths, **leaf))
        self.maths.append(leaf["math"])
        return name


def _mapped(leaf: dict[str, Any], part: str) -> str:
    if leaf["input_map"] is None:
        return part
    words = _array(leaf["input_map"]["words"])[1:-1]
    return f"Mapped<math::ConstantInputMap<{words}>, {part}>"


def _layer(layer: _core.LayerLayout) -> str:
    alignment = _alignment(layer.matrix_offset, layer.n_inputs)
    bias = "no_bias" if layer.bias_offset is None else f"{layer.bias_offset}u"
    constant = struct.pack(">d", layer.activation_constant).hex()
    return (
        f"KnownLayer<{layer.n_from_previous}, {layer.n_from_encoding}, {layer.width}, "
        f"{layer.matrix_offset}u, {alignment}, {bias}, "
        f"math::KnownActivation<Activation::{layer.activation}, 0x{constant}ull>>"
    )


def _output_units(units: Sequence[_core.OutputUnit]) -> str:
    pairs = (struct.pack("<2f", each.scale, each.offset) for each in units)
    words = [word for pair in pairs for word in struct.unpack("<2I", pair)]
    return _OUTPUT_UNITS.format(words=_array(words), count=len(units))


def _alignment(*indices: int) -> int:
    """How many values one access can take at each of these. Eight float16 are the most."""
    return math.gcd(8, *indices)


def _array(words: Sequence[int]) -> str:
    return _braced(map(hex, words))


def _braced(items: Iterable[str]) -> str:
    indent = " " * 8
    text = ", ".join(items)
    return f"{{\n{textwrap.fill(text, 100, initial_indent=indent, subsequent_indent=indent)}}}"


def _joined_headers(maths: Iterable[str]) -> list[str]:
    """The lines of the device code and of these maths, with each file in place of its #include."""
    files = {name: text for name, text in _core.embedded_files().items() if "tinyenc/" in name}
    structs = [f"\nstruct {name} {{" for name in maths]
    needed = [name for name, text in files.items() if any(each in text for each in structs)]
    files |= {path.name: path.read_text(encoding="utf-8") for path in _DEVICE.iterdir()}

    def lines_of(name: str) -> Iterator[str]:
        for line in files.pop(name, "").splitlines():
            if line.startswith('#include "'):
                yield from lines_of(line.split('"')[1])
            elif line != "#pragma once":
                yield line

    return [line for name in (*needed, *_ROOTS) for line in lines_of(name)]
