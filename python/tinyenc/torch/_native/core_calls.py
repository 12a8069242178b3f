"""A model's calls into the core, on plain tensors and with no autograd.

With a small batch, this Python takes longer than the kernels. So whatever does not depend on the
batch is worked out once, and the core's planner remembers the plans of the latest calls.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tinyenc import _core
from tinyenc._records import Call, Direction, Memory, Params, View
from tinyenc.torch._internals import current_stream, is_deterministic
from tinyenc.torch._native import captures
from tinyenc.torch._native.model_text import model_of
from tinyenc.torch._tensors import TYPES, empty, level_tensor, thread_count, view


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
        model = model_of(model_text)
        self._planner, self._n_outputs = _core.Planner(model._native), model.n_output_dims
        self._dtype, self._type = dtype, TYPES[dtype]
        index = _core.CPU if device.type == "cpu" else device.index
        self._latest_call = Call(index, 0, max_level, False, 0, self._type, loss_scale)
        self._empty = empty if device.type == "cpu" else Tensor.new_empty
        self._tape_dtype, self._tape_width = tape_layout(model_text, device, real, dtype)
        self._like_workspace = torch.empty(0, dtype=torch.uint8, device=device)
        self._one_hots: dict[int, Tensor] = {}

    def __deepcopy__(self, memo: Any) -> Kernels:
        return self

    def new_tape(self, x: Tensor) -> Tensor | None:
        if not self._tape_width:
            return None
        return self._empty(x, x.shape[0], self._tape_width, dtype=self._tape_dtype)

    def usable(self, tape: Tensor | None, x: Tensor) -> Tensor | None:
        """The tape, or None if its layout is not ours, as in a graph traced for another device."""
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
        params, points = params.contiguous(), view(x)
        y, y_view = self._new(x, points.n_points, self._n_outputs, self._dtype)
        self._run(self._planner.forward, tape, points, _flat(params, None), y_view)
        return y

    def backward(
        self, x: Tensor, params: Tensor, dy: Tensor, tape: Tensor | None, wanted: Sequence[bool]
    ) -> tuple[Tensor | None, Tensor | None]:
        """The gradient of sum(dy * y) with respect to (x, params)."""
        params, points = params.contiguous(), view(x)
        n_points, n_inputs = points.n_points, points.n_features
        dx, dx_view = self._new(x, n_points, n_inputs, self.real) if wanted[0] else (None, None)
        dparams = self._empty(x, params.numel(), dtype=self.real) if wanted[1] else None
        flat = _flat(params, dparams)
        if dx_view or flat.gradient:
            self._run(self._planner.backward, tape, points, flat, view(dy), dx_view)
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
        params, points, width = params.contiguous(), view(x), self._n_outputs
        if along_x is not None and along_x.dtype is not self.real:
            along_x = along_x.to(self.real)
        if along_params is not None:
            along_params = along_params.to(params.dtype).reshape(params.shape).contiguous()
        direction = Direction(
            None if along_x is None else view(along_x),
            0 if along_params is None else along_params.data_ptr(),
            None if along_dy is None or dy is None else view(along_dy),
        )
        n_points, n_inputs = points.n_points, points.n_features
        dx, dx_view = self._new(x, n_points, n_inputs, self.real) if wanted[0] else (None, None)
        dparams = self._empty(x, params.numel(), dtype=self.real) if wanted[1] else None
        ddy, ddy_view = self._new(x, n_points, width, self._dtype) if wanted[2] else (None, None)
        at = points, _flat(params, dparams)
        if dy is not None:
            results = dx_view, ddy_view
            self._run(self._planner.double_backward, tape, *at, view(dy), direction, *results)
        elif ddy is not None and dx is None and dparams is None:
            self._run(self._planner.jvp, tape, *at, direction, ddy_view)
        else:
            raise ValueError(f"wanted: expected only the tangent, as dy is None, got {wanted}")
        return dx, dparams, ddy

    def _new(self, x: Tensor, n_points: int, width: int, dtype: torch.dtype) -> tuple[Tensor, View]:
        result = self._empty(x, n_points, width, dtype=dtype)
        return result, View(result.data_ptr(), TYPES[dtype], n_points, width, width, 1)

    def _run(self, operation: Callable[..., int], tape: Tensor | None, *arrays: Any) -> None:
        """Runs a call of the planner with PyTorch's current stream, threads and determinism."""
        call, is_exact = self._latest_call, is_deterministic()
        index = call.device
        stream, threads = (0, thread_count()) if index < 0 else (current_stream(index), 0)
        if call.stream != stream or call.n_threads != threads or call.deterministic != is_exact:
            call = call._replace(stream=stream, n_threads=threads, deterministic=is_exact)
            self._latest_call = call
        tape_view = None if tape is None else view(tape)
        if n_bytes := operation(*arrays, tape_view, call, None):
            # A GPU's workspace is dropped as soon as its work is queued. That is safe, since
            # PyTorch reuses the memory only for later work on the same stream.
            workspace = self._like_workspace.new_empty(n_bytes)
            operation(*arrays, tape_view, call, Memory(workspace.data_ptr(), n_bytes))


def _flat(params: Tensor, gradient: Tensor | None) -> Params:
    address = 0 if gradient is None else gradient.data_ptr()
    return Params(params.data_ptr(), TYPES[params.dtype], params.numel(), address)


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
