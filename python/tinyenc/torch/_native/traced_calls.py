"""What each of a model's operators computes, with no autograd.

After its tensors, an operator takes the four values of `Settings`, and then any options of its own.
Each has a kernel, which calls the core, and a fake, which gives a compiler results of the right
shape and type without computing them.
"""

from typing import Any

import torch
from torch import Tensor

from tinyenc.torch._native.core_calls import Kernels, for_operator
from tinyenc.torch._native.model_text import model_of

# An eager call has its `Kernels` at hand. Its autograd node runs one of these two, which take the
# tensors first, as `Rules.forward` passes them.


def run_backward(
    x: Tensor, params: Tensor, dy: Tensor, tape: Tensor | None, kernels: Kernels, wanted: Any
) -> Any:
    return kernels.backward(x, params, dy, tape, wanted)


def run_value_and_gradient(
    x: Tensor, params: Tensor, dy: Tensor, tape: Tensor | None, kernels: Kernels
) -> Any:
    y = kernels.forward(x, params, tape)
    return y, kernels.backward(x, params, dy, tape, (True, False))[0]


def forward(x: Tensor, params: Tensor, *settings: Any) -> Tensor:
    return for_operator(settings, x, params).forward(x, params, None)


def fake_forward(x: Tensor, params: Tensor, model: str, dtype: torch.dtype, *rest: Any) -> Tensor:
    return x.new_empty((x.shape[0], model_of(model).n_output_dims), dtype=dtype)


def forward_with_tape(x: Tensor, params: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
    *settings, tape_dtype, tape_width = options
    kernels = for_operator(settings, x, params)
    tape = x.new_empty((x.shape[0], tape_width), dtype=tape_dtype)
    return kernels.forward(x, params, kernels.usable(tape, x)), tape


def fake_forward_with_tape(x: Tensor, params: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
    *settings, tape_dtype, tape_width = options
    tape = x.new_empty((x.shape[0], tape_width), dtype=tape_dtype)
    return fake_forward(x, params, *settings), tape


def value_and_gradient(x: Tensor, params: Tensor, dy: Tensor, tape: None, *settings: Any) -> Any:
    kernels = for_operator(settings, x, params)
    return run_value_and_gradient(x, params, dy, kernels.new_tape(x), kernels)


def fake_value_and_gradient(x: Tensor, params: Tensor, dy: Tensor, *rest: Any) -> Any:
    return dy.new_empty(dy.shape), x.new_empty(x.shape)


def backward(x: Tensor, params: Tensor, dy: Tensor, tape: Tensor | None, *options: Any) -> Any:
    *settings, wanted = options
    return for_operator(settings, x, params).backward(x, params, dy, tape, wanted)


def fake_backward(x: Tensor, params: Tensor, *rest: Any) -> Any:
    wanted = rest[-1]
    dx = x.new_empty(x.shape) if wanted[0] else None
    return dx, x.new_empty(params.numel()) if wanted[1] else None


def double_backward(
    x: Tensor,
    params: Tensor,
    dy: Tensor | None,
    along_x: Tensor | None,
    along_params: Tensor | None,
    along_dy: Tensor | None,
    tape: Tensor | None,
    *options: Any,
) -> Any:
    *settings, wanted = options
    kernels = for_operator(settings, x, params)
    return kernels.double_backward(x, params, dy, along_x, along_params, along_dy, tape, wanted)


def fake_double_backward(x: Tensor, params: Tensor, *rest: Any) -> Any:
    *_tensors, model, dtype, _max_level, _loss_scale, wanted = rest
    ddy = fake_forward(x, params, model, dtype) if wanted[2] else None
    return *fake_backward(x, params, wanted), ddy
