"""The operators that programs exported by earlier releases call. Each forwards to a model's."""

import functools
from typing import Any

import torch
from torch import Tensor

from tinyenc._model import parse_encoding
from tinyenc.torch._native import derivative_rules
from tinyenc.torch._native.model_text import text_of
from tinyenc.torch._native.registration import define, library

_OPTIONS = "str config, int alignment, ScalarType dtype, Tensor? max_level"


@functools.lru_cache(maxsize=1024)
def _model_text(n_input_dims: int, config: str, alignment: int) -> str:
    return text_of(parse_encoding(n_input_dims, config, alignment))


def _settings(
    x: Tensor, config: str, alignment: int, dtype: torch.dtype, max_level: Tensor | None
) -> tuple[Any, ...]:
    return _model_text(int(x.shape[1]), config, alignment), dtype, max_level, 1.0


def _encode(x: Tensor, params: Tensor, *options: Any) -> Any:
    return derivative_rules.forward_operator.overload(x, params, *_settings(x, *options))


def _derivative(operator: Any, x: Tensor, *rest: Any) -> Any:
    *tensors, config, alignment, dtype, max_level, wanted = rest
    settings = _settings(x, config, alignment, dtype, max_level)
    return operator.overload(x, *tensors, None, *settings, wanted)  # None is the tape.


def register() -> None:
    kernels: dict[str, Any] = {
        f"encode(Tensor x, Tensor params, {_OPTIONS}) -> Tensor": _encode,
        f"encode_backward(Tensor x, Tensor params, Tensor dy, {_OPTIONS}, bool[2] wanted)"
        " -> (Tensor, Tensor)": functools.partial(_derivative, derivative_rules.backward_operator),
        "encode_double_backward(Tensor x, Tensor params, Tensor? dy, Tensor? along_x,"
        f" Tensor? along_params, Tensor? along_dy, {_OPTIONS}, bool[3] wanted)"
        " -> (Tensor, Tensor, Tensor)": functools.partial(
            _derivative, derivative_rules.double_backward_operator
        ),
    }
    for schema, kernel in kernels.items():
        overload = define(schema)
        library.impl(overload, kernel, "CompositeImplicitAutograd")
        library.impl(overload, kernel, "FuncTorchBatched")
