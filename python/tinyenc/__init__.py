"""The input encodings of neural fields, built from tiny-cuda-nn's JSON."""

from tinyenc._config import ConfigError, ConfigWarning
from tinyenc._core import __version__
from tinyenc._encoding import Encoding, canonicalize, create

__all__ = [
    "ConfigError",
    "ConfigWarning",
    "Encoding",
    "__version__",
    "canonicalize",
    "create",
]
