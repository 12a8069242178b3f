"""The two convolution layers. The pickles of release 0.1.0 look for them in this file."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from tinyenc.torch._convolution.layer import Layer
from tinyenc.torch._tensors import device_or_default, from_stored

if TYPE_CHECKING:
    from torch.types import Device


class ContinuousConv(Layer):
    """activation(`continuous_conv` + an optional dense map + bias), from a JSON config.

    `device` is by default the current GPU, if there is one. `strict` makes a config's warnings
    errors. Parameters start as in Open3D, from PyTorch's generator: `kernel` is uniform in ±0.05,
    `bias` is 0, and `dense.weight` is Xavier-uniform.
    """

    __module__ = "tinyenc.torch"
    _transposed = False


class ContinuousConvTranspose(Layer):
    """`ContinuousConv` for `continuous_conv_transpose`: extents belong to the input points."""

    __module__ = "tinyenc.torch"
    _transposed = True


def load(
    path: str | os.PathLike[str], device: Device, **request: Any
) -> ContinuousConv | ContinuousConvTranspose:
    from tinyenc.checkpoint._convolution import load_convolution

    layout, tensors = load_convolution(path, **request)
    is_forward = layout.config["otype"] == "ContinuousConv"
    module = (ContinuousConv if is_forward else ContinuousConvTranspose)(*layout, device="meta")
    device = device_or_default(device)
    state = {name: from_stored(stored, device) for name, stored in tensors.items()}
    module.load_state_dict(state, assign=True)
    return module
