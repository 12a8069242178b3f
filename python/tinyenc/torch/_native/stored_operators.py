"""The operators that programs exported by earlier releases call. Each forwards to a model's."""

import functools
from typing import Any

from torch import Tensor

from tinyenc._model import parse_encoding
from tinyenc.torch._native.derivative_rules import (
    backward_operator,
    double_backward_operator,
    forward_operator,
)
from tinyenc.torch._native.model_text import text_of
from tinyenc.torch._native.registration import Operator, define, library

_OPTIONS = "str config, int alignment, ScalarType dtype, Tensor? max_level"


@functools.lru_cache(maxsize=1024)
def _model_text(n_input_dims: int, config: str, alignment: int) -> str:
    return text_of(parse_encoding(n_input_dims, config, alignment))


def _forward_to(operator: Operator, x: Tensor, *others: Any) -> Any:
    n_tensors = [isinstance(each, str) for each in others].index(True)
    config, alignment, dtype, max_level, *wanted = others[n_tensors:]
    tape = [None] if wanted else []
    settings = _model_text(int(x.shape[1]), config, alignment), dtype, max_level, 1.0
    return operator.overload(x, *others[:n_tensors], *tape, *settings, *wanted)


def register() -> None:
    for schema, operator in {
        f"encode(Tensor x, Tensor params, {_OPTIONS}) -> Tensor": forward_operator,
        f"encode_backward(Tensor x, Tensor params, Tensor dy, {_OPTIONS}, bool[2] wanted)"
        " -> (Tensor, Tensor)": backward_operator,
        "encode_double_backward(Tensor x, Tensor params, Tensor? dy, Tensor? along_x,"
        f" Tensor? along_params, Tensor? along_dy, {_OPTIONS}, bool[3] wanted)"
        " -> (Tensor, Tensor, Tensor)": double_backward_operator,
    }.items():
        overload, kernel = define(schema), functools.partial(_forward_to, operator)
        library.impl(overload, kernel, "CompositeImplicitAutograd")
        library.impl(overload, kernel, "FuncTorchBatched")
