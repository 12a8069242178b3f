"""An input encoding followed by a network, on NumPy arrays."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tinyenc import _core
from tinyenc._encoding import Encoding
from tinyenc._function import Function
from tinyenc._results import Layer
from tinyenc.config import _factory

if TYPE_CHECKING:
    from tinyenc._arrays import Array


class Model(Function):
    """An encoding followed by a network, as one function. `tinyenc.create_model` makes one.

    Like an `Encoding` it is immutable and holds no parameters, and it has the same calls. Its flat
    parameters are the matrices, then the biases, then the encoding's tables.

    Example:
        >>> config = {"encoding": {"otype": "OneBlob"}, "network": {"n_neurons": 16}}
        >>> model = tinyenc.create_model(3, 1, config)
        >>> model.forward(np.zeros((100, 3), np.float32), model.init_params()).shape
        (100, 1)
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
        """The model's `Encoding`, with its output padded as the first layer reads it."""
        return Encoding(self._native.encoding)

    def layers(self, params: Array) -> list[Layer]:
        """Finds each layer's matrix and bias in the flat parameters.

        Args:
            params: The [n_params] parameters, as an array or a tensor.

        Returns:
            A `Layer` for each, from the first to the last. Its arrays are views of `params`.

        Raises:
            ValueError: `params` has the wrong shape.
            TypeError: `params` is not an array.

        Example:
            >>> network = {"n_neurons": 64, "n_hidden_layers": 2}
            >>> model = tinyenc.create_model(3, 1, {"encoding": None, "network": network})
            >>> [layer.matrix.shape for layer in model.layers(model.init_params())]
            [(64, 16), (64, 64), (16, 64)]
        """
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
        return self._repr(f"Model {config['encoding']['otype']}, {config['network']['otype']}")


def create_model(
    n_input_dims: int, n_output_dims: int, config: Any, *, strict: bool = False
) -> Model:
    """Builds the model that a whole tiny-cuda-nn config describes.

    Args:
        n_input_dims: The number of coordinates of a point.
        n_output_dims: The number of outputs for a point.
        config: A mapping with the sections "encoding" and "network". An "encoding" of None gives a
            network alone.
        strict: Whether a warning about the config counts as an error.

    Returns:
        A `Model`.

    Raises:
        ConfigError: The config is not valid. A doubtful one, such as one that lacks a section,
            gives a `ConfigWarning`.

    Example:
        >>> grid = {"otype": "HashGrid", "n_levels": 2}
        >>> mlp = {"otype": "FullyFusedMLP", "n_neurons": 64, "n_hidden_layers": 2}
        >>> tinyenc.create_model(3, 1, {"encoding": grid, "network": mlp})
        <tinyenc.Model Grid, FullyFusedMLP: 3 -> 1, 79,872 parameters>
    """
    return Model(_factory.build_model(n_input_dims, n_output_dims, config, strict=strict))


def check_model(argument: str, model: object) -> None:
    if not isinstance(model, Encoding | Model):
        remedy = "; save it, and read the file with tinyenc.load_model"
        raise TypeError(
            f"{argument}: expected a tinyenc.Encoding or Model, got {type(model).__name__}"
            + (remedy if hasattr(model, "save") else "")
        )


def with_network(encoding: Encoding, network: Mapping[str, Any], n_output_dims: int) -> Model:
    """Joins an encoding and a canonical network config, both of which have had their warnings."""
    config = json.dumps({"encoding": encoding.hyperparams(), "network": network})
    return Model(_factory.parse_model(encoding.n_input_dims, n_output_dims, config))
