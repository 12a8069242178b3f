"""An input encoding followed by a network, on NumPy arrays."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tinyenc import _core
from tinyenc._encoding import Encoding
from tinyenc._function import Function
from tinyenc.config import _factory

if TYPE_CHECKING:
    from tinyenc._arrays import Array


class Layer(NamedTuple):
    """Views of one layer's parameters. The layer computes `activation(matrix @ input + bias)`."""

    matrix: Array
    """[outputs, inputs]. A network's inputs and outputs are padded to a multiple of 16."""
    bias: Array | None
    """[outputs], or None in a network without `use_bias`."""


class Model(Function):
    """An encoding and then a network, as one immutable function. `tinyenc.create_model` makes one.

    Its calls and their options are those of an `Encoding`. Its flat parameters are the matrices,
    then the biases, then the encoding's tables.

        model = tinyenc.create_model(3, 1, {"encoding": {"otype": "HashGrid"}, "network": {}})
        y = model.forward(x, model.init_params())  # [..., 3] to [..., 1]
    """

    __module__ = "tinyenc"
    __slots__ = ()

    def __init__(self, native: _core.Model, *misplaced: object) -> None:
        if misplaced or not isinstance(native, _core.Model):
            raise TypeError(
                "a Model is made by tinyenc.create_model(n_input_dims, n_output_dims, config)"
            )
        self._native = native

    @property
    def encoding(self) -> Encoding:
        """The encoding, with its output padded as the first layer reads it."""
        return Encoding(self._native.encoding)

    def layers(self, params: Array) -> list[Layer]:
        """Each layer's matrix and bias, as views of `params`, which is an array or a tensor."""
        if not hasattr(params, "shape"):
            raise TypeError(f"params: expected an array, got {type(params).__name__}")
        if tuple(params.shape) != (self.n_params,):
            raise ValueError(f"params: expected shape [{self.n_params}], got {list(params.shape)}")
        return [
            Layer(
                params[matrix : matrix + rows * columns].reshape(rows, columns),
                None if bias is None else params[bias : bias + rows],
            )
            for rows, columns, matrix, bias, _ in self._native.layers
        ]

    def __getstate__(self) -> tuple[int, int, str]:
        return self.n_input_dims, self.n_output_dims, self._native.hyperparams

    def __setstate__(self, state: tuple[int, int, str]) -> None:
        self._native = _factory.parse_model(*state)

    def __repr__(self) -> str:
        config = self.hyperparams()
        return self._described(f"Model {config['encoding']['otype']}, {config['network']['otype']}")


def create_model(
    n_input_dims: int, n_output_dims: int, config: Any, *, strict: bool = False
) -> Model:
    """Builds the model that a whole tiny-cuda-nn config describes.

    `config` has the sections "encoding" and "network"; an "encoding" of None gives a bare network.
    A bad config raises `ConfigError`. A doubtful one, such as one that lacks a section, gives a
    `ConfigWarning`, or with `strict` an error.
    """
    return Model(_factory.build_model(n_input_dims, n_output_dims, config, strict=strict))


def check_model(argument: str, model: object) -> None:
    if not isinstance(model, Encoding | Model):
        raise TypeError(
            f"{argument}: expected a tinyenc.Encoding or Model, got {type(model).__name__}"
        )


def with_network(encoding: Encoding, network: Mapping[str, Any], n_output_dims: int) -> Model:
    """Joins an encoding and a canonical network config, both of which have had their warnings."""
    config = json.dumps({"encoding": encoding.hyperparams(), "network": network})
    return Model(_factory.parse_model(encoding.n_input_dims, n_output_dims, config))
