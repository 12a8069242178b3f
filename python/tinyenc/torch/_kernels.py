"""A model's calls into the core, on plain tensors and with no autograd.

With a small batch, this Python takes longer than the kernels. So whatever does not depend on the
batch is worked out once, and some small helpers are spelled out where they are used.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from tinyenc import _core
from tinyenc.torch._internals import current_stream, is_deterministic
from tinyenc.torch._model_text import model_of
from tinyenc.torch._tensors import TYPES, empty, flat, level_tensor, thread_count, view

if TYPE_CHECKING:
    from tinyenc._core import _Call, _View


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
        self._native = model_of(model_text)._native
        self._n_outputs = self._native.n_output_dims
        self._dtype, self._type = dtype, TYPES[dtype]
        self._max_level, self._loss_scale = max_level, loss_scale
        self._index = _core.CPU if device.type == "cpu" else device.index
        self._empty = empty if device.type == "cpu" else Tensor.new_empty
        self._tape_dtype, self._tape_width = tape_layout(model_text, device, real, dtype)
        self._on_device = torch.empty(0, device=device)  # A workspace is made like this tensor.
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
        # This is all the work of an inference, so it spells out `view` and `flat`.
        (n_points, n_inputs), (point_stride, input_stride) = x.shape, x.stride()
        params, width = params.contiguous(), self._n_outputs
        y = self._empty(x, n_points, width, dtype=self._dtype)
        self._native.forward(
            (x.data_ptr(), TYPES[x.dtype], n_points, n_inputs, point_stride, input_stride),
            (params.data_ptr(), TYPES[params.dtype], params.numel()),
            (y.data_ptr(), self._type, n_points, width, width, 1),
            None if tape is None else view(tape),
            self._call(),
            self._allocate,
        )
        return y

    def backward(
        self, x: Tensor, params: Tensor, dy: Tensor, tape: Tensor | None, wanted: Sequence[bool]
    ) -> tuple[Tensor | None, Tensor | None]:
        """The gradient of sum(dy * y) with respect to (x, params)."""
        x_view = view(x)
        params = params.contiguous()
        params_view = flat(params)
        dx, dx_view = self._new_dx(x, x_view) if wanted[0] else (None, None)
        dparams = self._empty(x, params_view[2], dtype=self.real) if wanted[1] else None
        address = dparams.data_ptr() if dparams is not None and params_view[2] else 0
        if dx_view or address:
            self._native.backward(
                x_view,
                params_view,
                view(dy),
                dx_view,
                address,
                False,
                None if tape is None else view(tape),
                self._call(),
                self._allocate,
            )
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
        x_view = view(x)
        params = params.contiguous()
        params_view = flat(params)
        x_direction, params_direction = None, 0
        if along_x is not None:
            along_x = along_x if along_x.dtype is self.real else along_x.to(self.real)
            x_direction = view(along_x)
        if along_params is not None:
            along_params = along_params.to(params.dtype).reshape(params.shape).contiguous()
            params_direction = along_params.data_ptr()
        dx, dx_view = self._new_dx(x, x_view) if wanted[0] else (None, None)
        dparams = self._empty(x, params_view[2], dtype=self.real) if wanted[1] else None
        ddy = self._empty(x, x_view[2], self._n_outputs, dtype=self._dtype) if wanted[2] else None
        last = None if tape is None else view(tape), self._call(), self._allocate

        if dy is None:
            if ddy is None or dx is not None or dparams is not None:
                raise ValueError(f"wanted: expected only the tangent, as dy is None, got {wanted}")
            self._native.jvp(x_view, params_view, x_direction, params_direction, view(ddy), *last)
            return None, None, ddy

        self._native.double_backward(
            x_view,
            params_view,
            view(dy),
            x_direction,
            params_direction,
            None if along_dy is None else view(along_dy),
            dx_view,
            0 if dparams is None else dparams.data_ptr(),
            False,
            None if ddy is None else view(ddy),
            *last,
        )
        return dx, dparams, ddy

    def _new_dx(self, x: Tensor, x_view: _View) -> tuple[Tensor, _View]:
        _, dtype, n_points, width, _, _ = x_view
        dx = self._empty(x, n_points, width, dtype=self.real)
        return dx, (dx.data_ptr(), dtype, n_points, width, width, 1)

    def _call(self) -> _Call:
        """A call with PyTorch's current stream, threads and determinism."""
        index = self._index
        stream, threads = (0, thread_count()) if index < 0 else (current_stream(index), 0)
        level, scale = self._max_level, self._loss_scale
        return index, stream, level, is_deterministic(), threads, self._type, scale

    def _allocate(self, n_bytes: int) -> tuple[int, object]:
        """Gives the core its workspace, which the core drops as soon as its work is queued.

        That is safe, since PyTorch reuses the memory only for later work on the same stream.
        """
        workspace = self._empty(self._on_device, n_bytes, dtype=torch.uint8)
        return workspace.data_ptr(), workspace


bind = functools.lru_cache(maxsize=256)(Kernels)
"""Makes `Kernels`, or finds those that were made from the same arguments."""


def for_operator(settings: Sequence[Any], x: Tensor, params: Tensor) -> Kernels:
    model_text, dtype, max_level, loss_scale = settings
    ratio = None if max_level is None else max_level.item()
    return bind(model_text, dtype, ratio, loss_scale, x.device, x.dtype, params.dtype)


@functools.lru_cache(maxsize=1024)
def tape_layout(
    model_text: str, device: torch.device, real: torch.dtype, dtype: torch.dtype
) -> tuple[torch.dtype, int]:
    """The type and the width of the [points, width] tape. A width of 0 needs none."""
    index = _core.CPU if device.type == "cpu" else device.index
    call = index, 0, None, False, 0, TYPES[dtype], 1.0
    code, width = model_of(model_text)._native.tape_layout(TYPES[real], call)
    return next(each for each in TYPES if TYPES[each] == code), width


@functools.cache
def _one_hot_row(output: int, width: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """A row is never freed, since a captured CUDA graph may still read it."""
    row = torch.zeros(1, width, dtype=dtype, device="cpu")
    row[0, output] = 1
    return row.to(device)  # This copy has ended when it returns, so any stream may read the row.
