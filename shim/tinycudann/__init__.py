"""tinyenc under the name of tiny-cuda-nn's binding. `pip uninstall tinycudann` removes it."""

import warnings

try:
    from tinycudann.modules import (
        Encoding,
        Network,
        NetworkWithInputEncoding,
        free_temporary_memory,
        supports_jit_fusion,
    )
except ImportError as error:
    # Many programs swallow this error and go on with slower code, so the cause is also printed.
    is_missing = error.name in ("tinyenc", "tinyenc.torch")
    remedy = "; run `pip install .` in a clone of tinyenc" if is_missing else ""
    warnings.warn(f"tinycudann is tinyenc's shim, and cannot start: {error}{remedy}", stacklevel=2)
    raise

__all__ = [
    "Encoding",
    "Network",
    "NetworkWithInputEncoding",
    "free_temporary_memory",
    "supports_jit_fusion",
]
