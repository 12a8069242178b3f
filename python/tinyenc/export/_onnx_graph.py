"""An array library for the portable route that computes nothing, and records ONNX operators."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

OPSET = 18

_TYPE_CODES: dict[type[np.generic], int] = {np.float32: 1, np.int32: 6}
_serial_numbers = itertools.count()


def _binary(operator: str, dtype: DTypeLike | None = None, *, is_reflected: bool = False) -> Any:
    def method(value: Value, other: Value | float) -> Value:
        operands = [value, _like(value, other)]
        return _node(operator, *(operands[::-1] if is_reflected else operands), dtype=dtype)

    return method


class Value:
    """A node of the graph: the result of an operator, a constant, or else the graph's input."""

    def __init__(
        self,
        dtype: DTypeLike,
        operator: str | None = None,
        inputs: Sequence[Value] = (),
        attributes: dict[str, Any] | None = None,
        constant: NDArray[Any] | None = None,
    ) -> None:
        self.dtype = np.dtype(dtype)
        self.operator, self.inputs, self.attributes = operator, inputs, attributes or {}
        self.constant = constant
        self.serial_number = next(_serial_numbers)

    __add__, __radd__ = _binary("Add"), _binary("Add", is_reflected=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", is_reflected=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", is_reflected=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", is_reflected=True)
    __lt__, __gt__, __eq__ = (_binary(name, bool) for name in ("Less", "Greater", "Equal"))

    def __neg__(self) -> Value:
        return _node("Neg", self)

    def __getitem__(self, key: Any) -> Value:
        if self.constant is not None:
            return _constant(self.constant[key], self.dtype)
        keys = key if isinstance(key, tuple) else (key,)
        value = self
        # From the last axis on, so that dropping one does not renumber those still to come.
        for axis, each in reversed(list(enumerate(k for k in keys if k is not None))):
            if isinstance(each, int):
                value = _node("Gather", value, _sizes(each), axis=axis)
            elif each != slice(None):
                bounds = each.start or 0, 2**31 - 1 if each.stop is None else each.stop, axis
                value = _node("Slice", value, *(_sizes([bound]) for bound in bounds))
        kept = [each for each in keys if not isinstance(each, int)]
        new_axes = [axis for axis, each in enumerate(kept) if each is None]
        return _node("Unsqueeze", value, _sizes(new_axes)) if new_axes else value


def _node(
    operator: str, *inputs: Value, dtype: DTypeLike | None = None, **attributes: Any
) -> Value:
    return Value(inputs[0].dtype if dtype is None else dtype, operator, inputs, attributes)


def _constant(values: ArrayLike, dtype: DTypeLike) -> Value:
    return Value(dtype, constant=np.asarray(values, dtype))


def _sizes(values: ArrayLike) -> Value:
    return _constant(values, np.int64)


def _like(model: Value, value: Value | float) -> Value:
    return value if isinstance(value, Value) else _constant(value, model.dtype)


def _cast(dtype: type[np.generic], value: Value) -> Value:
    is_same = value.dtype == dtype
    return value if is_same else _node("Cast", value, dtype=dtype, to=_TYPE_CODES[dtype])


def _unary(operator: str) -> Callable[[Value], Value]:
    return staticmethod(functools.partial(_node, operator))


class Recorder:
    """A `Namespace` in float32. It cuts and shapes constants at once, so matrices stay matrices."""

    is_double, is_for_onnx = False, True
    floor, round, sqrt, exp, sin, cos = map(_unary, ("Floor", "Round", "Sqrt", "Exp", "Sin", "Cos"))
    tanh, sigmoid, relu = map(_unary, ("Tanh", "Sigmoid", "Relu"))
    to_real = to_single = staticmethod(functools.partial(_cast, np.float32))
    to_integer = staticmethod(functools.partial(_cast, np.int32))

    def reals(self, values: ArrayLike) -> Value:
        return _constant(values, np.float32)

    def integers(self, values: ArrayLike) -> Value:
        return _constant(values, np.int32)

    def zeros_like(self, array: Value) -> Value:
        return _node("Expand", _like(array, 0), _node("Shape", array, dtype=np.int64))

    def stop_gradient(self, array: Value) -> Value:
        return array

    def log1p(self, array: Value) -> Value:
        return _node("Log", array + 1.0)

    def where(self, condition: Value, if_true: Any, if_false: Any) -> Value:
        typed = if_true if isinstance(if_true, Value) else if_false
        choices = _like(typed, if_true), _like(typed, if_false)
        return _node("Where", condition, *choices, dtype=typed.dtype)

    def reshape(self, array: Value, shape: Sequence[int]) -> Value:
        if array.constant is not None:
            return _constant(array.constant.reshape(shape), array.dtype)
        return _node("Reshape", array, _sizes(shape))

    def permute(self, array: Value, axes: Sequence[int]) -> Value:
        return _node("Transpose", array, perm=axes)

    def concatenate(self, arrays: Sequence[Value], axis: int) -> Value:
        return _node("Concat", *arrays, axis=axis) if len(arrays) > 1 else arrays[0]

    def split(self, vector: Value, sizes: Sequence[int]) -> list[Value]:
        ends = itertools.accumulate(sizes)
        return [vector[end - size : end] for size, end in zip(sizes, ends, strict=True)]

    def sum(self, array: Value, axis: int) -> Value:
        return _node("ReduceSum", array, _sizes([axis]), keepdims=0)

    def take(self, table: Value, rows: Value) -> Value:
        return _node("Gather", table, rows)

    def linear(self, x: Value, matrix: Value) -> Value:
        return _node("Gemm", x, matrix, transB=1)


def needed_for(output: Value) -> list[Value]:
    """The output and all that it is made of, each after its inputs."""
    found, waiting = {}, [output]
    while waiting:
        value = waiting.pop()
        if value.serial_number not in found:
            found[value.serial_number] = value
            waiting += value.inputs
    return [found[number] for number in sorted(found)]
