"""An encoding's native calls on tensors, with no autograd.

An encoding is named by its canonical config and alignment, so a traced graph is self-contained.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from tinyenc import _core
from tinyenc.config import _factory
from tinyenc.torch import _tensors
from tinyenc.torch._tensors import empty, flat, view

if TYPE_CHECKING:
    from tinyenc._core import _Call


class _Encoding(NamedTuple):
    """With the native properties that every call reads, which are slow to fetch."""

    native: _core.Encoding
    width: int
    has_reductions: bool

    def prepare(
        self, operation: int, x: Tensor, max_level: Tensor | None, wants_dparams: bool = False
    ) -> tuple[_Call, Tensor | None]:
        """The call's options, and the workspace to hold during it."""
        call = _tensors.call(x, None if max_level is None else max_level.item())
        if not self.has_reductions and not (wants_dparams and call[5]):
            return call, None
        dtype = _tensors.TYPES[x.dtype]
        size = self.native.workspace_size(operation, x.shape[0], dtype, wants_dparams, call)
        workspace = empty(x, torch.uint8, size)
        return _tensors.with_workspace(call, workspace), workspace


@functools.lru_cache(maxsize=1024)
def _find(n_input_dims: int, config: str, alignment: int) -> _Encoding:
    native = _factory.build_silently(n_input_dims, config, alignment=alignment)
    return _Encoding(native, native.n_output_dims, native.has_reductions)


def output_width(n_input_dims: int, config: str, alignment: int) -> int:
    return _find(n_input_dims, config, alignment).width


def encode(
    x: Tensor,
    params: Tensor,
    config: str,
    alignment: int,
    dtype: torch.dtype,
    max_level: Tensor | None,
) -> Tensor:
    x_view = view(x)
    encoding = _find(x_view[3], config, alignment)
    params = params.contiguous()
    y = empty(x, dtype, x_view[2], encoding.width)
    call, _workspace = encoding.prepare(_core.FORWARD, x, max_level)
    encoding.native.forward(x_view, flat(params), view(y), call)
    return y


def backward(
    x: Tensor,
    params: Tensor,
    dy: Tensor,
    config: str,
    alignment: int,
    dtype: torch.dtype,
    max_level: Tensor | None,
    wanted: Sequence[bool],
    dparams: Tensor | None = None,
) -> tuple[Tensor | None, Tensor | None]:
    """The gradient of sum(dy * y) with respect to (x, params). It fills `dparams`, if given."""
    x_view = view(x)
    params = params.contiguous()
    params_view = flat(params)
    dx = empty(x, x.dtype, x_view[2], x_view[3]) if wanted[0] else None
    if dparams is None and wanted[1]:
        dparams = empty(x, x.dtype, params_view[2])
    dparams_address = dparams.data_ptr() if dparams is not None and params_view[2] else 0
    if dx is not None or dparams_address:
        encoding = _find(x_view[3], config, alignment)
        call, _workspace = encoding.prepare(_core.BACKWARD, x, max_level, wanted[1])
        dx_view = None if dx is None else view(dx)
        encoding.native.backward(
            x_view, params_view, view(dy), dx_view, dparams_address, False, call
        )
    return dx, dparams


def double_backward(
    x: Tensor,
    params: Tensor,
    dy: Tensor | None,
    along_x: Tensor | None,
    along_params: Tensor | None,
    along_dy: Tensor | None,
    config: str,
    alignment: int,
    dtype: torch.dtype,
    max_level: Tensor | None,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    """The Hessian of sum(dy * y) in (x, params, dy), times a direction. None is zero.

    The direction has a part in x or in the parameters. With no `dy`, only the last result may be
    wanted: it is the output's tangent.
    """
    x_view = view(x)
    encoding = _find(x_view[3], config, alignment)
    params = params.contiguous()
    x_direction = None
    if along_x is not None:
        along_x = along_x if along_x.dtype is x.dtype else along_x.to(x.dtype)
        x_direction = view(along_x)
    params_direction = 0
    if along_params is not None:
        along_params = along_params.to(params.dtype).reshape(params.shape).contiguous()
        params_direction = along_params.data_ptr()
    dx = empty(x, x.dtype, x_view[2], x_view[3]) if wanted[0] else None
    dparams = empty(x, x.dtype, params.numel()) if wanted[1] else None
    ddy = empty(x, dtype, x_view[2], encoding.width) if wanted[2] else None

    if dy is None:
        if ddy is None or dx is not None or dparams is not None:
            raise ValueError(f"wanted: expected only the tangent, as dy is None, got {wanted}")
        call, _workspace = encoding.prepare(_core.JVP, x, max_level)
        encoding.native.jvp(x_view, flat(params), x_direction, params_direction, view(ddy), call)
        return None, None, ddy

    call, _workspace = encoding.prepare(_core.DOUBLE_BACKWARD, x, max_level, wanted[1])
    encoding.native.double_backward(
        x_view,
        flat(params),
        view(dy),
        x_direction,
        params_direction,
        None if dx is None else view(dx),
        0 if dparams is None else dparams.data_ptr(),
        False,
        None if ddy is None else view(ddy),
        call,
    )
    if along_dy is not None:
        terms = backward(x, params, along_dy, config, alignment, dtype, max_level, wanted)
        for total, term in zip((dx, dparams), terms, strict=True):
            if total is not None and term is not None:
                total += term
    return dx, dparams, ddy
