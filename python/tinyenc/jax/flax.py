"""An encoding or a model as a module of Flax's NNX."""

from __future__ import annotations

from typing import Any

from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from tinyenc._model import DEFAULT_SEED, AnyModel, check_model
from tinyenc.jax._apply import apply, checked_params

__all__ = ["Module"]


class Module(nnx.Module):
    """An encoding or a model together with its parameters, as a module of Flax's NNX.

    Args:
        model: An `Encoding` or a `Model`.
        params: Its [n_params] parameters. By default they are `model.init_params(seed)`.
        seed: Picks the initial parameters.
        **options: Keyword arguments of `tinyenc.jax.apply`, which then hold for every call.

    Attributes:
        model: The encoding or the model.
        params: The flat parameters, as an `nnx.Param`.

    Raises:
        ValueError: `params` has the wrong shape.
        TypeError: `model` is not a model, or `params` is not floating-point.

    Examples:
        >>> from tinyenc.jax.flax import Module
        >>> field = Module(tinyenc.create(3, {"otype": "HashGrid", "n_levels": 2}))
    """

    def __init__(
        self,
        model: AnyModel,
        params: ArrayLike | None = None,
        *,
        seed: int = DEFAULT_SEED,
        **options: Any,
    ) -> None:
        check_model("model", model)
        self.model = model
        self._options = tuple(options.items())
        values = model.init_params(seed) if params is None else params
        self.params = nnx.Param(checked_params(model, values))

    def __call__(self, x: ArrayLike, **options: Any) -> Array:
        """Evaluates the model with its parameters, by way of `tinyenc.jax.apply`.

        Args:
            x: The points, as [..., n_input_dims].
            **options: Keyword arguments of `apply`, which replace the constructor's for this call.

        Returns:
            The [..., n_output_dims] outputs.

        Examples:
            >>> field(np.zeros((100, 3), np.float32), max_level=0.5).shape
            (100, 4)
        """
        return apply(self.model, x, self.params[...], **dict(self._options) | options)
