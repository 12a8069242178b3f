"""Float64 points for a float32 module whose Domain lies far from 0. See `src/api/origin.h`."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from tinyenc._model import AnyModel, wrap
from tinyenc.torch._native.model_text import text_of
from tinyenc.torch._tensors import kept_row


class Origin(NamedTuple):
    point: tuple[float, ...]
    model_text: str
    """The model that takes points from which `point` has been subtracted."""


def origin_of(model: AnyModel) -> Origin | None:
    point = tuple(model._native.origin)
    return Origin(point, text_of(wrap(model._native.from_origin()))) if point else None


def subtracted(x: Tensor, origin: Origin, *, is_traced: bool) -> Tensor:
    if is_traced:  # In PyTorch 2.1, `new_tensor` fails under `torch.func`.
        return x - torch.tensor(origin.point, dtype=x.dtype, device=x.device)
    return x - kept_row(origin.point, x.dtype, x.device)
