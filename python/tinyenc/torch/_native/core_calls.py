"""A model's calls into the core, on plain tensors and with no autograd.

With a small batch, this Python takes longer than the kernels. So whatever does not depend on the
batch is worked out once, and each kind of call is described to the core only once.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, get_num_threads

from tinyenc import _core
from tinyenc._records import Call, Direction, Memory, Params, Request, View
from tinyenc.torch._internals import current_stream, is_deterministic
from tinyenc.torch._native import captures
from tinyenc.torch._native.model_text import model_of
from tinyenc.torch._tensors import TYPES, level_tensor, thread_count, view

_SHORTEST_TAPE = 64  # Fewer values are computed again sooner than a tensor is made for them.
_MAX_PLANS = 64  # Only strides that change with the batch size make more than a few.


class Settings(NamedTuple):
    """What an operator is told of a module, in the order of the operator's arguments."""

    model: str
    """The model, as `text_of` gives it."""
    dtype: torch.dtype
    max_level: Tensor | None
    loss_scale: float


class Kernels:
    """A model, bound to one device, one set of types and one set of settings.

    `x` is [points, inputs] of the type `real`, which its gradient and that of `params` share. The
    tape is what `forward` keeps for the derivatives at the same point, and is always optional.
    """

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
        self.settings = Settings(model_text, dtype, level_tensor(max_level), loss_scale)
        self.device, self.real, self.params_dtype = device, real, params_dtype
        self._model = model_of(model_text)
        self._n_outputs, self._n_params = self._model.n_output_dims, self._model.n_params
        self._dtype, self.is_cpu = dtype, device.type == "cpu"
        self._index = index = _core.CPU if self.is_cpu else device.index
        self._call = Call(index, 0, max_level, network_dtype=TYPES[dtype], loss_scale=loss_scale)
        self._plans: dict[tuple[Any, ...], _core.PlannedCall] = {}
        self._tape_dtype, self._tape_width = tape_layout(model_text, device, real, dtype)
        self._like_workspace = torch.empty(0, dtype=torch.uint8, device=device)
        self._one_hots: dict[int, Tensor] = {}

    def __deepcopy__(self, memo: Any) -> Kernels:
        return self

    def new_tape(self, x: Tensor) -> Tensor | None:
        if (n_points := x.shape[0]) * self._tape_width < _SHORTEST_TAPE:
            return None
        return x.new_empty(n_points, self._tape_width, dtype=self._tape_dtype)

    def usable(self, tape: Tensor | None, x: Tensor) -> Tensor | None:
        """The tape, or None if a saved-tensor hook or a trace for another device changed it."""
        if tape is None or not self._tape_width or tape.dtype is not self._tape_dtype:
            return None
        is_dense = tape.shape == (x.shape[0], self._tape_width) and tape.is_contiguous()
        return tape if is_dense and tape.data_ptr() % 16 == 0 else None

    def one_hot(self, output: int, n_points: int) -> Tensor:
        """A dy that is 1 for one output and 0 for the others. All its points share a single row."""
        dy = self._one_hots.get(output)
        if dy is None or dy.shape[0] != n_points:
            with torch.inference_mode(False):
                row = _one_hot_row(output, self._n_outputs, self._dtype, self.device)
                dy = self._one_hots[output] = row.expand(n_points, -1)
        return dy

    def forward(self, x: Tensor, params: Tensor, tape: Tensor | None) -> Tensor:
        y = x.new_empty(x.shape[0], self._n_outputs, dtype=self._dtype)
        self._run(_core.FORWARD, x, params.contiguous(), tape, y, None, None, None)
        return y

    def backward(
        self, x: Tensor, params: Tensor, dy: Tensor, tape: Tensor | None, wanted: Sequence[bool]
    ) -> tuple[Tensor | None, Tensor | None]:
        """The gradient of sum(dy * y) with respect to (x, params)."""
        dx = x.new_empty(*x.shape) if wanted[0] else None
        dparams = x.new_empty(self._n_params) if wanted[1] else None
        if wanted[0] or (wanted[1] and self._n_params):
            tape = self.usable(tape, x)
            self._run(_core.BACKWARD, x, params.contiguous(), tape, None, dy, dx, dparams)
        return dx, dparams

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
        if along_x is not None and along_x.dtype is not self.real:
            along_x = along_x.to(self.real)
        if along_params is not None:
            along_params = along_params.to(params.dtype).reshape(params.shape).contiguous()
        along = along_x, along_params, None if dy is None else along_dy
        dx = x.new_empty(*x.shape) if wanted[0] else None
        dparams = x.new_empty(self._n_params) if wanted[1] else None
        ddy = x.new_empty(x.shape[0], self._n_outputs, dtype=self._dtype) if wanted[2] else None
        operation = _core.JVP if dy is None else _core.DOUBLE_BACKWARD
        self._run(
            operation, x, params.contiguous(), self.usable(tape, x), ddy, dy, dx, dparams, along
        )
        return dx, dparams, ddy

    def _run(
        self,
        operation: int,
        x: Tensor,
        params: Tensor,
        tape: Tensor | None,
        y: Tensor | None,
        dy: Tensor | None,
        dx: Tensor | None,
        dparams: Tensor | None,
        along: Sequence[Tensor | None] = (),
    ) -> None:
        """Runs with PyTorch's current stream, threads and determinism."""
        n_points, n_inputs = x.shape
        if self.is_cpu:  # It gives the same bits on every run in any case.
            stream, threads, is_exact = 0, get_num_threads(), False
        else:
            stream, threads, is_exact = current_stream(self._index), 0, is_deterministic()
        # The results and the tape are dense, so only the other tensors' layouts can differ.
        kind = (
            operation, stream, threads, is_exact,
            n_inputs, x.stride(), x.dtype, params.nbytes,
            tape is None, y is None, dx is None, dparams is None,
            dy is None or _layout(dy, n_points),
            not along or tuple([each is None or _layout(each, n_points) for each in along]),
        )  # fmt: skip
        if (plan := self._plans.get(kind)) is None:
            if len(self._plans) >= _MAX_PLANS:
                self._plans.clear()
            along_x, along_params, along_dy = along or (None, None, None)
            direction = Direction(_view(along_x), _address(along_params), _view(along_dy))
            flat = Params(params.data_ptr(), TYPES[params.dtype], params.numel(), _address(dparams))
            request = Request(operation, view(x), flat, direction, *map(_view, (dy, y, dx, tape)))
            n_threads = threads and thread_count()
            call = self._call._replace(stream=stream, n_threads=n_threads, deterministic=is_exact)
            plan = self._plans[kind] = _core.PlannedCall(self._model._native, request, call)
        addresses: tuple[int, ...] = (
            x.data_ptr(),
            params.data_ptr(),
            0 if tape is None else tape.data_ptr(),
            0 if y is None else y.data_ptr(),
            0 if dy is None else dy.data_ptr(),
            0 if dx is None else dx.data_ptr(),
            0 if dparams is None else dparams.data_ptr(),
        )
        if along:
            addresses += tuple(map(_address, along))
        if n_bytes := plan.run_at(None, n_points, addresses):
            # A GPU's workspace is dropped as soon as its work is queued. That is safe, since
            # PyTorch reuses the memory only for later work on the same stream.
            workspace = self._like_workspace.new_empty(n_bytes)
            plan.run_at(Memory(workspace.data_ptr(), n_bytes), n_points, addresses)


def _layout(tensor: Tensor, n_points: int) -> tuple[Any, ...]:
    """It stays the same as long as the tensor has a row for each point."""
    shape = tensor.shape
    return tensor.dtype, tensor.stride(), shape[-1], shape[0] == n_points


def _view(matrix: Tensor | None) -> View | None:
    return None if matrix is None else view(matrix)


def _address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


bind = functools.lru_cache(maxsize=256)(Kernels)
"""Makes `Kernels`, or finds those that were made from the same arguments."""


def for_operator(settings: Sequence[Any], x: Tensor, params: Tensor) -> Kernels:
    model_text, dtype, max_level, loss_scale = settings
    if params.is_cuda:
        captures.note(params, params, is_guarded=max_level is None)
    ratio = None if max_level is None else max_level.item()
    return bind(model_text, dtype, ratio, loss_scale, x.device, x.dtype, params.dtype)


@functools.lru_cache(maxsize=1024)
def tape_layout(
    model_text: str, device: torch.device, real: torch.dtype, dtype: torch.dtype
) -> tuple[torch.dtype, int]:
    """The type and the width of the [points, width] tape. A width of 0 needs none."""
    index = _core.CPU if device.type == "cpu" else device.index
    call = Call(index, network_dtype=TYPES[dtype])
    layout = model_of(model_text)._native.tape_layout(TYPES[real], call)
    return next(each for each in TYPES if TYPES[each] == layout.dtype), layout.width


@functools.cache
def _one_hot_row(output: int, width: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """A row is never freed, since a captured CUDA graph may still read it."""
    row = torch.zeros(1, width, dtype=dtype, device="cpu")
    row[0, output] = 1
    return row.to(device)  # This copy has ended when it returns, so any stream may read the row.
