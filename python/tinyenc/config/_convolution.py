"""What a continuous convolution's config says of its parameters."""

from __future__ import annotations

import math
import numbers
from typing import Any, NamedTuple

from tinyenc.config import _factory
from tinyenc.config._diagnostics import error_at, over_limit

MAX_FILTER_AXIS = 1 << 20
MAX_FILTER_VALUES = (1 << 31) - 1


class Layout(NamedTuple):
    """A convolution's channels and its canonical config, which decide its parameters' shapes."""

    in_channels: int
    out_channels: int
    config: dict[str, Any]

    @staticmethod
    def of(in_channels: int, out_channels: int, config: Any, *, strict: bool = False) -> Layout:
        for name, count in (("in_channels", in_channels), ("out_channels", out_channels)):
            if not isinstance(count, numbers.Integral) or not 1 <= count <= MAX_FILTER_AXIS:
                wanted = f"an integer from 1 to {MAX_FILTER_AXIS}"
                raise error_at(name, f"expected {wanted}, got {count!r}")
        canonical = _factory.canonical_form("convolution", config, strict=strict)
        layout = Layout(int(in_channels), int(out_channels), canonical)
        if math.prod(layout.shapes()["kernel"]) > MAX_FILTER_VALUES:
            raise over_limit("convolution", f"more than {MAX_FILTER_VALUES} filter values")
        return layout

    def shapes(self) -> dict[str, tuple[int, ...]]:
        size = self.config["kernel_size"]
        cells = size if isinstance(size, list) else [size] * 3
        shapes = {"kernel": (*cells, self.in_channels, self.out_channels)}
        if self.config["use_bias"]:
            shapes["bias"] = (self.out_channels,)
        if self.config["use_dense_layer_for_center"]:
            shapes["dense.weight"] = (self.out_channels, self.in_channels)
        return shapes
