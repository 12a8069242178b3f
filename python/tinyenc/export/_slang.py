"""The files of an export: a Slang module, its parameters, and how to bind them."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from tinyenc._model import AnyModel, check_model
from tinyenc.export._files import SOURCE_MARK, Export, File, as_exported, check_name, write_together
from tinyenc.export._slang_source import module_source

# A shader's buffer has 32-bit byte addresses.
MAX_PARAMS = 2**30 - 1
_MARKS = {".slang": SOURCE_MARK, ".bin": b"", ".json": b'"tinyenc-slang'}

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
    | volatile | while | fwd_diff | bwd_diff | coherent | functype | restrict
    | (high|medium|low)p | hitAttributeEXT | pervertex | (read|write)only | [su]norm | spirv_asm
    | TINYENC_\w*"""


def slang(
    directory: str | os.PathLike[str],
    encoding: AnyModel,
    params: Any = None,
    *,
    name: str = "encoding",
) -> list[Path]:
    """Writes an encoding or a model as a differentiable module of the shading language Slang.

    The module imports nothing. Either all the files are written, or none.

    Args:
        directory: The folder for the files, which is created if need be.
        encoding: An `Encoding` or a `Model`.
        params: Its [n_params] parameters, as an array or a tensor. It may be None if it has none.
        name: The name of the files and of the module. It must be an identifier of Slang.

    Returns:
        The paths of the module `NAME.slang`, of `NAME.bin`, which holds the parameters as raw
        float32, and of `NAME.json`, which says how to bind them. For a `Model`, these three hold
        its encoding, and three more, named `NAME_model`, hold the whole of it.

    Raises:
        ValueError: The name is not allowed, `params` has the wrong shape, or there are more
            parameters than a shader's buffer can address.
        TypeError: `encoding` is not a model, or `params` is not floating-point.
        OSError: A file cannot be written, or would replace one that is not from an export.

    Examples:
        >>> grid = tinyenc.create(3, {"otype": "HashGrid", "n_levels": 2})
        >>> paths = tinyenc.export.slang("out", grid, grid.init_params(), name="grid")
        >>> [path.name for path in paths]
        ['grid.slang', 'grid.bin', 'grid.json']
    """
    return write_together(planned(directory, encoding, name).files_of(params))


def planned(directory: str | os.PathLike[str], model: AnyModel, name: str = "encoding") -> Export:
    check_model("encoding", model)
    check_name(name, "Slang", _RESERVED)
    if model.n_params > MAX_PARAMS:
        raise ValueError(
            f"encoding: expected at most {MAX_PARAMS:,} parameters, which fill a shader's buffer, "
            f"got {model.n_params:,}"
        )
    modules = [name, f"{name}_model"] if model._native.layers else [name]
    paths = [Path(directory, module + suffix) for module in modules for suffix in _MARKS]

    def files_of(params: Any) -> list[File]:
        from tinyenc.checkpoint._contents import Contents  # NumPy and pydantic are slow to import.

        whole = Contents(*as_exported(model, params))
        parts = [whole.without_network(), (whole.model, whole.params)]
        contents: list[bytes | memoryview] = []
        # An encoding has only one name, and so gets only the first module.
        for module, (part, values) in zip(modules, parts, strict=False):
            facts = f"{json.dumps(_binding_facts(module, part), indent=2)}\n"
            contents += [module_source(module, part).encode(), values.data, facts.encode()]
        pairs = zip(paths, contents, strict=True)
        return [File(path, [content], _MARKS[path.suffix]) for path, content in pairs]

    return Export(paths, files_of)


def _binding_facts(name: str, model: AnyModel) -> dict[str, Any]:
    """What the JSON file beside a module says of it and of its parameters."""

    def buffer(struct: str, resource: str) -> dict[str, Any]:
        size = 4 * model.n_params
        return {"type": f"{name}.{struct}", "field": "buffer", "resource": resource, "bytes": size}

    encoding = model.encoding
    facts: dict[str, Any] = {
        "format": "tinyenc-slang-model" if model._native.layers else "tinyenc-slang",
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
    if model.max_level is not None:
        facts["max_level"] = model.max_level
    if model._native.layers:
        keys = (
            "n_outputs",
            "n_inputs",
            "matrix_offset",
            "bias_offset",
            "activation",
            "activation_constant",
            "n_from_encoding",
        )
        facts |= {
            "network": model.hyperparams()["network"],
            "layers": [
                {key: getattr(layer, key) for key in keys} for layer in model._native.layers
            ],
            "table_offset": model.n_params - encoding.n_params,
        }
    return facts
