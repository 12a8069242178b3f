"""The named tuples that encodings and models return."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tinyenc._arrays import Array


class Level(NamedTuple):
    """Describes one level of a Grid or a Permuto. `Encoding.levels` lists these.

    A level is a table, whose values are `params[offset : offset + rows * n_features]`.

    Attributes:
        scale: What the inputs are multiplied by at this level. Where the axes differ, it is the
            largest.
        resolution: The number of vertices along an axis, or a tuple of them where the axes differ.
            It is None for a Permuto, whose lattice has no bounds.
        rows: The number of rows in the table.
        offset: The index of the table's first value in the flat parameters.
        hashed: Whether a hash picks the row of a vertex, so that several vertices may share one.
        n_features: The number of values in a row, and of outputs that this level gives.
        n_input_dims: The number of coordinates that this level reads.

    Examples:
        >>> grid = tinyenc.create(3, {"otype": "HashGrid", "n_levels": 2})
        >>> [(level.resolution, level.rows, level.offset) for level in grid.levels]
        [(16, 4096, 0), (32, 32768, 8192)]
    """

    scale: float
    resolution: int | tuple[int, ...] | None
    rows: int
    offset: int
    hashed: bool
    n_features: int
    n_input_dims: int


class _MatrixAndBias(NamedTuple):
    matrix: Array
    bias: Array | None


class Layer(_MatrixAndBias):
    """Views of one layer's parameters, as `Model.layers` gives them.

    The layer computes `activation(matrix @ input + bias)`. It unpacks as `matrix, bias`.

    Attributes:
        matrix: The [outputs, inputs] weights. The first layer's inputs and the last layer's outputs
            are padded to a multiple of 16. A layer in `skips` has the encoding's columns last.
        bias: The [outputs] biases, or None in a network without `use_bias`.
        gain: The [outputs] gains, or None in a network without `weight_norm`. With gains, the layer
            computes with each row of `matrix` scaled to the length of its gain.
    """

    gain: Array | None = None


class Gradients(NamedTuple):
    """The result of `Encoding.backward`. A gradient that `wrt` did not name is None.

    Attributes:
        dx: The gradient with respect to the points, as [..., n_input_dims].
        dparams: The gradient with respect to the parameters, as [n_params].
    """

    dx: Array | None
    dparams: Array | None


class SecondGradients(NamedTuple):
    """The result of `Encoding.double_backward`. A gradient that `wrt` did not name is None.

    Attributes:
        dx: The gradient with respect to the points, as [..., n_input_dims].
        dparams: The gradient with respect to the parameters, as [n_params].
        dy: The gradient with respect to the argument `dy`, as [..., n_output_dims].
    """

    dx: Array | None
    dparams: Array | None
    dy: Array | None
