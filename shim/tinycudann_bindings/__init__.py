"""tiny-cuda-nn builds an extension for each compute capability, and its pickles name that one."""

import sys

from tinycudann_bindings import _C

__all__ = ["_C"]

_CAPABILITIES = (
    37,
    50,
    52,
    60,
    61,
    62,
    70,
    72,
    75,
    80,
    86,
    87,
    89,
    90,
    100,
    101,
    103,
    110,
    120,
    121,
)
sys.modules.update({f"{__name__}._{capability}_C": _C for capability in _CAPABILITIES})
