"""The portable route in PyTorch: a model as PyTorch's own operators."""

from __future__ import annotations

import contextlib
import functools
import sys
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, DTypeLike
from torch import Tensor
from torch.nn import functional

from tinyenc.portable import _model
from tinyenc.torch._internals import (
    is_autocast_on,
    is_compiling,
    is_exporting,
    is_in_torch_func,
    is_traced,
    is_tracing,
)
from tinyenc.torch._native.core_calls import Settings
from tinyenc.torch._native.model_text import model_of
from tinyenc.torch._native.registration import define, library

# The tracer warns of every constant and every check of a width, though none depends on the input.
warnings.filterwarnings("ignore", category=torch.jit.TracerWarning, module=r"tinyenc\.")  # type: ignore[attr-defined]


def is_needed(params: Tensor) -> bool:
    """Whether the core cannot run on this device, or a program is being made to run without it."""
    # ROCm calls itself CUDA. The meta device runs nothing, and the operators know their shapes.
    if not (params.is_cpu or params.is_meta or (params.is_cuda and torch.version.hip is None)):
        return True
    return not is_compiling() and (is_tracing() or _is_exporting_onnx())


def evaluate(x: Tensor, params: Tensor, *settings: Any) -> Any:
    """Takes and gives what the operator `tinyenc::model` does."""
    model, dtype, max_level, _ = settings
    # `_forward` asks the core for the model's structure, which `torch.compile` cannot follow.
    # Behind an operator, the compiler only records the tensor operations that result.
    return (_operator if is_compiling() else _forward)(x, params, model, max_level).to(dtype)


def can_differentiate() -> bool:
    """Whether a backward pass may run inside this call.

    Under `torch.jit.trace` it would pin the batch size to the example's, and `torch.export` refuses
    it.
    """
    return is_compiling() or not (is_tracing() or is_traced())


def value_and_gradient(x: Tensor, params: Tensor, dy: Tensor, _tape: None, *settings: Any) -> Any:
    y, pull_back = torch.func.vjp(lambda points: evaluate(points, params, *settings), x)[:2]
    return y, pull_back(dy)[0]


def for_higher_orders(settings: Settings, x: Tensor, params: Tensor) -> Any:
    """The output in the real type, for derivatives that continue the core's.

    No setting of PyTorch may change those, so the products are in float64, which autocast and TF32
    leave alone in every pass.
    """
    return _run(_Torch(x, torch.float64), settings.model, x, params, settings.max_level)


def _forward(x: Tensor, params: Tensor, model: str, max_level: Tensor | None) -> Tensor:
    kind = x.device.type
    with torch.autocast(kind, enabled=False) if is_autocast_on(kind) else contextlib.nullcontext():
        y = _run(_Torch(x, x.dtype), model, x, params, max_level)
    if torch.is_grad_enabled() and not (is_tracing() or is_traced()):
        # As on the native route, both inputs get a gradient even if the output ignores them. An
        # empty sine keeps that true at every order.
        if model_of(model).n_params == 0:
            y = y + params.sum()
        if x.requires_grad:
            y = y + x[:, :0].sin().sum()
    return y


_operator = define("portable(Tensor x, Tensor params, str model, Tensor? max_level) -> Tensor")
library.impl(_operator, _forward, "CompositeImplicitAutograd")


def _run(xp: Any, model: str, x: Tensor, params: Tensor, max_level: Tensor | None) -> Tensor:
    y: Tensor = _model.evaluate(xp, model_of(model), x, xp.to_real(params), max_level)
    return y.contiguous()


def _is_exporting_onnx() -> bool:
    onnx = sys.modules.get("torch.onnx")  # It is slow to import, and loaded if it is at work.
    return onnx is not None and bool(onnx.is_in_onnx_export())


class _Torch:
    """A `Namespace` with the device and the type of `like`."""

    zeros_like, stop_gradient = staticmethod(torch.zeros_like), staticmethod(Tensor.detach)
    floor, round, sqrt = map(staticmethod, (torch.floor, torch.round, torch.sqrt))
    exp, log1p, sin, cos = map(staticmethod, (torch.exp, torch.log1p, torch.sin, torch.cos))
    tanh, sigmoid, relu = map(staticmethod, (torch.tanh, torch.sigmoid, torch.relu))
    reshape, permute = staticmethod(torch.reshape), staticmethod(torch.permute)
    sum = staticmethod(torch.sum)

    def __init__(self, like: Tensor, products: torch.dtype) -> None:
        self._real, self._products, self._device = like.dtype, products, like.device
        self.is_double = like.dtype == torch.float64
        # What `torch.export` or `torch.jit.trace` records may be converted later.
        self.is_for_onnx = _is_exporting_onnx() or is_tracing() or is_exporting()
        # A stand-in that a tracer makes must not outlive its trace.
        is_real = type(torch.empty(0, device="cpu")) is Tensor and not is_tracing()
        self._make = _kept_constant if is_real else _constant

    def _constant(self, values: ArrayLike, dtype: DTypeLike) -> Tensor:
        array = np.asarray(values, dtype)
        return self._make(array.tobytes(), array.dtype.name, array.shape, self._device)

    def reals(self, values: ArrayLike) -> Tensor:
        return self._constant(values, np.float64 if self.is_double else np.float32)

    def integers(self, values: ArrayLike) -> Tensor:
        return self._constant(values, np.int32)

    def to_real(self, array: Tensor) -> Tensor:
        return array if array.dtype == self._real else array.to(self._real)

    def to_single(self, array: Tensor) -> Tensor:
        return array.float()

    def to_integer(self, array: Tensor) -> Tensor:
        return array.int()

    def where(self, condition: Tensor, if_true: Any, if_false: Any) -> Tensor:
        # Exporters give a Python number a type of their own choosing.
        typed = if_true if isinstance(if_true, Tensor) else if_false
        make = self.reals if typed.is_floating_point() else self.integers
        a, b = (each if isinstance(each, Tensor) else make(each) for each in (if_true, if_false))
        return torch.where(condition, a, b)

    def concatenate(self, arrays: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat(list(arrays), axis) if len(arrays) > 1 else arrays[0]

    def split(self, vector: Tensor, sizes: Sequence[int]) -> Sequence[Tensor]:
        return torch.split(vector, list(sizes)) if len(sizes) > 1 else [vector]

    def take(self, table: Tensor, rows: Tensor) -> Tensor:
        if is_in_torch_func():  # In older releases, `vmap` takes only int64 rows.
            rows = rows.long()
        # The gradient of `table[rows]` sorts the rows, where this one only adds.
        return table.index_select(0, rows.reshape(-1)).view(*rows.shape, *table.shape[1:])

    def linear(self, x: Tensor, matrix: Tensor) -> Tensor:
        if self._products == self._real:
            return functional.linear(x, matrix)
        return functional.linear(x.to(self._products), matrix.to(self._products)).to(self._real)


def _constant(data: bytes, dtype: str, shape: tuple[int, ...], device: torch.device) -> Tensor:
    values = np.frombuffer(data, dtype).reshape(shape).tolist()
    return torch.tensor(values, dtype=getattr(torch, dtype), device=device)


@functools.cache
def _kept_constant(data: bytes, dtype: str, shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Makes a constant once, and keeps it for good.

    Copying it to a GPU on every call would wait for that GPU. A CUDA graph could not capture the
    copy either, and goes on reading the tensor for as long as it is replayed.
    """
    # A tensor made in inference mode or under `torch.func` is of no use afterwards. Those belong to
    # a thread, so a new one is free of them.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_constant, data, dtype, shape, device).result()
