"""A model, which is an encoding and then a list of layers. An encoding alone has no layers."""

from __future__ import annotations

import json
import math
import operator
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tinyenc import _core
from tinyenc._calls import NumpyCalls
from tinyenc._checks import level_ratio
from tinyenc._results import Layer, Level
from tinyenc.config import _factory
from tinyenc.config._diagnostics import warn

if TYPE_CHECKING:
    from typing_extensions import Self

    from tinyenc._arrays import Array

DEFAULT_SEED = 1337


class AnyModel(NumpyCalls):
    """The one handle that the package holds. Users get it as an `Encoding` or a `Model`."""

    __slots__ = ()
    _misuse: str

    def __init__(self, native: _core.Model, *misplaced: object) -> None:
        if misplaced or not isinstance(native, _core.Model):
            raise TypeError(self._misuse)
        self._native = native

    @property
    def n_input_dims(self) -> int:
        """The number of coordinates of a point."""
        return self._native.n_input_dims

    @property
    def n_output_dims(self) -> int:
        """The number of outputs for a point."""
        return self._native.n_output_dims

    @property
    def n_params(self) -> int:
        """The number of values in the flat parameters. It is 0 if there is nothing to train."""
        return self._native.n_params

    @property
    def levels(self) -> tuple[Level, ...]:
        """A `Level` for each level of every Grid and Permuto inside, in the parameters' order."""
        return tuple(Level(**level) for level in self._native.levels)

    @property
    def max_level(self) -> float | None:
        """The ratio of each table's levels that are on, in a call that gives none of its own.

        It is None, so all are on, unless `with_max_level` or a checkpoint gave one.
        """
        return self._native.max_level

    def with_max_level(self, ratio: float | None) -> Self:
        """Gives the same model with another `max_level`, which is saved and exported with it.

        Args:
            ratio: Of L levels, counted from 0, those up to `ratio * L` are on. None means all.

        Returns:
            A new model of the same class, which takes the same parameters.

        Raises:
            ValueError: The ratio is not finite.

        Examples:
            >>> grid = tinyenc.create(3, {"otype": "HashGrid", "n_levels": 4})
            >>> grid.with_max_level(0.25).max_level
            0.25
        """
        return type(self)(self._native.with_max_level(level_ratio(ratio)))

    @property
    def encoding(self) -> Encoding:
        """The `Encoding`, with its output padded as the first layer reads it, if there is one."""
        return Encoding(self._native.encoding)

    def layers(self, params: Array) -> list[Layer]:
        """Finds each layer's matrix, bias and gains in the flat parameters.

        Args:
            params: The [n_params] parameters, as an array or a tensor.

        Returns:
            A `Layer` for each, from the first to the last. Its arrays are views of `params`. An
            `Encoding` has none.

        Raises:
            ValueError: `params` has the wrong shape.
            TypeError: `params` is not an array.

        Examples:
            >>> network = {"n_neurons": 64, "n_hidden_layers": 2}
            >>> model = tinyenc.create_model(3, 1, {"encoding": None, "network": network})
            >>> [layer.matrix.shape for layer in model.layers(model.init_params())]
            [(64, 16), (64, 64), (16, 64)]
        """
        if not hasattr(params, "shape"):
            raise TypeError(f"params: expected an array, got {type(params).__name__}")
        if tuple(params.shape) != (self.n_params,):
            raise ValueError(f"params: expected shape [{self.n_params}], got {list(params.shape)}")

        def view(offset: int | None, *shape: int) -> Any:
            return (
                None
                if offset is None
                else params[offset : offset + math.prod(shape)].reshape(shape)
            )

        layers = []
        for layer in self._native.layers:
            matrix = view(layer.matrix_offset, layer.n_outputs, layer.n_inputs)
            layers.append(Layer(matrix, view(layer.bias_offset, layer.n_outputs)))
            layers[-1].gain = view(layer.gain_offset, layer.n_outputs)
        return layers

    def hyperparams(self) -> dict[str, Any]:
        """Gives the canonical config, which has every default filled in and no aliases.

        Returns:
            A new dict. That of a `Model` has the sections "encoding" and "network".

        Examples:
            >>> tinyenc.create(3, {"otype": "OneBlob"}).hyperparams()
            {'otype': 'OneBlob', 'n_bins': 16}
        """
        config: dict[str, Any] = json.loads(self._native.hyperparams)
        return config

    def init_params(self, seed: int = DEFAULT_SEED) -> Array:
        """Draws the initial parameters, which are those of tiny-cuda-nn with the same seed.

        Args:
            seed: An integer from 0 to 2^64 - 1.

        Returns:
            A new float32 array of [n_params].

        Raises:
            ValueError: The seed is out of range.

        Examples:
            >>> grid = tinyenc.create(3, {"otype": "HashGrid", "n_levels": 2})
            >>> grid.init_params(seed=7).shape
            (73728,)
        """
        import numpy as np

        if not 0 <= operator.index(seed) < 2**64:
            raise ValueError(f"seed: expected an integer from 0 to 2^64 - 1, got {seed}")
        params = np.empty(self.n_params, np.float32)
        self._native.init_params(params.ctypes.data, seed)
        return params

    @property
    def _network(self) -> dict[str, Any] | None:
        """The canonical config of the layers, if there are any."""
        return self.hyperparams()["network"] if self._native.layers else None

    @property
    def _has_levels_off(self) -> bool:
        return _core.plan(self._native) != _core.plan(self._native.with_max_level(None))

    def _repr(self, kind: str) -> str:
        level = "" if self.max_level is None else f", max_level={self.max_level}"
        return (
            f"<tinyenc.{kind}: {self.n_input_dims} -> {self.n_output_dims}, "
            f"{self.n_params:,} parameters{level}>"
        )

    def __getstate__(self) -> tuple[Any, ...]:
        """The plain values that determine this model."""
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, AnyModel)
            and self.__getstate__() == other.__getstate__()
            and self._native.is_from_origin == other._native.is_from_origin
        )

    def __hash__(self) -> int:
        return hash(self.__getstate__())


class Encoding(AnyModel):
    """An input encoding: a function of points and parameters. `tinyenc.create` makes one.

    It is immutable and holds no parameters, so threads can share it. It compares, hashes and
    pickles as its config.

    Its calls run on the CPU. A call computes in float64 if `x`, `params`, `dtype` or an array to
    write into is float64, and else in float32. Float64 is many times slower, and NumPy makes it by
    default, so pass float32 points.

    Examples:
        >>> encoding = tinyenc.create(2, {"otype": "Frequency", "n_frequencies": 4})
        >>> encoding.n_input_dims, encoding.n_output_dims, encoding.n_params
        (2, 16, 0)
    """

    __module__ = "tinyenc"
    __slots__ = ()
    _misuse = "an Encoding is made by tinyenc.create(n_input_dims, config)"

    @property
    def alignment(self) -> int:
        """What `n_output_dims` was asked to be a multiple of."""
        return self._native.alignment

    def __getstate__(self) -> tuple[Any, ...]:
        return self.n_input_dims, self._native.hyperparams, self.alignment, self.max_level

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        n_input_dims, config, alignment, *max_level = state  # Older pickles have no max_level.
        native = _core.parse_encoding(n_input_dims, config, alignment)
        self._native = native.with_max_level(max_level[0] if max_level else None)

    def __repr__(self) -> str:
        return self._repr(f"Encoding {self.hyperparams()['otype']}")


class Model(AnyModel):
    """An encoding followed by a network, as one function. `tinyenc.create_model` makes one.

    Like an `Encoding` it is immutable and holds no parameters, and it has the same calls. Its flat
    parameters are the matrices, then the biases, then the gains, then the encoding's tables.

    Examples:
        >>> config = {"encoding": {"otype": "OneBlob"}, "network": {"n_neurons": 16}}
        >>> model = tinyenc.create_model(3, 1, config)
        >>> model.forward(np.zeros((100, 3), np.float32), model.init_params()).shape
        (100, 1)
    """

    __module__ = "tinyenc"
    __slots__ = ()
    _misuse = "a Model is made by tinyenc.create_model(n_input_dims, n_output_dims, config)"

    def __getstate__(self) -> tuple[Any, ...]:
        return self.n_input_dims, self.n_output_dims, self._native.hyperparams, self.max_level

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        n_input_dims, n_output_dims, config, *max_level = state  # As in an `Encoding`.
        native = _core.parse_model(n_input_dims, n_output_dims, config)
        self._native = native.with_max_level(max_level[0] if max_level else None)

    def __repr__(self) -> str:
        config = self.hyperparams()
        return self._repr(f"Model {config['encoding']['otype']}, {config['network']['otype']}")


def create(n_input_dims: int, config: Any, *, strict: bool = False, alignment: int = 1) -> Encoding:
    """Builds the encoding that a tiny-cuda-nn config describes.

    Args:
        n_input_dims: The number of coordinates of a point.
        config: The encoding's config: a mapping such as `{"otype": "HashGrid"}`, or a model of
            `tinyenc.schemas`.
        strict: Whether a warning about the config counts as an error.
        alignment: The output is padded until its width is a multiple of this.

    Returns:
        An `Encoding`.

    Raises:
        ConfigError: The config is not valid. A doubtful one gives a `ConfigWarning`.

    Examples:
        >>> tinyenc.create(3, {"otype": "HashGrid", "n_levels": 2})
        <tinyenc.Encoding Grid: 3 -> 4, 73,728 parameters>
    """
    if isinstance(config, Mapping) and "encoding" in config and "otype" not in config:
        warn('encoding: this looks like a whole config, so pass its section "encoding" instead')
    return Encoding(_factory.build(n_input_dims, config, strict=strict, alignment=alignment))


def canonicalize(n_input_dims: int, config: Any, *, strict: bool = False) -> dict[str, Any]:
    """Gives an encoding's config in its canonical form.

    That form has its defaults filled in, its aliases resolved and its unused keys dropped. The
    arguments and the errors are those of `create`.

    Returns:
        A new dict.

    Examples:
        >>> tinyenc.canonicalize(3, {"otype": "sphericalharmonics"})
        {'otype': 'SphericalHarmonics', 'degree': 4}
    """
    return create(n_input_dims, config, strict=strict).hyperparams()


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

    Examples:
        >>> grid = {"otype": "HashGrid", "n_levels": 2}
        >>> mlp = {"otype": "FullyFusedMLP", "n_neurons": 64, "n_hidden_layers": 2}
        >>> tinyenc.create_model(3, 1, {"encoding": grid, "network": mlp})
        <tinyenc.Model Grid, FullyFusedMLP: 3 -> 1, 79,872 parameters>
    """
    return Model(_factory.build_model(n_input_dims, n_output_dims, config, strict=strict))


def check_model(argument: str, model: object) -> None:
    if not isinstance(model, AnyModel):
        remedy = "; save it, and read the file with tinyenc.load_model"
        raise TypeError(
            f"{argument}: expected a tinyenc.Encoding or Model, got {type(model).__name__}"
            + (remedy if hasattr(model, "save") else "")
        )


def create_silently(n_input_dims: int, config: Any, alignment: int = 1) -> Encoding:
    """For a config that has had its warnings, or that a file holds and its user cannot change."""
    return Encoding(_factory.build(n_input_dims, config, alignment=alignment, silently=True))


def parse_encoding(n_input_dims: int, canonical: str, alignment: int) -> Encoding:
    return Encoding(_core.parse_encoding(n_input_dims, canonical, alignment))


def wrap(native: _core.Model) -> AnyModel:
    """The core's model, in the public class that users expect."""
    return Model(native) if native.layers else Encoding(native)


def with_network(encoding: Encoding, network: Mapping[str, Any], n_output_dims: int) -> Model:
    """Joins an encoding and a canonical network config, both of which have had their warnings."""
    config = json.dumps({"encoding": encoding.hyperparams(), "network": network})
    native = _core.parse_model(encoding.n_input_dims, n_output_dims, config)
    return Model(native.with_max_level(encoding.max_level))
