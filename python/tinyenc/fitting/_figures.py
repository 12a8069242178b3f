"""Makes and writes Matplotlib's figures."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tinyenc._atomic import replacing
from tinyenc.fitting._extras import library


def new_figure(path: str, **options: Any) -> Any:
    """Fails if a figure could not be written in the format that `path` names."""
    figure = library("matplotlib.figure", "plot").Figure(layout="constrained", **options)
    if _suffix(path) not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"{path}: expected a name that ends in a plot's format, such as .png")
    return figure


def write_figure(path: str, figure: Any) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, format=_suffix(path))


def _suffix(path: str) -> str:
    return Path(path).suffix.lower().removeprefix(".")
