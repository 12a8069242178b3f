"""Turns NumPy arrays into the addresses that the core takes, checking them on the way."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tinyenc import _core
from tinyenc._checks import level_ratio
from tinyenc._records import Call, Direction, Params, Request, View

Array: TypeAlias = NDArray[np.floating[Any]]

_TYPE_CODES: dict[np.dtype[Any], int] = {
    np.dtype(np.float16): _core.FLOAT16,
    np.dtype(np.float32): _core.FLOAT32,
    np.dtype(np.float64): _core.FLOAT64,
}


class ArrayCall:
    """The arrays of one call, which are added to it in turn. It keeps converted ones alive.

    A result that the core cannot write, as when its type is not the one computed in or it overlaps
    an input, gets a stand-in that is copied at the end.
    """

    def __init__(
        self,
        native: _core.Model,
        x: ArrayLike,
        params: ArrayLike | None,
        dtype: DTypeLike | None,
        outputs: Iterable[Array | None],
        max_level: float | None,
        deterministic: bool,
        n_threads: int | None,
    ) -> None:
        if n_threads is not None and not 1 <= operator.index(n_threads) < 2**31:
            raise ValueError(f"n_threads: expected a positive integer or None, got {n_threads}")
        self._native = native
        level = level_ratio(max_level)
        self._options = Call(
            max_level=level, deterministic=bool(deterministic), n_threads=n_threads or 0
        )
        self._in_use: list[NDArray[Any]] = []
        self._stand_ins: list[tuple[Array, Array]] = []

        inputs = _floats("x", x)
        if inputs.shape[-1:] != (native.n_input_dims,):
            raise ValueError(
                f"x: expected shape [..., {native.n_input_dims}], got {list(inputs.shape)}"
            )
        if params is None and native.n_params > 0:
            raise ValueError(f"params: expected {native.n_params} values, got None")
        table = _floats("params", np.empty(0, np.float32) if params is None else params)
        _check_shape("params", table, (native.n_params,))

        self._batch = inputs.shape[:-1]
        self._n_points = math.prod(self._batch)
        asked = [out.dtype for out in outputs if isinstance(out, np.ndarray)]
        types = [
            inputs.dtype,
            table.dtype,
            *asked,
            _float_type("output", np.float32 if dtype is None else dtype),
        ]
        self._dtype = np.dtype(np.float64 if any(t.itemsize == 8 for t in types) else np.float32)
        self._table = table
        self._x = self.like_x("x", inputs)
        self._params = self._flat(table, _float_type("params", table.dtype))
        self._arrays: dict[str, Any] = {}

    def run(self, operation: int) -> None:
        request = Request(operation, self._x, self._params, **self._arrays)
        _core.run(self._native, request, self._options, None)
        for result, matrix in self._stand_ins:
            result[...] = matrix.reshape(result.shape)

    def direction(self, x: View | None, params: ArrayLike | None = None) -> None:
        along = Direction(x)
        if params is not None:
            array = _floats("dparams", params)
            _check_shape("dparams", array, self._table.shape)
            # The core takes both in one type, and a float16 table's would round the direction.
            dtype = np.result_type(self._table.dtype, min(array.dtype, self._dtype))
            self._params = self._flat(self._table, dtype)
            along = along._replace(params=self._flat(array, dtype).address)
        self._arrays["direction"] = along

    def upstream(self, dy: ArrayLike) -> None:
        array = _floats("dy", dy)
        dtype = _float_type("dy", array.dtype)
        self._arrays["dy"] = self._read("dy", array, self._native.n_output_dims, dtype)

    def output(self, name: str, out: Array | None, dtype: DTypeLike | None = None) -> Array:
        """A result of any type that is shaped like the outputs: `out`, or else a new array."""
        result = self._result(name, out, (*self._batch, self._native.n_output_dims), dtype)
        self._arrays["y"] = _view(self._writable(result, _float_type(name, result.dtype)))
        return result

    def x_gradient(self, out: Array | None) -> Array:
        result = self._result("dx_out", out, (*self._batch, self._native.n_input_dims), None)
        self._arrays["dx"] = _view(self._writable(result, self._dtype))
        return result

    def params_gradient(self, out: Array | None, accumulate: bool) -> Array:
        result = self._result("dparams_out", out, self._table.shape, None)
        flat = self._writable(result, self._dtype, is_flat=True)
        self._params = self._params._replace(gradient=flat.ctypes.data, accumulate=accumulate)
        return result

    def like_x(self, name: str, values: ArrayLike) -> View:
        return self._read(name, _floats(name, values), self._native.n_input_dims, self._dtype)

    def _flat(self, array: Array, dtype: np.dtype[Any]) -> Params:
        flat = np.require(array, dtype, ["C", "A"])
        self._in_use.append(flat)
        return Params(flat.ctypes.data, _TYPE_CODES[dtype], flat.size)

    def _read(self, name: str, array: Array, width: int, dtype: np.dtype[Any]) -> View:
        _check_shape(name, array, (*self._batch, width))
        matrix = np.require(array.reshape(self._n_points, width), dtype, ["A"])
        self._in_use.append(matrix)
        return _view(matrix)

    def _result(
        self, name: str, out: Array | None, shape: tuple[int, ...], dtype: DTypeLike | None
    ) -> Array:
        if out is None:
            return np.empty(shape, self._dtype if dtype is None else dtype)
        if not isinstance(out, np.ndarray):
            raise TypeError(f"{name}: expected a NumPy array, got {type(out).__name__}")
        _float_type(name, out.dtype)
        if dtype is not None and out.dtype != dtype:
            raise TypeError(f"{name}: expected {np.dtype(dtype)}, got {out.dtype}")
        _check_shape(name, out, shape)
        if not out.flags.writeable:
            raise ValueError(f"{name}: expected a writable array, got a read-only one")
        return out

    def _writable(self, result: Array, dtype: np.dtype[Any], *, is_flat: bool = False) -> Array:
        matrix = result.reshape(1 if is_flat else self._n_points, result.shape[-1])
        overlaps = any(np.may_share_memory(matrix, other) for other in self._in_use)
        has_gaps = is_flat and not matrix.flags.c_contiguous
        if matrix.dtype != dtype or not matrix.flags.aligned or overlaps or has_gaps:
            # Flat gradients may be added to, so their values come along.
            matrix = matrix.astype(dtype, order="C") if is_flat else np.empty(matrix.shape, dtype)
        if not np.may_share_memory(result, matrix):
            self._stand_ins.append((result, matrix))
        self._in_use.append(matrix)
        return matrix


def _float_type(name: str, dtype: DTypeLike) -> np.dtype[Any]:
    native = np.dtype(dtype).newbyteorder("=")
    if native not in _TYPE_CODES:
        raise TypeError(f"{name}: expected float16, float32 or float64, got {np.dtype(dtype)}")
    return native


def _floats(name: str, values: ArrayLike) -> Array:
    array = np.asarray(values)
    _float_type(name, array.dtype)
    return array


def _check_shape(name: str, array: Array, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"{name}: expected shape {list(shape)}, got {list(array.shape)}")


def _view(matrix: Array) -> View:
    n_points, n_features = matrix.shape
    point_stride, feature_stride = (stride // matrix.itemsize for stride in matrix.strides)
    code = _TYPE_CODES[matrix.dtype]
    return View(matrix.ctypes.data, code, n_points, n_features, point_stride, feature_stride)
