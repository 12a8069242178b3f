"""A model's value and its derivatives, on NumPy arrays."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from tinyenc import _core
from tinyenc._results import Gradients, SecondGradients

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from tinyenc._arrays import Array, ArrayCall


class NumpyCalls:
    """The part of a model that evaluates it."""

    __slots__ = ("_native",)
    _native: _core.Model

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
        """Computes the outputs at the points `x`.

        Args:
            x: The points, as [..., n_input_dims], with any strides. Every array of a call is
                float16, float32 or float64.
            params: The [n_params] parameters. It may be None if there are none.
            dtype: The type of the result. By default it is the type that the call computes in.
            out: A [..., n_output_dims] array to write the result into, with any strides.
            max_level: The ratio of each table's levels that are on. Of L levels, counted from 0,
                those up to `max_level * L` are on, and the others give zeros. By default it is the
                model's own `max_level`.
            deterministic: Asks for the same bits on every run, which the CPU gives in any case.
            n_threads: The number of threads. By default it is what `tinyenc.devices()` reports.

        Returns:
            The [..., n_output_dims] outputs, in `out` if that was given.

        Raises:
            ValueError: An array has the wrong shape, or `out` is read-only.
            TypeError: An array is not floating-point, or `out` does not have the type `dtype`.

        Examples:
            >>> grid = tinyenc.create(3, {"otype": "HashGrid", "n_levels": 2})
            >>> x, params = np.full((100, 3), 0.3, np.float32), grid.init_params()
            >>> grid.forward(x, params).shape
            (100, 4)
        """
        call = self._call(x, params, dtype, [out], max_level, deterministic, n_threads)
        y = call.output("out", out, dtype)
        call.run(_core.FORWARD)
        return y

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
        """Computes the derivative of the outputs along a direction, as forward mode does.

        The other arguments and the errors are those of `forward`.

        Args:
            dx: The change of the points, shaped like `x`. None stands for zero.
            dparams: The change of the parameters, as [n_params]. None stands for zero.

        Returns:
            The product of the Jacobian with the direction, as [..., n_output_dims].

        Examples:
            >>> doubling = tinyenc.create(1, {"otype": "Identity", "scale": 2})
            >>> doubling.jvp([[0.3]], dx=[[1.0]]).tolist()
            [[2.0]]
        """
        call = self._call(x, params, dtype, [out], max_level, deterministic, n_threads)
        call.direction(None if dx is None else call.like_x("dx", dx), dparams)
        tangent = call.output("out", out, dtype)
        call.run(_core.JVP)
        return tangent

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
        """Computes the gradients of `sum(dy * y)`, where `y` is the result of `forward`.

        The other arguments are those of `forward`.

        Args:
            dy: The gradient of a loss with respect to the outputs, as [..., n_output_dims].
            wrt: Which gradients to compute: "x", "params" or both. The others cost nothing.
            dx_out: An array shaped like `x`, to write the gradient of the points into.
            dparams_out: An [n_params] array, to write the gradient of the parameters into.
            accumulate: Whether to add to `dparams_out` in place of overwriting it.

        Returns:
            The `Gradients` `(dx, dparams)`. New arrays have the type that the call computes in.

        Raises:
            ValueError: An array has the wrong shape, `wrt` leaves out a gradient that was given an
                array, or `accumulate` has no `dparams_out`.
            TypeError: An array is not floating-point.

        Examples:
            >>> grid = tinyenc.create(3, {"otype": "HashGrid", "n_levels": 2})
            >>> x, params = np.full((100, 3), 0.3, np.float32), grid.init_params()
            >>> dx, dparams = grid.backward(x, params, dy=np.ones((100, 4), np.float32))
            >>> dx.shape, dparams.shape
            ((100, 3), (73728,))
        """
        outputs = {"x": dx_out, "params": dparams_out}
        wanted = _wanted(wrt, outputs, accumulate)
        call = self._call(x, params, None, outputs.values(), max_level, deterministic, n_threads)
        call.upstream(dy)
        dx = call.x_gradient(dx_out) if "x" in wanted else None
        dparams = call.params_gradient(dparams_out, accumulate) if "params" in wanted else None
        call.run(_core.BACKWARD)
        return Gradients(dx, dparams)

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
        """Computes the gradients of `sum(v * dx)`, where `dx` is that of `backward`.

        This is what training on normals needs. The other arguments and the errors are those of
        `backward`.

        Args:
            v: The gradient of a loss with respect to `dx`, shaped like `x`.
            wrt: Which gradients to compute: any of "x", "params" and "dy".
            dy_out: An array shaped like `dy`, to write the gradient of `dy` into.

        Returns:
            The `SecondGradients` `(dx, dparams, dy)`.

        Examples:
            >>> grid = tinyenc.create(3, {"otype": "HashGrid", "n_levels": 2})
            >>> x, params = np.full((100, 3), 0.3, np.float32), grid.init_params()
            >>> dy = np.ones((100, 4), np.float32)
            >>> normals = grid.backward(x, params, dy, wrt="x").dx
            >>> grid.double_backward(x, params, dy, v=2 * normals, wrt="params").dparams.shape
            (73728,)
        """
        outputs = {"x": dx_out, "params": dparams_out, "dy": dy_out}
        wanted = _wanted(wrt, outputs, accumulate)
        call = self._call(x, params, None, outputs.values(), max_level, deterministic, n_threads)
        call.upstream(dy)
        call.direction(call.like_x("v", v))
        dx = call.x_gradient(dx_out) if "x" in wanted else None
        dparams = call.params_gradient(dparams_out, accumulate) if "params" in wanted else None
        ddy = call.output("dy_out", dy_out) if "dy" in wanted else None
        call.run(_core.DOUBLE_BACKWARD)
        return SecondGradients(dx, dparams, ddy)

    def _call(self, *arguments: Any) -> ArrayCall:
        # NumPy is slow to import, and checking a config does not need it.
        from tinyenc._arrays import ArrayCall

        return ArrayCall(self._native, *arguments)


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
