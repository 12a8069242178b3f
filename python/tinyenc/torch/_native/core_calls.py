"""A model's calls into the core, on plain tensors and with no autograd.

With a small batch, this Python takes longer than the kernels. So whatever does not depend on the
batch is worked out once.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tinyenc import _core
from tinyenc._records import Call
from tinyenc.torch._internals import current_stream, is_deterministic
from tinyenc.torch._native import captures
from tinyenc.torch._native.model_text import model_of
from tinyenc.torch._native.registration import count_tensors
from tinyenc.torch._tensors import TYPES, level_tensor

_SHORTEST_TAPE = 64  # Fewer values are computed again sooner than a tensor is made for them.


class Settings(NamedTuple):
    """What an operator is told of a module, in the order of the operator's arguments."""

    model: str
    """The model, as `text_of` gives it."""
    dtype: torch.dtype
    max_level: Tensor | None
    loss_scale: float


class Shapes:
    """Each method is an operator. It makes the results, which is all that a compiler needs.

    `x` is [points, inputs], and its gradient and that of `params` have its type. The tape is what
    `forward` keeps for the derivatives at the same point, and is always optional.
    """

    def __init__(self, model_text: str, dtype: torch.dtype) -> None:
        model = model_of(model_text)
        self._n_outputs, self._n_params, self._dtype = model.n_output_dims, model.n_params, dtype
        self._run: Callable[..., None] = lambda *_: None

    def new_tape(self, x: Tensor) -> Tensor | None:
        return None

    def forward(self, x: Tensor, params: Tensor, tape: Tensor | None = None) -> Tensor:
        y = x.new_empty(x.shape[0], self._n_outputs, dtype=self._dtype)
        self._run(_core.FORWARD, x, params.contiguous(), tape, y)
        return y

    def forward_with_tape(self, x: Tensor, params: Tensor, dtype: torch.dtype, width: int) -> Any:
        tape = x.new_empty(x.shape[0], width, dtype=dtype)
        return self.forward(x, params, tape), tape

    def backward(
        self, x: Tensor, params: Tensor, dy: Tensor, tape: Tensor | None, wanted: Sequence[bool]
    ) -> tuple[Tensor | None, Tensor | None]:
        """The gradient of sum(dy * y) with respect to (x, params)."""
        dx = x.new_empty(*x.shape) if wanted[0] else None
        dparams = x.new_empty(self._n_params) if wanted[1] else None
        if wanted[0] or (wanted[1] and self._n_params):
            self._run(_core.BACKWARD, x, params.contiguous(), tape, None, dy, dx, dparams)
        return dx, dparams

    def value_and_gradient(self, x: Tensor, params: Tensor, dy: Tensor, tape: Tensor | None) -> Any:
        """The output, and the gradient in x of the one output for which `dy` is 1."""
        tape = self.new_tape(x) if tape is None else tape
        return self.forward(x, params, tape), self.backward(x, params, dy, tape, (True, False))[0]

    def double_backward(
        self,
        x: Tensor,
        params: Tensor,
        dy: Tensor | None,
        along_x: Tensor | None,
        along_params: Tensor | None,
        along_dy: Tensor | None,
        tape: Tensor | None,
        wanted: Sequence[bool],
    ) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        """The Hessian of sum(dy * y) in (x, params, dy), times a direction. None is zero.

        With no `dy`, only the last result may be wanted: it is the output's tangent.
        """
        if dy is None and tuple(wanted) != (False, False, True):
            raise ValueError(f"wanted: expected only the tangent, as dy is None, got {wanted}")
        if along_x is not None and along_x.dtype is not x.dtype:
            along_x = along_x.to(x.dtype)
        if along_params is not None:
            along_params = along_params.to(params.dtype).reshape(params.shape).contiguous()
        along = along_x, along_params, None if dy is None else along_dy
        dx = x.new_empty(*x.shape) if wanted[0] else None
        dparams = x.new_empty(self._n_params) if wanted[1] else None
        ddy = x.new_empty(x.shape[0], self._n_outputs, dtype=self._dtype) if wanted[2] else None
        operation = _core.JVP if dy is None else _core.DOUBLE_BACKWARD
        self._run(operation, x, params.contiguous(), tape, ddy, dy, dx, dparams, *along)
        return dx, dparams, ddy


class Kernels(Shapes):
    """A model, bound to one device, one set of types and one set of settings."""

    def __init__(
        self,
        model_text: str,
        dtype: torch.dtype,
        max_level: float | None,
        loss_scale: float,
        device: torch.device,
        real: torch.dtype,
        params_dtype: torch.dtype,
    ) -> None:
        super().__init__(model_text, dtype)
        self.settings = Settings(model_text, dtype, level_tensor(max_level), loss_scale)
        self.device, self.real, self.params_dtype = device, real, params_dtype
        self.is_cpu = device.type == "cpu"
        self._tape_dtype, self._tape_width = tape_layout(model_text, device, real, dtype)
        index = _core.CPU if self.is_cpu else device.index
        call = Call(index, 0, max_level, network_dtype=TYPES[dtype], loss_scale=loss_scale)
        ask: Callable[[], Any] = torch.get_num_threads  # A CPU always gives the same bits.
        allocate = None
        if not self.is_cpu:
            ask = lambda: (current_stream(index), is_deterministic())  # noqa: E731
            # The workspace is dropped as soon as its work is queued. That is safe, since PyTorch
            # reuses the memory only for later work on the same stream.
            allocate = torch.empty(0, dtype=torch.uint8, device=device).new_empty
        native = model_of(model_text)._native
        self._run = _core.bind_to_tensors(native, call, TYPES[real], TYPES, ask, allocate)

    def __deepcopy__(self, memo: Any) -> Kernels:
        return self

    def new_tape(self, x: Tensor) -> Tensor | None:
        if (n_points := x.shape[0]) * self._tape_width < _SHORTEST_TAPE:
            return None
        return x.new_empty(n_points, self._tape_width, dtype=self._tape_dtype)


bind = functools.lru_cache(maxsize=256)(Kernels)
"""Makes `Kernels`, or finds those that were made from the same arguments."""


def as_operator(method: Callable[..., Any], schema: str) -> Any:
    """A schema with its `Settings` spelled out, and a method of `Shapes` as its kernel and fake."""
    schema = schema.format("str model, ScalarType dtype, Tensor? max_level, float loss_scale")
    n_tensors = count_tensors(schema)

    def kernel(x: Tensor, params: Tensor, *others: Any) -> Any:
        model_text, dtype, max_level, loss_scale, *rest = others[n_tensors - 2 :]
        if params.is_cuda:
            captures.note(params, params, is_guarded=max_level is None)
        ratio = None if max_level is None else max_level.item()
        kernels = bind(model_text, dtype, ratio, loss_scale, x.device, x.dtype, params.dtype)
        return method(kernels, x, params, *others[: n_tensors - 2], *rest)

    def fake(*arguments: Any) -> Any:
        model_text, dtype, _, _, *rest = arguments[n_tensors:]
        return method(Shapes(model_text, dtype), *arguments[:n_tensors], *rest)

    return schema, kernel, fake


@functools.lru_cache(maxsize=1024)
def tape_layout(
    model_text: str, device: torch.device, real: torch.dtype, dtype: torch.dtype
) -> tuple[torch.dtype, int]:
    """The type and the width of the [points, width] tape. A width of 0 needs none."""
    index = _core.CPU if device.type == "cpu" else device.index
    call = Call(index, network_dtype=TYPES[dtype])
    layout = model_of(model_text)._native.tape_layout(TYPES[real], call)
    return next(each for each in TYPES if TYPES[each] == layout.dtype), layout.width
