"""Reads and writes NIfTI volumes, through nibabel."""

from __future__ import annotations

import gzip
import math
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from tinyenc._atomic import replacing
from tinyenc.fitting._data import Data, check_size, checked
from tinyenc.fitting._extras import library

SUFFIXES = (".nii", ".nii.gz")


def read_nifti(path: str) -> Data:
    """The values after the file's scaling. All axes past the third are channels."""
    nibabel = library("nibabel", "volumes")
    # `nibabel.load` would look for another file if the name's suffix is in mixed case.
    with nibabel.openers.ImageOpener(path) as file:
        is_second = nibabel.Nifti2Header.may_contain_header(
            file.read(nibabel.Nifti2Header.sizeof_hdr)
        )
        image = (nibabel.Nifti2Image if is_second else nibabel.Nifti1Image).from_stream(file.fobj)
        check_size("the volume", image.shape)
        values = np.asarray(image.dataobj)
    if values.dtype.names:  # RGB or RGBA
        values = structured_to_unstructured(values)
    sides = (*image.shape, 1, 1)[:3]
    volume = checked("the volume", values).reshape(*sides, -1)
    return Data("volume", volume, nifti_header=image.header.binaryblock.hex())


def check_nifti() -> None:
    library("nibabel", "volumes")


def write_nifti(path: str, volume: NDArray[Any], stored_header: str | None) -> None:
    """Writes [i, j, k, channels]. The data's header gives the affine and the units of its axes."""
    nibabel = library("nibabel", "volumes")
    values = volume[..., 0] if volume.shape[3] == 1 else volume
    if stored_header is None:
        is_second = max(values.shape) >= 2**15  # NIfTI-1 has 16 bits for each side.
        image = (nibabel.Nifti2Image if is_second else nibabel.Nifti1Image)(values, np.eye(4))
    else:
        block = bytes.fromhex(stored_header)
        is_second = len(block) == nibabel.Nifti2Header.sizeof_hdr
        image_class = nibabel.Nifti2Image if is_second else nibabel.Nifti1Image
        try:
            header = image_class.header_class(block)
        except (nibabel.wrapstruct.WrapStructError, nibabel.spatialimages.HeaderDataError) as error:
            raise ValueError(f"the checkpoint's NIfTI header is not valid: {error}") from error
        if math.prod(header.get_data_shape()) == volume.size:
            values = volume.reshape(header.get_data_shape())
        image = image_class(values, None, header)
        image.set_data_dtype(values.dtype)
    with replacing(path) as temporary, temporary.open("wb") as file:
        if path.lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:
                image.to_stream(packed)
        else:
            image.to_stream(file)
