"""The Slang compiler that SlangPy carries, for the targets that have no device here."""

import ctypes
import functools
from importlib import resources


@functools.cache
def _compiler():
    path = next(p for p in resources.files("slangpy").iterdir() if "slang-compiler" in p.name)
    library = ctypes.CDLL(str(path))
    for function in ("spCreateSession", "spCreateCompileRequest", "spGetEntryPointCode"):
        getattr(library, function).restype = ctypes.c_void_p
    library.spGetDiagnosticOutput.restype = ctypes.c_char_p
    return library, ctypes.c_void_p(library.spCreateSession(None))


def slangc(*arguments):
    """The code of the entry point, given the arguments of the `slangc` program."""
    library, session = _compiler()
    arguments = (*arguments, "-o", "unwritten")  # or some targets keep no code for the entry point
    request = ctypes.c_void_p(library.spCreateCompileRequest(session))
    try:
        words = (ctypes.c_char_p * len(arguments))(*(str(each).encode() for each in arguments))
        failed = library.spProcessCommandLineArguments(request, words, len(words))
        failed = failed or library.spCompile(request)
        assert not failed, library.spGetDiagnosticOutput(request).decode()
        size = ctypes.c_size_t()
        code = library.spGetEntryPointCode(request, 0, ctypes.byref(size))
        return ctypes.string_at(code, size.value)
    finally:
        library.spDestroyCompileRequest(request)
