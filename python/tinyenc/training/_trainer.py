"""The trainer on NumPy arrays."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tinyenc import _core
from tinyenc._checks import integer
from tinyenc._function import DEFAULT_SEED
from tinyenc.training._arguments import Floats, float32, host_call, view
from tinyenc.training._base import NETWORK_TYPES, NOT_FINITE, BaseTrainer
from tinyenc.training._pending_loss import PendingLosses

if TYPE_CHECKING:
    from tinyenc._core import _Call


class Trainer(BaseTrainer):
    """Trains the model of a whole tiny-cuda-nn config with its "loss" and its "optimizer".

    `device` is "cpu", "cuda" or "cuda:N"; a GPU needs no PyTorch. `dtype` is what a GPU computes
    the network in: float16 (the default), "bfloat16" or float32. The CPU always uses float32.
    `deterministic` gives the same bits on every run on a GPU, as the CPU always does.

        trainer = tinyenc.Trainer(2, 3, config)
        loss = trainer.step(x, target)  # [points, 2] and [points, 3]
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
        self._call = host_call(deterministic=bool(deterministic), n_threads=threads)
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
        """Resumes from a file of `save`, or from tiny-cuda-nn's trainer file.

        The latter needs its whole `config`, `n_input_dims` and `n_output_dims`. Any other model
        that `tinyenc.load_model` reads starts with a fresh optimizer, from `config`.
        """
        from tinyenc.checkpoint._resuming import read_run

        run = read_run(path, config, n_input_dims, n_output_dims, key)
        trainer = cls(
            *run.arguments,
            device=device,
            dtype=run.dtype if dtype is None else dtype,
            deterministic=deterministic,
            n_threads=n_threads,
        )
        trainer._restore(run.contents, path)
        return trainer

    @property
    def params(self) -> Floats:
        """A read-only copy of the trained parameters. Assigning sets both kinds of parameters."""
        return _read_only(self._read("params"))

    @params.setter
    def params(self, values: ArrayLike) -> None:
        flat = float32("params", values, (self.model.n_params,))
        if not np.isfinite(flat).all():
            raise ValueError(NOT_FINITE)
        self._write("params", flat)

    @property
    def inference_params(self) -> Floats:
        """A read-only copy of the parameters that `predict` uses: under EMA, their average."""
        return _read_only(self._read("inference_params"))

    def step(
        self, x: ArrayLike, target: ArrayLike, *, pdf: ArrayLike | None = None
    ) -> SupportsFloat:
        """Trains on [..., inputs] and [..., outputs], and gives the loss from before the step.

        `pdf` is the density with which each target was sampled, and divides its loss. On a GPU the
        result is an object that behaves as a float, and waits for the step when it is first used.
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
        """The float32 [..., outputs] at [..., inputs], with the inference parameters."""
        inputs = self._inputs(x)
        y = np.empty((*inputs.shape[:-1], self._n_outputs), np.float32)
        with self._lock:
            self._native.predict(view(inputs), view(y), self._call)
        return y

    def _inputs(self, x: ArrayLike) -> Floats:
        inputs = float32("x", x)
        if inputs.shape[-1:] != (self._n_inputs,):
            raise ValueError(f"x: expected shape [..., {self._n_inputs}], got {list(inputs.shape)}")
        return inputs

    def _host_call(self) -> _Call:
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
