"""The input encodings and networks of neural fields, built from tiny-cuda-nn's JSON.

This package works on NumPy arrays, and needs no other framework. `tinyenc.torch` has the same
models as PyTorch modules, and `tinyenc.jax` as JAX functions. `tinyenc.__version__` is the version
of the package, as a string.
"""

import importlib
from typing import TYPE_CHECKING

from tinyenc import _stored, export
from tinyenc._core import __version__
from tinyenc._devices import devices
from tinyenc._model import Encoding, Model, canonicalize, create, create_model
from tinyenc.checkpoint import load, load_field, load_model, read_metadata, save
from tinyenc.checkpoint._errors import CheckpointError
from tinyenc.config._diagnostics import ConfigError, ConfigWarning
from tinyenc.config._files import read_config

__all__ = [
    "CheckpointError",
    "ConfigError",
    "ConfigWarning",
    "Encoding",
    "Model",
    "Trainer",
    "__version__",
    "canonicalize",
    "create",
    "create_loss",
    "create_model",
    "create_optimizer",
    "devices",
    "export",
    "fit",
    "load",
    "load_field",
    "load_model",
    "read_config",
    "read_metadata",
    "save",
]

_stored.register()

if TYPE_CHECKING:
    from tinyenc import schemas as schemas
    from tinyenc.fitting._fit import fit
    from tinyenc.training._loss import create_loss
    from tinyenc.training._optimizer import create_optimizer
    from tinyenc.training._trainer import Trainer
else:
    # These are imported late, since they bring NumPy or pydantic, which are slow to import.
    _HOMES = {
        "Trainer": "training._trainer",
        "create_loss": "training._loss",
        "create_optimizer": "training._optimizer",
        "fit": "fitting._fit",
    }

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(importlib.import_module(f"tinyenc.{_HOMES[name]}"), name)
        if name != "schemas":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module("tinyenc.schemas")
