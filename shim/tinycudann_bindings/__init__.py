"""tiny-cuda-nn builds an extension for each compute capability, and its pickles name that one."""

import sys

from tinycudann_bindings import _C

__all__ = ["_C"]

sys.modules.update({f"{__name__}._{capability}_C": _C for capability in range(37, 130)})
