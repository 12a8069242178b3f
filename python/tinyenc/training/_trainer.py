"""The trainer on NumPy arrays."""

from __future__ import annotations

import os
import re
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tinyenc import _core
from tinyenc._checks import integer
from tinyenc._model import DEFAULT_SEED
from tinyenc._records import Call
from tinyenc.training._arguments import Floats, float32, view
from tinyenc.training._base import NETWORK_TYPES, NOT_FINITE, BaseTrainer
from tinyenc.training._pending_loss import PendingLosses


class Trainer(BaseTrainer):
    """Trains the model of a whole tiny-cuda-nn config, with that config's loss and optimizer.

    It takes NumPy arrays, and can train on a GPU without PyTorch. It cannot be pickled or copied,
    so use `save` and `load`.

    Args:
        n_input_dims: The number of coordinates of a point.
        n_output_dims: The number of outputs for a point.
        config: A mapping with the sections "encoding", "network", "loss" and "optimizer". A missing
            one gets tiny-cuda-nn's default, with a warning.
        seed: Picks the initial parameters, which are those of tiny-cuda-nn's trainer.
        device: "cpu", "cuda" or "cuda:N".
        dtype: The type of the network's arithmetic on a GPU: "float16", the default, "bfloat16" or
            "float32". The CPU always uses float32, and the parameters are always float32.
        strict: Whether a warning about the config counts as an error.
        deterministic: Whether a GPU must give the same bits on every run. The CPU always does.
        n_threads: The number of CPU threads. By default it is what `tinyenc.devices()` reports.

    Raises:
        ConfigError: The config is not valid. A doubtful one gives a `ConfigWarning`.
        ValueError: Another argument is out of range.
        RuntimeError: The GPU cannot be used. The message says why.

    Examples:
        >>> config = {
        ...     "encoding": {"otype": "HashGrid", "n_levels": 4},
        ...     "network": {"n_neurons": 16, "n_hidden_layers": 1},
        ...     "loss": {"otype": "L2"},
        ...     "optimizer": {"otype": "Adam", "learning_rate": 0.01},
        ... }
        >>> trainer = tinyenc.Trainer(2, 1, config)
        >>> x = np.random.default_rng(0).random((256, 2), np.float32)
        >>> losses = [trainer.step(x, x[:, :1] * x[:, 1:]) for _ in range(50)]
        >>> losses[-1] < losses[0] / 10
        True
    """

    __module__ = "tinyenc"

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        config: Any,
        *,
        seed: int = DEFAULT_SEED,
        device: str = "cpu",
        dtype: DTypeLike | None = None,
        strict: bool = False,
        deterministic: bool = False,
        n_threads: int | None = None,
    ) -> None:
        threads = 0 if n_threads is None else integer("n_threads", n_threads, 1, 2**31 - 1)
        self._call = Call(deterministic=bool(deterministic), n_threads=threads)
        index = _device_index(device)
        super().__init__(n_input_dims, n_output_dims, config, seed, index, _name_of(dtype), strict)
        self._losses = None if index == _core.CPU else PendingLosses(index)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        config: Any = None,
        n_input_dims: int | None = None,
        n_output_dims: int | None = None,
        key: str | None = None,
        device: str = "cpu",
        dtype: DTypeLike | None = None,
        deterministic: bool = False,
        n_threads: int | None = None,
    ) -> Trainer:
        """Makes a trainer that resumes the run in a file.

        A file of `save` needs only `path`. A trainer's file from tiny-cuda-nn also needs `config`,
        `n_input_dims` and `n_output_dims`. Any other model that `tinyenc.load_model` reads starts
        with a fresh optimizer, and a warning. The remaining arguments are the constructor's.

        Args:
            path: The file to read.
            config: A whole config, or the path of a file that holds one.
            n_input_dims: The number of coordinates of a point.
            n_output_dims: The number of outputs for a point.
            key: The name of the model to read, where the file has several.
            dtype: The type of the network's arithmetic. By default it is the one that was saved.

        Returns:
            A new `Trainer`.

        Raises:
            CheckpointError: The file is damaged, has no network, or does not fit the arguments.
            OSError: The file cannot be read.

        Examples:
            >>> trainer.save("run.safetensors")
            >>> tinyenc.Trainer.load("run.safetensors").n_steps
            50
        """
        from tinyenc.checkpoint._resuming import read_run

        run = read_run(path, config, n_input_dims, n_output_dims, key)
        trainer = cls(
            run.contents.model.n_input_dims,
            run.contents.model.n_output_dims,
            run.config,
            device=device,
            dtype=run.dtype if dtype is None else dtype,
            deterministic=deterministic,
            n_threads=n_threads,
        )
        trainer._restore(run.contents, path)
        return trainer

    @property
    def params(self) -> Floats:
        """A read-only copy of the trained parameters, as a float32 array of [n_params].

        Assigning an array to it sets both these and the inference parameters. One that has the
        wrong shape, or a value that is not finite, raises `ValueError`.
        """
        return _read_only(self._read("params"))

    @params.setter
    def params(self, values: ArrayLike) -> None:
        flat = float32("params", values, (self.model.n_params,))
        if not np.isfinite(flat).all():
            raise ValueError(NOT_FINITE)
        self._write("params", flat)

    @property
    def inference_params(self) -> Floats:
        """A read-only copy of the parameters that `predict` uses, as a float32 array of [n_params].

        Under an optimizer that keeps an average, such as EMA, they are that average. Otherwise they
        equal `params`.
        """
        return _read_only(self._read("inference_params"))

    def step(
        self, x: ArrayLike, target: ArrayLike, *, pdf: ArrayLike | None = None
    ) -> SupportsFloat:
        """Takes one step of the optimizer on a batch.

        If the loss or the gradient is not finite, the step is skipped, and `n_skipped_steps` counts
        it.

        Args:
            x: At least one point, as [..., n_input_dims]. All arrays are converted to float32,
                float64 points only after the corner of a Domain has been subtracted.
            target: The wanted outputs, as [..., n_output_dims].
            pdf: The probability density with which each target was sampled, which divides its loss.
                It is shaped like `target`.

        Returns:
            The batch's loss from before the step, as a float. On a GPU it is an object that behaves
            as a float, and waits for the step when it is first used.

        Raises:
            RuntimeError: So many steps are skipped that training has stalled.
            ValueError: An array has the wrong shape, or there is no point.
            TypeError: An array is not floating-point.

        Examples:
            >>> loss = trainer.step(np.zeros((256, 2)), np.ones((256, 1)))
        """
        inputs = self._inputs(x)
        shape = (*inputs.shape[:-1], self._n_outputs)
        targets = float32("target", target, shape)
        density = None if pdf is None else float32("pdf", pdf, shape)
        views = view(inputs), view(targets), None if density is None else view(density)
        with self._lock:
            if self._losses is not None:
                pending = self._losses.take()
                self._native.step(*views, pending.address, self._call)
                return pending
            loss = np.empty((), np.float32)
            self._native.step(*views, loss.ctypes.data, self._call)
        return float(loss)

    def predict(self, x: ArrayLike) -> Floats:
        """Evaluates the model with the inference parameters.

        Args:
            x: The points, as [..., n_input_dims], which are converted as in `step`.

        Returns:
            A float32 array of [..., n_output_dims].

        Raises:
            ValueError: The last axis of `x` has the wrong size.
            TypeError: `x` is not floating-point.

        Examples:
            >>> trainer.predict(np.zeros((20, 30, 2))).shape
            (20, 30, 1)
        """
        inputs = self._inputs(x)
        y = np.empty((*inputs.shape[:-1], self._n_outputs), np.float32)
        with self._lock:
            self._native.predict(view(inputs), view(y), self._call)
        return y

    def _inputs(self, x: ArrayLike) -> NDArray[Any]:
        inputs = np.asarray(x)
        keeps_type = self._rounds_points and inputs.dtype.type is np.float64
        inputs = np.require(inputs, np.float64, ["C", "A"]) if keeps_type else float32("x", inputs)
        if inputs.shape[-1:] != (self._n_inputs,):
            raise ValueError(f"x: expected shape [..., {self._n_inputs}], got {list(inputs.shape)}")
        return inputs

    def _host_call(self) -> Call:
        return self._call


def _device_index(device: str) -> int:
    match = re.fullmatch(r"cpu|(cuda)(?::([0-9]{1,4}))?", str(device))
    if match is None:
        raise ValueError(f'device: expected "cpu", "cuda" or "cuda:N", got {device!r}')
    return int(match[2] or 0) if match[1] else _core.CPU


def _name_of(dtype: DTypeLike | None) -> str:
    if dtype is None:
        return "float16"
    return dtype if isinstance(dtype, str) and dtype in NETWORK_TYPES else np.dtype(dtype).name


def _read_only(copy: Floats) -> Floats:
    """Writing to a copy would silently do nothing."""
    copy.flags.writeable = False
    return copy
