"""The files of an export: a Slang module, its parameters, and how to bind them."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from tinyenc._encoding import Encoding
from tinyenc._model import Model, check_model
from tinyenc.export._files import as_float32, check_name, write_together
from tinyenc.export._slang_source import module_source

# A shader's buffer has 32-bit byte addresses.
MAX_PARAMS = 2**30 - 1

# Slang's keywords, its scalar, vector and matrix types, and the modules that it comes with.
_RESERVED = r"""(?x)
    __\w* | (bool|half|float|double|u?int)(\d+_t)?([1-4](x[1-4])?)? | vector | matrix | void
    | as | associatedtype | break | case | catch | cbuffer | centroid | class | column_major | const
    | constexpr | continue | core | default | defer | discard | do | dyn | dynamic_uniform | each
    | else | enum | expand | export | extension | extern | false | for | func | globallycoherent
    | glsl | groupshared | if | implementing | import | in | indices | inline | inout | interface
    | internal | is | layout | let | line | lineadj | linear | module | namespace | new | no_diff
    | nointerpolation | none | noperspective | nullptr | operator | out | override | param | payload
    | point | precise | primitives | private | property | public | require | return | row_major
    | sample | shared | sizeof | slangpy | static | struct | switch | syntax | this | This | throw
    | triangle | triangleadj | true | try | typealias | typedef | uniform | using | var | vertices
    | volatile | while | fwd_diff | bwd_diff"""


def slang(
    directory: str | os.PathLike[str],
    encoding: Encoding | Model,
    params: Any = None,
    *,
    name: str = "encoding",
) -> list[Path]:
    """Writes NAME.slang, NAME.bin and NAME.json into `directory`, and returns their paths.

    They are a self-contained, differentiable Slang module, the parameters as raw float32, and a
    description of both. `params` is a flat array or tensor, unless the encoding has none. For a
    `Model`, those three hold its encoding, and three more, NAME_model.*, hold the whole of it.
    """
    # NumPy and pydantic are slow to import.
    from tinyenc.checkpoint._contents import Contents

    check(encoding, name)
    whole = Contents(encoding, as_float32(encoding, params))
    modules = [whole.without_network(), (whole.model, whole.params)]
    contents: list[bytes | memoryview] = []
    for module, (function, values) in zip(_modules(encoding, name), modules, strict=False):
        description = f"{json.dumps(_description(module, function), indent=2)}\n"
        contents += [module_source(module, function).encode(), values.data, description.encode()]
    return write_together(dict(zip(paths_of(directory, encoding, name), contents, strict=True)))


def paths_of(directory: str | os.PathLike[str], model: Model | Encoding, name: str) -> list[Path]:
    suffixes = ".slang", ".bin", ".json"
    return [Path(directory, module + end) for module in _modules(model, name) for end in suffixes]


def check(model: Model | Encoding, name: str) -> None:
    """Refuses what cannot be exported, whatever the parameters."""
    check_model("encoding", model)
    check_name(name, "Slang", _RESERVED)
    if model.n_params > MAX_PARAMS:
        raise ValueError(
            f"encoding: expected at most {MAX_PARAMS:,} parameters, which fill a shader's buffer, "
            f"got {model.n_params:,}"
        )


def _modules(model: Model | Encoding, name: str) -> list[str]:
    return [name, f"{name}_model"] if isinstance(model, Model) else [name]


def _description(name: str, model: Model | Encoding) -> dict[str, Any]:
    def buffer(struct: str, resource: str) -> dict[str, Any]:
        size = 4 * model.n_params
        return {"type": f"{name}.{struct}", "field": "buffer", "resource": resource, "bytes": size}

    encoding = model.encoding if isinstance(model, Model) else model
    description: dict[str, Any] = {
        "format": "tinyenc-slang-model" if isinstance(model, Model) else "tinyenc-slang",
        "version": 1,
        "module": name,
        "n_input_dims": model.n_input_dims,
        "n_output_dims": model.n_output_dims,
        "alignment": encoding.alignment,
        "params": {
            "file": f"{name}.bin",
            "count": model.n_params,
            "dtype": "float32",
            "byte_order": "little",
        },
        "bindings": {
            "table": buffer("Table", "ByteAddressBuffer"),
            "gradient": buffer("TableDifferential", "RWByteAddressBuffer"),
        },
        "config": encoding.hyperparams(),
    }
    if isinstance(model, Model):
        keys = "n_outputs", "n_inputs", "matrix_offset", "bias_offset", "activation"
        description |= {
            "network": model.hyperparams()["network"],
            "layers": [dict(zip(keys, layer, strict=True)) for layer in model._native.layers],
            "table_offset": model.n_params - encoding.n_params,
        }
    return description
