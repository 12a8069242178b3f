"""An optimizer on a NumPy array."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tinyenc import _core
from tinyenc._checks import NoOtherSettings, integer
from tinyenc._records import Call, ParamsLayout
from tinyenc.config._factory import accept
from tinyenc.training._arguments import Floats, as_json, float32
from tinyenc.training._locks import fork_safe_lock


class Optimizer(NoOtherSettings):
    """Trains a flat float32 array in place. `tinyenc.create_optimizer` makes one.

    Examples:
        >>> params = np.zeros(2, np.float32)
        >>> config = {"otype": "SGD", "learning_rate": 0.5}
        >>> optimizer = tinyenc.create_optimizer(config, params)
    """

    def __init__(self, native: _core.Optimizer, params: Floats) -> None:
        self._native = native
        self._params = params
        self._lock = fork_safe_lock()
        self._counters = np.zeros(native.n_counters, np.uint32)
        self._scratch = np.zeros(_core.OPTIMIZER_SCRATCH, np.float32)
        self._arrays = [
            np.zeros(array.n_rows * array.row_size, np.float32)
            if array.first_param is None
            else np.tile(params[array.first_param :][: array.row_size], array.n_rows)
            for array in native.arrays
        ]
        self._state = _core.OptimizerState(_core.CPU)
        counters, scratch, *arrays = (
            each.ctypes.data for each in (self._counters, self._scratch, *self._arrays)
        )
        self._state.point_at(arrays, counters, scratch, params.size)

    @property
    def params(self) -> Floats:
        """The array that was given, which `step` changes."""
        return self._params

    @property
    def inference_params(self) -> Floats:
        """A copy of the parameters to evaluate with.

        Under an optimizer that keeps an average, such as EMA, they are that average. Otherwise they
        equal `params`.
        """
        params = self._params.copy()
        for part in self._native.inference_ranges:
            params[part.first_param : part.first_param + part.size] = self._arrays[part.array]
        return params

    @property
    def n_skipped_steps(self) -> int:
        """The number of steps that changed nothing, since their gradient was not finite."""
        return int(self._counters[0])

    def step(self, gradient: ArrayLike) -> None:
        """Updates `params` in place, unless a value of the gradient is not finite.

        Args:
            gradient: The gradient of the loss with respect to `params`, in the same shape.

        Raises:
            RuntimeError: The gradients are so often not finite that training has stalled.
            ValueError: The gradient has the wrong shape.
            TypeError: The gradient is not floating-point.

        Examples:
            >>> optimizer.step([1.0, -2.0])
            >>> params.tolist()
            [-0.5, 1.0]
        """
        values = float32("gradient", gradient, self._params.shape)
        addresses = self._params.ctypes.data, values.ctypes.data
        with self._lock:
            if self._native.step(*addresses, self._state, 1.0, False, Call()):
                raise RuntimeError(_core.STALL_MESSAGE)

    def hyperparams(self) -> dict[str, Any]:
        """Gives the canonical config as a new dict, with each learning rate as it has decayed.

        Examples:
            >>> optimizer.hyperparams()["learning_rate"]
            0.5
        """
        config: dict[str, Any] = json.loads(self._native.decayed(self._counters.tolist()))
        return config

    def update_hyperparams(self, changes: Any) -> None:
        """Changes some keys of the config, and keeps all state.

        Args:
            changes: A mapping with the keys to change, nested as in the config.

        Raises:
            ConfigError: A key is unknown, is not valid or cannot change. Nothing is changed then.

        Examples:
            >>> optimizer.update_hyperparams({"learning_rate": 0.1})
        """
        self._native = accept(self._native.with_changes(as_json(changes, "optimizer")))

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("this Optimizer cannot be pickled or copied; a Trainer can save its state")


def create_optimizer(
    config: Any, params: Floats, *, matrices: Iterable[Sequence[int]] = (), strict: bool = False
) -> Optimizer:
    """Builds one of tiny-cuda-nn's optimizers, for a training loop of your own.

    Args:
        config: The "optimizer" section of a config, such as `{"otype": "Adam"}`.
        params: A flat, contiguous float32 array, which each step changes in place.
        matrices: The shapes of the network's matrices, which come first in `params`. The rest
            counts as a table, where Adam skips every value whose gradient is 0.
        strict: Whether a warning about the config counts as an error.

    Returns:
        An `Optimizer`.

    Raises:
        ConfigError: The config is not valid. A doubtful one gives a `ConfigWarning`.
        TypeError: `params` is not a float32 NumPy array.
        ValueError: `params` is not flat, contiguous and writable, or the matrices do not fit in it.

    Examples:
        >>> config = {"encoding": {"otype": "OneBlob"}, "network": {"n_neurons": 16}}
        >>> model = tinyenc.create_model(3, 1, config)
        >>> params = model.init_params()
        >>> shapes = [layer.matrix.shape for layer in model.layers(params)]
        >>> optimizer = tinyenc.create_optimizer({"otype": "Adam"}, params, matrices=shapes)
        >>> optimizer.step(np.ones_like(params))
    """
    if not isinstance(params, np.ndarray) or params.dtype != np.float32:
        found = params.dtype if isinstance(params, np.ndarray) else type(params).__name__
        raise TypeError(f"params: expected a float32 NumPy array, got {found}")
    if params.ndim != 1 or not params.flags.carray:
        raise ValueError("params: expected a flat, contiguous and writable array")
    sizes = tuple(
        min(math.prod(integer("matrices", side, 1, 2**32) for side in shape), params.size + 1)
        for shape in matrices
    )
    verdict = _core.build_optimizer(
        as_json(config, "optimizer"), ParamsLayout(params.size, sizes), strict
    )
    return Optimizer(accept(verdict), params)
