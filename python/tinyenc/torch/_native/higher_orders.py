"""The derivatives that continue the core's second, by differentiating the portable route."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

Triple = Sequence[Tensor | None]
"""One tensor each for x, the parameters and dy. None is zero."""


def third_derivative(
    function: Callable[[Tensor, Tensor], Tensor],
    at: Sequence[Tensor],
    directions: Sequence[Triple],
    wanted: Sequence[bool],
) -> list[Tensor | None]:
    """The gradient in (x, params, dy) of sum(dy * y), differentiated along two directions."""

    def scalar(x: Tensor, params: Tensor, dy: Tensor) -> Tensor:
        return (dy * function(x, params)).sum()

    def along(inner: Callable[..., Tensor], direction: Triple) -> Callable[..., Any]:
        parts = {i: part for i, part in enumerate(direction) if part is not None}

        def slope(*point: Tensor) -> Any:
            gradients = torch.func.grad(inner, tuple(parts))(*point)
            return sum((a * b).sum() for a, b in zip(gradients, parts.values(), strict=True))

        return slope

    curvature = along(along(scalar, directions[0]), directions[1])
    asked = tuple(i for i, is_wanted in enumerate(wanted) if is_wanted)
    found = iter(torch.func.grad(curvature, asked)(*at))
    return [next(found) if is_wanted else None for is_wanted in wanted]
