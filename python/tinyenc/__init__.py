"""The input encodings and networks of neural fields, built from tiny-cuda-nn's JSON."""

import importlib
from typing import TYPE_CHECKING

from tinyenc import export
from tinyenc._core import __version__
from tinyenc._devices import devices
from tinyenc._encoding import Encoding, canonicalize, create
from tinyenc._model import Model, create_model
from tinyenc.checkpoint import load, load_model, read_metadata, save
from tinyenc.checkpoint._errors import CheckpointError
from tinyenc.config._diagnostics import ConfigError, ConfigWarning
from tinyenc.config._files import read_config

__all__ = [
    "CheckpointError",
    "ConfigError",
    "ConfigWarning",
    "Encoding",
    "Model",
    "__version__",
    "canonicalize",
    "create",
    "create_model",
    "devices",
    "export",
    "load",
    "load_model",
    "read_config",
    "read_metadata",
    "save",
]

if TYPE_CHECKING:
    from tinyenc import schemas as schemas
else:

    def __getattr__(name: str) -> object:
        if name != "schemas":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module("tinyenc.schemas")  # Late, since pydantic is slow to import.
