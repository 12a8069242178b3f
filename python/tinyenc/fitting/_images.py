"""Reads and writes images and stacks of them, through OpenImageIO."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinyenc._atomic import replacing
from tinyenc.fitting._data import Data, Kind, check_size, checked
from tinyenc.fitting._extras import library

SUFFIXES = (
    ".png", ".jpg", ".jpeg", ".jp2", ".jxl", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".exr",
    ".hdr", ".tga", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".dpx", ".fits", ".ico", ".sgi",
)  # fmt: skip
"""The usual ones. OpenImageIO judges the name of any file that is written as an image."""
# Without this, OpenImageIO would multiply the colours by the alpha, and lose those under it.
_ALPHA_AS_STORED = "oiio:UnassociatedAlpha"
_WRITERS_OF_NO_FILE = ("null", "term")


def read_image(path: str) -> Data:
    """Every channel in its stored type, upright. Several pages of one size are a volume."""
    with Path(path).open("rb") as stream:
        start = stream.read(1 << 16)
    # OpenImageIO would give its first frame, with no sign that there are more.
    if start.startswith(b"\x89PNG") and b"\0\0\0\x08acTL" in start:
        raise ValueError("an animated PNG cannot be read whole; save its frames as pages of a TIFF")
    oiio = library("OpenImageIO", "images")
    with _opened(oiio, path) as file:
        specs = _pages_of(path, file)
    first = specs[0]
    check_size("the image", (len(specs) * first.depth, first.height, first.width, first.nchannels))
    # After a search past its last page, the reader of WebP calls a sound file damaged.
    with _opened(oiio, path) as file:
        pages = [_read_page(oiio, file, index, spec) for index, spec in enumerate(specs)]
    values = checked("the image", pages[0] if len(pages) == 1 else np.stack(pages))
    kind: Kind = "image" if values.ndim == 3 else "volume"
    return Data(kind, values, channel_names=list(first.channelnames))


def _opened(oiio: Any, path: str) -> closing[Any]:
    settings = oiio.ImageSpec()
    settings.attribute(_ALPHA_AS_STORED, 1)
    file = oiio.ImageInput.open(path, settings)
    if file is None:
        raise ValueError(f"cannot be read as an image: {_line(oiio.geterror())}")
    return closing(file)


def _pages_of(path: str, file: Any) -> list[Any]:
    specs: list[Any] = []
    while file.seek_subimage(len(specs), 0):
        specs.append(file.spec(len(specs), 0))
    file.geterror()  # Seeking past the last page leaves one.
    first, *others = specs
    if first.deep:
        raise ValueError("expected one value for each pixel and channel, got a deep image")
    if others and all(each.width < first.width and each.height < first.height for each in others):
        warnings.warn(
            f"{path}: its smaller pages are taken for previews, and left out", stacklevel=1
        )
        return [first]
    layouts = [f"{s.width} x {s.height} x {s.nchannels} of {s.format}" for s in specs]
    for index, layout in enumerate(layouts):
        if layout != layouts[0]:
            raise ValueError(
                f"expected pages that are all {layouts[0]}, got {layout} as page {index}"
            )
    return specs


def _read_page(oiio: Any, file: Any, index: int, spec: Any) -> NDArray[Any]:
    pixels: NDArray[Any] | None = file.read_image(index, 0, 0, spec.nchannels, spec.format)
    if pixels is None or file.has_error:
        raise ValueError(f"a damaged {file.format_name()} file: {_line(file.geterror())}")
    if (orientation := spec.get_int_attribute("Orientation", 1)) == 1:
        return pixels
    stored = oiio.ImageBuf(pixels)
    stored.orientation = orientation
    upright: NDArray[Any] = oiio.ImageBufAlgo.reorient(stored).get_pixels(spec.format)
    return upright


def check_image(path: str, n_channels: int = 3) -> None:
    """Fails if the format that `path` names cannot be written, or not with so many channels."""
    _writer_for(path)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        _write(path, Path(folder, "trial"), np.zeros((1, 16, 16, n_channels), np.uint8), None, ())


def write_image(
    path: str,
    pages: NDArray[Any],
    to_shades: Callable[[NDArray[Any]], NDArray[Any]] | None = None,
    channel_names: Sequence[str] = (),
) -> None:
    """Writes [pages, height, width, channels], in their own type if the format has it.

    `to_shades` takes values to the range from 0 to 1, for a format that cannot hold theirs.
    """
    with replacing(path) as temporary:
        _write(path, temporary, pages, to_shades, channel_names)


def _writer_for(path: str) -> Any:
    oiio = library("OpenImageIO", "images")
    writer = oiio.ImageOutput.create(path) if Path(path).suffix else None
    if writer is None or writer.format_name() in _WRITERS_OF_NO_FILE:
        oiio.geterror()
        raise ValueError(f"{path}: expected a name that ends in an image format, such as .png")
    # It reports success after leaving a small picture, or one under a temporary name, unwritten.
    if writer.format_name() == "jpeg2000":
        raise ValueError(f"{path}: JPEG 2000 can be read but not written; use .png or .tif")
    return writer


def _write(
    name: str,
    target: Path,
    pages: NDArray[Any],
    to_shades: Callable[[NDArray[Any]], NDArray[Any]] | None,
    channel_names: Sequence[str],
) -> None:
    oiio, writer = library("OpenImageIO", "images"), _writer_for(name)
    n_pages, height, width, n_channels = pages.shape
    if n_pages > 1 and not writer.supports("multiimage"):
        raise ValueError(f"{name}: this format cannot hold {n_pages} pages; use .tif or .npy")
    if n_channels in (2, 4) and not writer.supports("alpha"):
        warnings.warn(f"{name}: this format has no alpha, so it is left out", stacklevel=1)
        pages, n_channels = pages[..., :-1], n_channels - 1
    if n_channels == 1 and writer.format_name() in ("hdr", "webp"):  # They have no grey.
        pages, n_channels = pages.repeat(3, -1), 3
    if pages.dtype.name in ("int64", "uint64"):  # No format has them.
        pages = pages.astype(float)
    own_type = oiio.ImageBuf(np.zeros((1, 1, 1), _known_type(pages.dtype))).pixeltype
    spec = oiio.ImageSpec(width, height, n_channels, own_type)
    if writer.format_name() == "pnm":  # It would pick PPM or PFM by the type, not the name.
        integers = "uint8" if pages.dtype == np.uint8 else "uint16"
        spec.set_format("float" if name.lower().endswith(".pfm") else integers)
    spec.attribute(_ALPHA_AS_STORED, 1)
    if len(channel_names) == n_channels:
        spec.channelnames = tuple(channel_names)
        spec.alpha_channel = list(channel_names).index("A") if "A" in channel_names else -1

    def require(has_succeeded: bool) -> None:
        if not has_succeeded:
            raise ValueError(f"{name}: {_line(writer.geterror())}")

    try:
        require(writer.open(str(target), (spec,) * n_pages if n_pages > 1 else spec))
        stored = writer.spec().format
        if stored.size() < own_type.size():
            warnings.warn(f"{name}: this format holds {stored}, not {own_type}", stacklevel=1)
        keeps_range = stored == own_type or str(stored) in ("half", "float", "double")
        for index, page in enumerate(pages):
            require(index == 0 or writer.open(str(target), spec, "AppendSubimage"))
            shown = page if keeps_range or to_shades is None else to_shades(page)
            require(writer.write_image(np.ascontiguousarray(shown, _known_type(shown.dtype))))
    finally:
        is_closed = writer.close()
    require(is_closed)


def _known_type(dtype: np.dtype[Any]) -> Any:
    """On Windows NumPy's 32-bit integers are C's `long`, which OpenImageIO takes for 64 bits."""
    return {"int32": np.intc, "uint32": np.uintc}.get(dtype.name, dtype)


def _line(message: str) -> str:
    return "; ".join(dict.fromkeys(message.splitlines()))[:400]
