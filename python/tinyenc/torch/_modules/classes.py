"""The three modules of tiny-cuda-nn's PyTorch binding."""

from __future__ import annotations

from typing import Any

import torch
from torch.types import Device

from tinyenc._model import DEFAULT_SEED, create, create_model
from tinyenc.torch._modules.base import Module


class Encoding(Module):
    """An input encoding as a PyTorch module, built from its tiny-cuda-nn config.

    Args:
        n_input_dims: The number of coordinates of a point.
        encoding_config: The encoding's config, such as `{"otype": "HashGrid"}`. It decides
            `n_output_dims`.
        seed: Picks the initial parameters, which are those of tiny-cuda-nn with the same seed.
        dtype: The type of the output. By default it is float16 on a GPU and float32 on the CPU.
        device: Where the parameters go. By default this is PyTorch's default device if that is not
            the CPU, and else the current GPU, if there is one.
        strict: Whether a warning about the config counts as an error.

    Raises:
        ConfigError: The config is not valid. A doubtful one gives a `ConfigWarning`.
        ValueError: `seed` or `dtype` is out of range.

    Examples:
        >>> encoding = tcnn.Encoding(3, {"otype": "HashGrid", "n_levels": 4})
        >>> x = torch.rand(100, 3, device=encoding.params.device)
        >>> encoding(x).shape
        torch.Size([100, 8])
    """

    __module__ = "tinyenc.torch"

    def __init__(
        self,
        n_input_dims: int,
        encoding_config: Any,
        seed: int = DEFAULT_SEED,
        dtype: torch.dtype | None = None,
        *,
        device: Device = None,
        strict: bool = False,
    ) -> None:
        encoding = create(n_input_dims, encoding_config, strict=strict)
        super().__init__(encoding, seed, dtype, device, encoding_config=encoding_config)


class NetworkWithInputEncoding(Module):
    """An input encoding followed by a multilayer perceptron, as one PyTorch module.

    Args:
        n_input_dims: The number of coordinates of a point.
        n_output_dims: The number of outputs for a point.
        encoding_config: The encoding's config, such as `{"otype": "HashGrid"}`.
        network_config: The network's config, such as `{"n_neurons": 64, "n_hidden_layers": 2}`.
        seed: Picks the initial parameters, which are those of tiny-cuda-nn with the same seed.
        dtype: The type of the output, and on a GPU that of the network's arithmetic. By default it
            is float16 on a GPU, but float32 on the CPU or with `output_scale` or `output_offset`.
        device: Where the parameters go, as for an `Encoding`.
        strict: Whether a warning about a config counts as an error.

    Raises:
        ConfigError: A config is not valid. A doubtful one gives a `ConfigWarning`.
        ValueError: `seed` or `dtype` is out of range.

    Examples:
        >>> grid = {"otype": "HashGrid", "n_levels": 4}
        >>> mlp = {"otype": "FullyFusedMLP", "n_neurons": 64, "n_hidden_layers": 2}
        >>> model = tcnn.NetworkWithInputEncoding(3, 1, grid, mlp)
        >>> model(torch.rand(100, 3, device=model.params.device)).shape
        torch.Size([100, 1])
    """

    __module__ = "tinyenc.torch"

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        encoding_config: Any,
        network_config: Any,
        seed: int = DEFAULT_SEED,
        *,
        dtype: torch.dtype | None = None,
        device: Device = None,
        strict: bool = False,
    ) -> None:
        config = {"encoding": encoding_config, "network": network_config}
        model = create_model(n_input_dims, n_output_dims, config, strict=strict)
        super().__init__(
            model,
            seed,
            dtype,
            device,
            encoding_config=encoding_config,
            network_config=network_config,
        )


class Network(Module):
    """A multilayer perceptron as a PyTorch module, with no encoding before it.

    Args:
        n_input_dims: The number of inputs.
        n_output_dims: The number of outputs.
        network_config: The network's config, such as `{"n_neurons": 64, "n_hidden_layers": 2}`.
        seed: Picks the initial parameters, which are those of tiny-cuda-nn with the same seed.
        dtype: The type of the output, and on a GPU that of the network's arithmetic. By default it
            is float16 on a GPU, but float32 on the CPU or with `output_scale` or `output_offset`.
        device: Where the parameters go, as for an `Encoding`.
        strict: Whether a warning about a config counts as an error.

    Raises:
        ConfigError: A config is not valid. A doubtful one gives a `ConfigWarning`.
        ValueError: `seed` or `dtype` is out of range.

    Examples:
        >>> network = tcnn.Network(32, 3, {"n_neurons": 64, "n_hidden_layers": 2})
        >>> network(torch.rand(100, 32, device=network.params.device)).shape
        torch.Size([100, 3])
    """

    __module__ = "tinyenc.torch"

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        network_config: Any,
        seed: int = DEFAULT_SEED,
        *,
        dtype: torch.dtype | None = None,
        device: Device = None,
        strict: bool = False,
    ) -> None:
        config = {"encoding": None, "network": network_config}
        model = create_model(n_input_dims, n_output_dims, config, strict=strict)
        super().__init__(model, seed, dtype, device, network_config=network_config)
