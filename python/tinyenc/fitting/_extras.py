"""Imports the library of a file format, which an extra brings."""

from __future__ import annotations

import importlib
from typing import Any

_PACKAGES = {
    "images": "OpenImageIO",
    "volumes": "nibabel",
    "meshes": "trimesh libigl scikit-image",
    "plot": "matplotlib",
}


def library(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        remedy = f"pip install {_PACKAGES[extra]}"
        raise ImportError(f"this file needs the extra `{extra}`: {remedy}") from error
