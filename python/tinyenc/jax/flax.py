"""An encoding or a model as a module of Flax's NNX."""

from __future__ import annotations

from typing import Any

from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from tinyenc._encoding import Encoding
from tinyenc._function import DEFAULT_SEED
from tinyenc._model import Model, check_model
from tinyenc.jax._apply import apply, checked_params

__all__ = ["Module"]


class Module(nnx.Module):
    """`tinyenc.jax.apply` with its flat parameters, which are the `nnx.Param` named `params`.

        field = Module(tinyenc.create_model(3, 1, config), dtype=jnp.float16)
        field = Module(*tinyenc.load_model("model.safetensors"))

    Without `params` it starts from `model.init_params(seed)`. `options` are keywords of `apply`
    that hold for every call, and a call may add its own.
    """

    def __init__(
        self,
        model: Encoding | Model,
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
        return apply(self.model, x, self.params[...], **dict(self._options) | options)
