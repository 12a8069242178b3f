"""Packs the weights of `torch.nn.Linear` layers as a model's network holds them."""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.utils import parametrize

from tinyenc import _core
from tinyenc._model import AnyModel


def packed(model: AnyModel, linears: Iterable[torch.nn.Linear]) -> Tensor:
    """The parameters that come before the encoding's, in float64 on the CPU."""
    if not isinstance(linears, Iterable) or isinstance(linears, Tensor):
        raise TypeError(
            f"linears: expected a list of torch.nn.Linear, got {type(linears).__name__}"
        )
    linears, layers = list(linears), model._native.layers
    for index, linear in enumerate(linears):
        if not isinstance(linear, torch.nn.Linear):
            raise TypeError(
                f"linears[{index}]: expected a torch.nn.Linear, got {type(linear).__name__}"
            )
    if len(linears) != len(layers):
        raise ValueError(
            f"linears: expected {len(layers)} layers, as the module has, got {len(linears)}"
        )

    values = torch.zeros(
        model.n_params - model.encoding.n_params, dtype=torch.float64, device="cpu"
    )
    for index, (layer, linear) in enumerate(zip(layers, linears, strict=True)):
        name = f"linears[{index}]"
        matrix, gains = _weights_of(linear, keeps_gains=layer.gain_offset is not None)
        own = values.narrow(0, layer.matrix_offset, layer.width * layer.n_inputs)
        own.view(layer.width, layer.n_inputs)[:, _columns(name, model._native, layer, matrix)] = (
            matrix
        )
        if layer.gain_offset is not None:
            values.narrow(0, layer.gain_offset, layer.width).copy_(gains)
        if linear.bias is not None:
            if layer.bias_offset is None:
                raise ValueError(f"{name}: it has a bias, so set use_bias in the network's config")
            values.narrow(0, layer.bias_offset, layer.width).copy_(_plain(linear.bias))
    return values


def _plain(tensor: Tensor) -> Tensor:
    return tensor.detach().cpu().double()


def _weights_of(linear: torch.nn.Linear, keeps_gains: bool) -> tuple[Tensor, Tensor]:
    """The matrix to store, and the length that each of its rows stands for."""
    if (parts := _weight_norm_of(linear)) is None:
        matrix = _plain(linear.weight)
    else:
        gains, directions = map(_plain, parts)
        if keeps_gains and gains.shape == (len(directions), 1):
            return directions, gains[:, 0]
        # The older weight norm refreshes `weight` only in a call, so that may be stale.
        lengths = directions.square().sum_to_size(gains.shape).sqrt()
        matrix = directions * gains / lengths.where(lengths != 0, 1.0)
    return matrix, matrix.square().sum(1).sqrt()


def _weight_norm_of(linear: torch.nn.Linear) -> tuple[Tensor, Tensor] | None:
    """The g and the v of a layer that has either of PyTorch's two weight norms."""
    state = dict(linear.named_parameters())
    if "weight_g" in state:
        return state["weight_g"], state["weight_v"]
    if parametrize.is_parametrized(linear, "weight"):
        steps = linear.get_submodule("parametrizations.weight").children()
        if [type(step).__name__ for step in steps] == ["_WeightNorm"]:
            gains, directions = (state[f"parametrizations.weight.original{i}"] for i in (0, 1))
            return gains, directions
    return None


def _columns(name: str, model: _core.Model, layer: _core.LayerLayout, matrix: Tensor) -> list[int]:
    """Where the matrix's columns go. Its width tells how much padding it reads."""
    padding = model.padding_features if layer.n_from_encoding else []
    added = padding[len(padding) - model.n_added_features :]
    shapes: dict[tuple[int, ...], list[int]] = {}
    for left_out in (padding, added, []):
        shapes[layer.width, layer.n_inputs - len(left_out)] = left_out
    if (found := tuple(matrix.shape)) not in shapes:
        rows, columns = next(iter(shapes))
        is_skip = layer.n_from_previous and layer.n_from_encoding
        raise ValueError(
            f"{name}: expected a weight of the shape [{rows}, {columns}], got {list(found)}"
            + ("; a skip reads the previous layer and then the encoding" if is_skip else "")
        )
    skipped = {layer.n_from_previous + feature for feature in shapes[found]}
    return [column for column in range(layer.n_inputs) if column not in skipped]
