"""A drop-in for `tinycudann`, on the CPU and on NVIDIA GPUs: `import tinyenc.torch as tcnn`."""

import gc
import os
from typing import Any

from tinyenc.torch import _check_version  # noqa: F401

# isort: split
from torch.types import Device

from tinyenc.torch import _old_operators, _old_pickles
from tinyenc.torch._base import Module
from tinyenc.torch._convolution.functions import (
    continuous_conv,
    continuous_conv_transpose,
    continuous_conv_workspace_size,
)
from tinyenc.torch._convolution.modules import ContinuousConv, ContinuousConvTranspose
from tinyenc.torch._field import load_field, save
from tinyenc.torch._loss import Loss
from tinyenc.torch._modules import Encoding, Network, NetworkWithInputEncoding
from tinyenc.torch._optimizer import Optimizer
from tinyenc.torch._trainer import Trainer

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

_old_operators.register()
_old_pickles.register()


def load(
    path: str | os.PathLike[str],
    *,
    config: Any = None,
    n_input_dims: int | None = None,
    n_output_dims: int | None = None,
    key: str | None = None,
    device: Device = None,
) -> Module | ContinuousConv | ContinuousConvTranspose:
    """Makes a module, network included, from a convolution's file or any that `tinyenc.load` reads.

    A file of `Module.save` needs only `path`, and a field's the `key` of one module. A file of
    tiny-cuda-nn also needs its `config` (a dict or a path, with "encoding", "network" or both),
    `n_input_dims` and `n_output_dims`.
    """
    from tinyenc.checkpoint._convolution import holds_convolution
    from tinyenc.torch import _checkpoint
    from tinyenc.torch._convolution import modules

    return (modules.load if holds_convolution(path) else _checkpoint.load)(
        path, device, config=config, n_input_dims=n_input_dims, n_output_dims=n_output_dims, key=key
    )


def free_temporary_memory() -> None:
    """Collects garbage. A module's GPU memory is PyTorch's, which `empty_cache` releases."""
    gc.collect()


def supports_jit_fusion() -> bool:
    """False: tinyenc chooses its kernels itself, so `jit_fusion` has nothing to switch."""
    return False
