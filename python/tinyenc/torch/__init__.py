"""The modules of tiny-cuda-nn's PyTorch binding, on the CPU and on NVIDIA GPUs.

`import tinyenc.torch as tcnn` takes the place of `import tinycudann as tcnn`. Beside those modules,
this package has tiny-cuda-nn's trainer, losses and optimizers, and convolutions of point clouds.
"""

import gc
import os
from typing import Any

from tinyenc.torch import _check_version  # noqa: F401

# isort: split
from torch.types import Device

from tinyenc.torch._convolution.functions import (
    continuous_conv,
    continuous_conv_transpose,
    continuous_conv_workspace_size,
)
from tinyenc.torch._convolution.modules import ContinuousConv, ContinuousConvTranspose
from tinyenc.torch._modules.base import Module
from tinyenc.torch._modules.classes import Encoding, Network, NetworkWithInputEncoding
from tinyenc.torch._modules.field import load_field, save
from tinyenc.torch._native import stored_operators as _stored_operators
from tinyenc.torch._training.loss import Loss
from tinyenc.torch._training.optimizer import Optimizer
from tinyenc.torch._training.trainer import Trainer

__all__ = [
    "ContinuousConv",
    "ContinuousConvTranspose",
    "Encoding",
    "Loss",
    "Module",
    "Network",
    "NetworkWithInputEncoding",
    "Optimizer",
    "Trainer",
    "continuous_conv",
    "continuous_conv_transpose",
    "continuous_conv_workspace_size",
    "free_temporary_memory",
    "load",
    "load_field",
    "save",
    "supports_jit_fusion",
]

_stored_operators.register()


def load(
    path: str | os.PathLike[str],
    *,
    config: Any = None,
    n_input_dims: int | None = None,
    n_output_dims: int | None = None,
    key: str | None = None,
    device: Device = None,
) -> Module | ContinuousConv | ContinuousConvTranspose:
    """Makes a module from a checkpoint, with its network if it has one.

    It reads a convolution's file, and any that `tinyenc.load_model` reads. A file of `Module.save`
    needs only `path`, and a field also the `key` of one module.

    Args:
        path: The file to read.
        config: For a file of tiny-cuda-nn: a mapping with "encoding", "network" or both, or the
            path of a file that holds one.
        n_input_dims: For a file of tiny-cuda-nn: the number of coordinates of a point.
        n_output_dims: For a file of tiny-cuda-nn: the number of the network's outputs.
        key: The name of the module to read, where the file has several.
        device: Where the module goes. By default this is the current GPU, if there is one.

    Returns:
        An `Encoding`, a `Network`, a `NetworkWithInputEncoding` or one of the two convolutions.

    Raises:
        CheckpointError: The file is damaged, or does not fit the arguments.
        OSError: The file cannot be read.

    Examples:
        >>> tcnn.Network(3, 1, {"n_neurons": 16}).save("network.safetensors")
        >>> type(tcnn.load("network.safetensors"))
        <class 'tinyenc.torch.Network'>
    """
    from tinyenc.checkpoint._container import kind_of
    from tinyenc.torch._convolution import modules
    from tinyenc.torch._modules import loading

    return (modules.load if kind_of(path) == "convolution" else loading.load)(
        path, device, config=config, n_input_dims=n_input_dims, n_output_dims=n_output_dims, key=key
    )


def free_temporary_memory() -> None:
    """Collects Python's garbage, for programs that were written for tiny-cuda-nn.

    A module's GPU memory comes from PyTorch, so `torch.cuda.empty_cache()` is what releases it.

    Examples:
        >>> tcnn.free_temporary_memory()
    """
    gc.collect()


def supports_jit_fusion() -> bool:
    """Returns False, for programs that were written for tiny-cuda-nn.

    tinyenc chooses its kernels itself, so a module's `jit_fusion` has nothing to switch.

    Examples:
        >>> tcnn.supports_jit_fusion()
        False
    """
    return False
