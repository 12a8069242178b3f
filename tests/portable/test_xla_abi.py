"""tinyenc states the layout of XLA's calls itself. Here jaxlib's own header checks it."""

import os
import subprocess
from pathlib import Path

from portable.in_jax import jax
from systems import needs_posix_compiler

# Our record: XLA's, and our fields with XLA's.
RECORDS = {
    "Text": ("ByteSpan", "characters:ptr length:len"),
    "Scalar": ("Scalar", "type:dtype value:value"),
    "Buffer": ("Buffer", "type:dtype data:data rank:rank shape:dims"),
    "Buffers": ("Args", "count:size items:args"),
    "Attributes": ("Attrs", "count:size names:names values:attrs"),
    "Version": ("Api_Version", "major_number:major_version minor_number:minor_version"),
    "NewError": ("Error_Create_Args", "message:message code:errc"),
    "Question<void*>": ("Stream_Get_Args", "context:ctx answer:stream"),
    "Question<int>": ("DeviceOrdinal_Get_Args", "context:ctx answer:device_ordinal"),
    "Services": (
        "Api",
        "new_error:XLA_FFI_Error_Create stream:XLA_FFI_Stream_Get device:XLA_FFI_DeviceOrdinal_Get",
    ),
    "Frame": (
        "CallFrame",
        "head.extension:extension_start services:api context:ctx operands:args results:rets "
        "results.count:rets.size results.items:rets.rets attributes:attrs",
    ),
    "Metadata": ("Metadata", "version:api_version traits:traits"),
    "MetadataQuery": ("Metadata_Extension", "kind:extension_base.type metadata:metadata"),
}
NUMBERS = {
    "major_version": "API_MAJOR",
    "metadata_query": "Extension_Metadata",
    "invalid_argument": "Error_Code_INVALID_ARGUMENT",
    "internal_error": "Error_Code_INTERNAL",
    "float16": "DataType_F16",
    "bfloat16": "DataType_BF16",
    "float32": "DataType_F32",
    "float64": "DataType_F64",
}


@needs_posix_compiler
def test_every_field_is_where_xla_has_it():
    claims = [f"{ours} == XLA_FFI_{theirs}" for ours, theirs in NUMBERS.items()]
    claims.append("minor_version <= XLA_FFI_API_MINOR")
    for record, (other, fields) in RECORDS.items():
        for ours, theirs in (pair.split(":") for pair in fields.split()):
            claims.append(f"offsetof({record}, {ours}) == offsetof(XLA_FFI_{other}, {theirs})")
            claims.append(f"sizeof({record}{{}}.{ours}) == sizeof(XLA_FFI_{other}{{}}.{theirs})")
    lines = ['#include "bindings/xla_abi.h"', '#include "xla/ffi/api/c_api.h"']
    lines += ["using namespace tinyenc::xla;", *(f"static_assert({each});" for each in claims)]
    folders = f"-I{Path(__file__).parents[2] / 'src'}", f"-isystem{jax.ffi.include_dir()}"
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", *folders, "-xc++", "-"]
    subprocess.run(command, input="\n".join(lines), text=True, check=True)
