"""The records in which arrays and options cross to the core. Each mirrors a struct of the C++ API.

An array is an address, which the caller keeps alive and in range. A type is one of the core's
codes, such as `_core.FLOAT32`.
"""

from typing import NamedTuple

from tinyenc import _core


class View(NamedTuple):
    """A [points, features] array. Its strides count elements."""

    address: int
    dtype: int
    n_points: int
    n_features: int
    point_stride: int
    feature_stride: int


class Params(NamedTuple):
    """The flat parameters, and the address of their gradient if one is wanted."""

    address: int
    dtype: int
    size: int
    gradient: int = 0
    accumulate: bool = False


class Direction(NamedTuple):
    """A direction to differentiate along. A part that is left out is zero."""

    x: View | None = None
    params: int = 0
    dy: View | None = None


class Request(NamedTuple):
    """The arrays of one of the four operations, such as `_core.FORWARD`."""

    operation: int
    x: View
    params: Params
    direction: Direction = Direction()
    dy: View | None = None
    y: View | None = None
    """Takes the output, or its derivative along the direction."""
    dx: View | None = None
    tape: View | None = None


class Call(NamedTuple):
    """Where and how a call runs."""

    device: int = _core.CPU
    stream: int = 0
    max_level: float | None = None
    deterministic: bool = False
    n_threads: int = 0
    """With 0, there is one for each core."""
    network_dtype: int = _core.FLOAT32
    loss_scale: float = 1.0


class ParamsLayout(NamedTuple):
    """The flat parameters that an optimizer trains, and how many others it counts around them."""

    size: int
    matrices: tuple[int, ...] = ()
    """The sizes of the matrices, which come first. The rest belongs to tables."""
    n_before: int = 0
    n_after: int = 0
