"""The input encodings of neural fields, built from tiny-cuda-nn's JSON."""

from tinyenc import export
from tinyenc._config import ConfigError, ConfigWarning
from tinyenc._config_files import read_config
from tinyenc._core import __version__
from tinyenc._devices import devices
from tinyenc._encoding import Encoding, canonicalize, create
from tinyenc.checkpoint import CheckpointError, load, read_metadata, save

__all__ = [
    "CheckpointError",
    "ConfigError",
    "ConfigWarning",
    "Encoding",
    "__version__",
    "canonicalize",
    "create",
    "devices",
    "export",
    "load",
    "read_config",
    "read_metadata",
    "save",
]
