"""Reads and writes images."""

from __future__ import annotations

import warnings
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from tinyenc._atomic import replacing
from tinyenc.fitting._data import Data, checked


def pillow() -> ModuleType:
    try:
        from PIL import Image
    except ImportError as error:
        raise ImportError("images need Pillow: pip install pillow") from error
    return Image


def read_image(path: str) -> Data:
    """The picture as a viewer shows it: upright, and on white where it is transparent."""
    images = pillow()
    from PIL import ImageOps

    try:
        with images.open(path) as file:
            image = ImageOps.exif_transpose(file)
            # A camera's JPEG often has a preview as its second picture.
            if getattr(file, "is_animated", False) and file.format != "MPO":
                warnings.warn(
                    f"{path}: only the first of its pages or frames is fitted; to fit them all, "
                    "save them as a .npy volume",
                    stacklevel=1,
                )
    except images.UnidentifiedImageError:
        raise ValueError("expected an image, a .npy volume or a .npz file of points") from None
    if not image.mode.startswith(("I", "F")):  # Converting would clip the deep greys.
        paper = images.new("RGBA", image.size, "white")
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        image = images.alpha_composite(paper, image.convert("RGBA")).convert(mode)
    return Data("image", checked("the image", np.atleast_3d(np.asarray(image))))


def image_format(path: str) -> str:
    images = pillow()
    name: str | None = images.registered_extensions().get(Path(path).suffix.lower())
    if name is None or name not in images.SAVE:
        raise ValueError(f"{path}: expected a name that ends in an image format, such as .png")
    return name


def write_image(path: str, pixels: NDArray[np.uint8]) -> None:
    """Three channels are shown as colours. Of any other number, the first is shown in grey."""
    name = image_format(path)
    with replacing(path) as temporary:
        pillow().fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).save(temporary, name)
