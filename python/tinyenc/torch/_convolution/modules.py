"""The two convolution layers. The pickles of release 0.1.0 look for them in this file."""

from __future__ import annotations

import os
from typing import Any

from torch.types import Device

from tinyenc.checkpoint._convolution import load_convolution
from tinyenc.torch._convolution.layer import Convolution
from tinyenc.torch._tensors import device_or_default, from_stored


class ContinuousConv(Convolution):
    """A layer that convolves the features of a point cloud with a small learned grid.

    It computes `activation(continuous_conv(...) + dense(features) + bias)`, as Open3D's layer of
    the same name does. Its initial values come from PyTorch's generator, and are Open3D's too.

    Args:
        in_channels: The number of features of an input point.
        out_channels: The number of features of an output point.
        config: A mapping with keys such as `extent`, `kernel_size` and `activation`.
        device: Where the parameters go. By default this is the current GPU, if there is one.
        strict: Whether a warning about the config counts as an error.

    Attributes:
        kernel: The filter, a parameter of [depth, height, width, in_channels, out_channels]. It
            starts uniform between -0.05 and 0.05.
        bias: An [out_channels] parameter that starts at 0, or None without `use_bias`.
        dense: A `torch.nn.Linear` of each point's own features, which starts Xavier-uniform. It is
            None without `use_dense_layer_for_center`.
        in_channels: The number of features of an input point.
        out_channels: The number of features of an output point.

    Raises:
        ConfigError: The config or a number of channels is not valid.

    Examples:
        >>> layer = tcnn.ContinuousConv(3, 16, {"extent": 0.3}, device="cpu")
        >>> points, colors = torch.rand(200, 3), torch.rand(200, 3)
        >>> layer(colors, points, points[:50]).shape
        torch.Size([50, 16])
    """

    __module__ = "tinyenc.torch"
    _transposed = False


class ContinuousConvTranspose(Convolution):
    """A layer that spreads the features of a point cloud, usually onto a denser one.

    It has the arguments, the attributes and the errors of `ContinuousConv`, but it computes
    `continuous_conv_transpose`. The filters and their extents therefore belong to the input points.

    Examples:
        >>> layer = tcnn.ContinuousConvTranspose(3, 16, {"extent": 0.3}, device="cpu")
        >>> points, colors = torch.rand(200, 3), torch.rand(200, 3)
        >>> layer(colors, points, torch.rand(1000, 3)).shape
        torch.Size([1000, 16])
    """

    __module__ = "tinyenc.torch"
    _transposed = True


def load(
    path: str | os.PathLike[str], device: Device, **request: Any
) -> ContinuousConv | ContinuousConvTranspose:
    layout, tensors = load_convolution(path, **request)
    is_forward = layout.config["otype"] == "ContinuousConv"
    module = (ContinuousConv if is_forward else ContinuousConvTranspose)(*layout, device="meta")
    device = device_or_default(device)
    state = {name: from_stored(stored, device) for name, stored in tensors.items()}
    module.load_state_dict(state, assign=True)
    return module
