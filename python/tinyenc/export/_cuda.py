"""The files of a CUDA export: a header of device functions, and their parameters."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from tinyenc._model import AnyModel, check_model
from tinyenc.export._cuda_source import header_source, values_per_thread
from tinyenc.export._files import SOURCE_MARK, Export, File, as_exported, check_name, write_together

# With their slopes and gradients, this many fit the 512 KiB of local memory that a thread may have.
MAX_VALUES = 2**15

# What cannot stand before `::`. First come C++'s keywords and CUDA's built-in names, and then the
# types and macros of the standard headers, which nvcc includes unasked. Functions do no harm.
_RESERVED = r"""(?x)
    _[_A-Z]\w* | TINYENC_\w* | std | cuda | main | dim3 | half2? | warpSize | (thread|block)Idx
    | (block|grid)Dim | (u?(char|short|int|long|longlong)|float|double)[1-4]? | char(8|16|32)_t
    | align(as|of) | and(_eq)? | asm | auto | bit(and|or) | bool | break | case | catch | class
    | co_(await|return|yield) | compl | concept | const(eval|expr|init)? | continue | decltype
    | (const|dynamic|reinterpret|static)_cast | default | delete | do | else | enum | explicit
    | export | extern | false | for | friend | goto | if | inline | mutable | namespace | new
    | noexcept | not(_eq)? | nullptr | operator | x?or(_eq)? | private | protected | public
    | register | requires | return | (un)?signed | sizeof | static(_assert)? | struct | switch
    | template | this | thread_local | throw | true | try | type(def|id|name) | union | using
    | virtual | void | volatile | wchar_t | while | tinyenc | typeof | defined
    | (u?int(_least|_fast)?(8|16|32|64|max|ptr)|s?size|ptrdiff|nullptr|max_align|l{0,2}div)_t
    | (clock|time|float|double|wint|fpos|mbstate|off|pid|id|key|mode|dev|locale|timer)_t
    | FILE | tm | time(spec|val) | va_list | fd_set | nv(_\w+)? | cuda[A-Z]\w*_t
    | cudaError | CUDA(RT)?_\w+ | NULL | EOF | NAN | INFINITY | HUGE_VAL[FL]? | M_[0-9A-Z_]+
    | (U?(CHAR|SHRT|INT|LONG|LLONG)|FLT|DBL|RAND|SIZE|PATH)_(MIN|MAX|EPSILON) | BUFSIZ | NDEBUG
    | EXIT_(SUCCESS|FAILURE) | errno | std(in|out|err) | assert | offsetof | linux | unix"""


def cuda(
    directory: str | os.PathLike[str],
    model: AnyModel,
    params: Any = None,
    *,
    name: str = "model",
) -> list[Path]:
    """Writes a model as a CUDA header, to be called from your own kernels.

    The header includes nothing, and compiles with nvcc and NVRTC. It has device functions for the
    model's value and its gradients. Either both files are written, or neither.

    Args:
        directory: The folder for the files, which is created if need be.
        model: A `Model` or an `Encoding`.
        params: Its [n_params] parameters, as an array or a tensor. It may be None if it has none.
        name: The name of the files and of the header's namespace. It must be a C++ identifier.

    Returns:
        The paths of the header `NAME.cuh` and of `NAME_params.bin`, which holds the parameters as
        raw float32.

    Raises:
        ValueError: The name is not allowed, `params` has the wrong shape, or the model is too wide
            for one thread to hold.
        TypeError: `model` is not a model, or `params` is not floating-point.
        OSError: A file cannot be written, or would replace one that is not from an export.

    Examples:
        >>> model = tinyenc.create_model(3, 1, {"encoding": {"otype": "OneBlob"}, "network": {}})
        >>> paths = tinyenc.export.cuda("out", model, model.init_params(), name="sdf")
        >>> [path.name for path in paths]
        ['sdf.cuh', 'sdf_params.bin']
    """
    return write_together(planned(directory, model, name).files_of(params))


def planned(directory: str | os.PathLike[str], model: AnyModel, name: str = "model") -> Export:
    check_model("model", model)
    check_name(name, "CUDA C++", _RESERVED)
    if (count := values_per_thread(model)) > MAX_VALUES:
        raise ValueError(
            f"model: expected at most {MAX_VALUES:,} inputs, features and units, since one thread "
            f"holds them all, got {count:,}"
        )
    # NAME.bin would overwrite the table of a Slang export with the same name.
    header, raw = Path(directory, f"{name}.cuh"), Path(directory, f"{name}_params.bin")

    def files_of(params: Any) -> list[File]:
        exported, values = as_exported(model, params)
        source = header_source(name, exported).encode()
        return [File(header, [source], SOURCE_MARK), File(raw, [values.data])]

    return Export([header, raw], files_of)
