"""The calls that encodings and models share: a value and its derivatives, on NumPy arrays."""

from __future__ import annotations

import json
import operator
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from tinyenc import _core

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from tinyenc._arrays import Array, ArrayCall

DEFAULT_SEED = 1337


class Level(NamedTuple):
    """One level of a Grid or a Permuto: `params[offset : offset + rows * n_features]`."""

    scale: float
    resolution: int | None
    """Vertices along an axis; None for Permuto, whose lattice is unbounded."""
    rows: int
    offset: int
    hashed: bool
    n_features: int
    n_input_dims: int


class Gradients(NamedTuple):
    """What `backward` gives; None where it was not asked for."""

    dx: Array | None
    dparams: Array | None


class SecondGradients(NamedTuple):
    """What `double_backward` gives; None where it was not asked for."""

    dx: Array | None
    dparams: Array | None
    dy: Array | None


class Function:
    """An immutable function of inputs and parameters: an `Encoding` or a `Model`."""

    __slots__ = ("_native",)
    _native: _core.Model

    @property
    def n_input_dims(self) -> int:
        return self._native.n_input_dims

    @property
    def n_output_dims(self) -> int:
        return self._native.n_output_dims

    @property
    def n_params(self) -> int:
        return self._native.n_params

    @property
    def levels(self) -> tuple[Level, ...]:
        """The levels of every table inside, in the order of their parameters."""
        return tuple(
            Level(scale, resolution or None, rows, offset, hashed, n_features, n_inputs)
            for scale, resolution, rows, offset, hashed, n_features, n_inputs in self._native.levels
        )

    def hyperparams(self) -> dict[str, Any]:
        """The canonical config."""
        config: dict[str, Any] = json.loads(self._native.hyperparams)
        return config

    def init_params(self, seed: int = DEFAULT_SEED) -> Array:
        """The flat float32 parameters that tiny-cuda-nn starts from with this seed."""
        import numpy as np

        if not 0 <= operator.index(seed) < 2**64:
            raise ValueError(f"seed: expected an integer from 0 to 2^64 - 1, got {seed}")
        params = np.empty(self.n_params, np.float32)
        self._native.init_params(params.ctypes.data, seed)
        return params

    def forward(
        self,
        x: ArrayLike,
        params: ArrayLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        max_level: float | None = None,
        deterministic: bool = False,
        n_threads: int | None = None,
    ) -> Array:
        """The output at `x`, in `out` or a new array of `dtype` (by default that computed in)."""
        call = self._call(x, params, dtype, [out], max_level, deterministic, n_threads)
        y = call.output("out", out, self.n_output_dims, dtype)
        self._native.forward(call.x, call.params, y.view, None, call.options, call.allocate)
        return y.finish()

    def jvp(
        self,
        x: ArrayLike,
        params: ArrayLike | None = None,
        *,
        dx: ArrayLike | None = None,
        dparams: ArrayLike | None = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        max_level: float | None = None,
        deterministic: bool = False,
        n_threads: int | None = None,
    ) -> Array:
        """The derivative of the output along the direction (`dx`, `dparams`); None is zero."""
        call = self._call(x, params, dtype, [out], max_level, deterministic, n_threads)
        x_direction = None if dx is None else call.x_direction("dx", dx)
        params_direction = 0 if dparams is None else call.params_direction("dparams", dparams)
        tangent = call.output("out", out, self.n_output_dims, dtype)
        self._native.jvp(
            call.x,
            call.params,
            x_direction,
            params_direction,
            tangent.view,
            None,
            call.options,
            call.allocate,
        )
        return tangent.finish()

    def backward(
        self,
        x: ArrayLike,
        params: ArrayLike | None,
        dy: ArrayLike,
        *,
        wrt: Collection[str] = ("x", "params"),
        dx_out: Array | None = None,
        dparams_out: Array | None = None,
        accumulate: bool = False,
        max_level: float | None = None,
        deterministic: bool = False,
        n_threads: int | None = None,
    ) -> Gradients:
        """The gradients of `sum(dy * y)` with respect to what `wrt` names; others cost nothing.

        They go into new arrays of the type computed in, or into `dx_out` and `dparams_out`.
        `accumulate` adds to `dparams_out` in place of overwriting it.
        """
        outputs = {"x": dx_out, "params": dparams_out}
        wanted = _wanted(wrt, outputs, accumulate)
        call = self._call(x, params, None, outputs.values(), max_level, deterministic, n_threads)
        upstream = call.upstream(dy)
        dx = call.x_gradient(dx_out) if "x" in wanted else None
        dparams = call.params_gradient(dparams_out) if "params" in wanted else None
        self._native.backward(
            call.x,
            call.params,
            upstream,
            dx.view if dx else None,
            dparams.address if dparams else 0,
            accumulate,
            None,
            call.options,
            call.allocate,
        )
        return Gradients(dx.finish() if dx else None, dparams.finish() if dparams else None)

    def double_backward(
        self,
        x: ArrayLike,
        params: ArrayLike | None,
        dy: ArrayLike,
        v: ArrayLike,
        *,
        wrt: Collection[str] = ("x", "params", "dy"),
        dx_out: Array | None = None,
        dparams_out: Array | None = None,
        dy_out: Array | None = None,
        accumulate: bool = False,
        max_level: float | None = None,
        deterministic: bool = False,
        n_threads: int | None = None,
    ) -> SecondGradients:
        """The gradients of `sum(v * backward(x, params, dy).dx)`. Options are as in `backward`."""
        outputs = {"x": dx_out, "params": dparams_out, "dy": dy_out}
        wanted = _wanted(wrt, outputs, accumulate)
        call = self._call(x, params, None, outputs.values(), max_level, deterministic, n_threads)
        upstream = call.upstream(dy)
        direction = call.x_direction("v", v)
        dx = call.x_gradient(dx_out) if "x" in wanted else None
        dparams = call.params_gradient(dparams_out) if "params" in wanted else None
        ddy = call.output("dy_out", dy_out, self.n_output_dims, None) if "dy" in wanted else None
        self._native.double_backward(
            call.x,
            call.params,
            upstream,
            direction,
            0,
            None,
            dx.view if dx else None,
            dparams.address if dparams else 0,
            accumulate,
            ddy.view if ddy else None,
            None,
            call.options,
            call.allocate,
        )
        return SecondGradients(
            dx.finish() if dx else None,
            dparams.finish() if dparams else None,
            ddy.finish() if ddy else None,
        )

    def _call(
        self,
        x: ArrayLike,
        params: ArrayLike | None,
        dtype: DTypeLike | None,
        outputs: Iterable[Array | None],
        max_level: float | None,
        deterministic: bool,
        n_threads: int | None,
    ) -> ArrayCall:
        # NumPy is slow to import, and checking a config does not need it.
        from tinyenc._arrays import ArrayCall

        return ArrayCall(
            self._native, x, params, dtype, outputs, max_level, deterministic, n_threads
        )

    def _described(self, kind: str) -> str:
        return (
            f"<tinyenc.{kind}: {self.n_input_dims} -> {self.n_output_dims}, "
            f"{self.n_params:,} parameters>"
        )

    def __getstate__(self) -> tuple[Any, ...]:
        """The plain values that determine this function."""
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Function) and self.__getstate__() == other.__getstate__()

    def __hash__(self) -> int:
        return hash(self.__getstate__())


def _wanted(wrt: Collection[str], outputs: dict[str, Array | None], accumulate: bool) -> set[str]:
    if accumulate and outputs["params"] is None:
        raise ValueError("dparams_out: expected an array to accumulate into, got None")
    wanted = {wrt} if isinstance(wrt, str) else set(wrt)
    if not wanted <= outputs.keys():
        raise ValueError(f"wrt: expected any of {', '.join(map(repr, outputs))}, got {wrt!r}")
    for name, output in outputs.items():
        if output is not None and name not in wanted:
            raise ValueError(f"wrt: expected {name!r}, whose gradient has an array, got {wrt!r}")
    return wanted
