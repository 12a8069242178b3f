"""The files of an export: a Slang module, its parameters, and how to bind them."""

from __future__ import annotations

import json
import os
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tinyenc._atomic import replacing
from tinyenc._encoding import Encoding
from tinyenc.export._source import module_source

# A shader's buffer has 32-bit byte addresses.
MAX_PARAMS = 2**30 - 1

_IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]{0,63}"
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
    encoding: Encoding,
    params: Any = None,
    *,
    name: str = "encoding",
) -> list[Path]:
    """Writes NAME.slang, NAME.bin and NAME.json into `directory`, and returns their paths.

    They are a self-contained, differentiable Slang module, the parameters as raw float32, and a
    description of both. `params` is a flat array or tensor, unless the encoding has none.
    """
    check(encoding, name)
    paths = paths_of(directory, name)
    contents: list[bytes | memoryview] = [
        module_source(name, encoding).encode(),
        _raw(encoding, params),
        f"{json.dumps(_description(name, encoding), indent=2)}\n".encode(),
    ]
    Path(directory).mkdir(parents=True, exist_ok=True)
    # No file takes the place of an older export's until all three are written.
    with ExitStack() as stack:
        for path, content in zip(paths, contents, strict=True):
            stack.enter_context(replacing(path)).write_bytes(content)
    return paths


def paths_of(directory: str | os.PathLike[str], name: str) -> list[Path]:
    return [Path(directory, name + suffix) for suffix in (".slang", ".bin", ".json")]


def check(encoding: Encoding, name: str) -> None:
    """Refuses what cannot be exported, whatever the parameters."""
    if not isinstance(encoding, Encoding):
        raise TypeError(f"encoding: expected a tinyenc.Encoding, got {type(encoding).__name__}")
    if not re.fullmatch(_IDENTIFIER, name):
        raise ValueError(
            "name: expected an identifier (up to 64 ASCII letters, digits and underscores, "
            f"no digit first), got {name!r}"
        )
    if re.fullmatch(_RESERVED, name):
        raise ValueError(f"name: expected an identifier, got {name!r}, which Slang reserves")
    if encoding.n_params > MAX_PARAMS:
        raise ValueError(
            f"encoding: expected at most {MAX_PARAMS:,} parameters, which fill a shader's buffer, "
            f"got {encoding.n_params:,}"
        )


def _raw(encoding: Encoding, params: Any) -> memoryview:
    # NumPy and pydantic are slow to import.
    from tinyenc.checkpoint._tensor import Tensor

    values = Tensor.of("params", [] if params is None else params).to_numpy()
    if values.shape != (encoding.n_params,):
        found = None if params is None else values.shape
        raise ValueError(f"params: expected the shape ({encoding.n_params},), got {found}")
    return values.astype("<f4", copy=False).data


def _description(name: str, encoding: Encoding) -> dict[str, Any]:
    def buffer(struct: str, resource: str) -> dict[str, Any]:
        size = 4 * encoding.n_params
        return {"type": f"{name}.{struct}", "field": "buffer", "resource": resource, "bytes": size}

    return {
        "format": "tinyenc-slang",
        "version": 1,
        "module": name,
        "n_input_dims": encoding.n_input_dims,
        "n_output_dims": encoding.n_output_dims,
        "alignment": encoding.alignment,
        "params": {
            "file": f"{name}.bin",
            "count": encoding.n_params,
            "dtype": "float32",
            "byte_order": "little",
        },
        "bindings": {
            "table": buffer("Table", "ByteAddressBuffer"),
            "gradient": buffer("TableDifferential", "RWByteAddressBuffer"),
        },
        "config": encoding.hyperparams(),
    }
