"""What the trainers of NumPy and PyTorch share: all that involves no array of the caller's."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinyenc import _core
from tinyenc._atomic import replacing
from tinyenc._checks import NoOtherSettings, integer
from tinyenc._model import Model
from tinyenc._records import Call
from tinyenc.checkpoint._contents import FIT_KEY, Contents
from tinyenc.checkpoint._saving import checked_metadata, metadata_text
from tinyenc.config._factory import accept
from tinyenc.training._arguments import as_json
from tinyenc.training._locks import fork_safe_lock

NETWORK_TYPES = {"float16": _core.FLOAT16, "bfloat16": _core.BFLOAT16, "float32": _core.FLOAT32}
NOT_FINITE = "params: expected finite values, since a step that meets any other is skipped"


class BaseTrainer(NoOtherSettings):
    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        config: Any,
        seed: int,
        device_index: int,
        dtype: str,
        strict: bool,
    ) -> None:
        if dtype not in NETWORK_TYPES:
            raise ValueError(f"dtype: expected one of {', '.join(NETWORK_TYPES)}, got {dtype}")
        self._native = accept(
            _core.build_trainer(
                integer("n_input_dims", n_input_dims, 1, _core.MAX_INPUTS),
                integer("n_output_dims", n_output_dims, 1, 2**32 - 1),
                as_json(config, ""),
                integer("seed", seed, 0, 2**32 - 1),
                device_index,
                NETWORK_TYPES[dtype],
                strict,
            )
        )
        self._model = Model(self._native.model)
        self._n_inputs, self._n_outputs = self._model.n_input_dims, self._model.n_output_dims
        # With a Domain, the core subtracts its corner from float64 points before it rounds them.
        self._rounds_points = bool(self._native.model.origin)
        # The core works without the GIL, and a save must not see half of another thread's step.
        self._lock = fork_safe_lock()
        # A fit's note of its data stays true however the training goes on.
        self._kept_metadata: dict[str, Any] = {}

    @property
    def model(self) -> Model:
        """The `Model` that is being trained. It holds no parameters itself."""
        return self._model

    @property
    def n_steps(self) -> int:
        """The number of steps so far, not counting skipped ones. Reading it waits for a GPU."""
        return int(self._read("counters")[1])

    @property
    def n_skipped_steps(self) -> int:
        """The number of steps that changed nothing, since their loss or gradient was not finite."""
        return int(self._read("counters")[0])

    def hyperparams(self) -> dict[str, Any]:
        """Gives the canonical configs of the loss and the optimizer.

        Returns:
            A new dict with the sections "loss" and "optimizer". Each learning rate is the one that
            any decay has reached so far.

        Examples:
            >>> trainer.hyperparams()["loss"]
            {'otype': 'L2'}
        """
        with self._lock:
            config: dict[str, Any] = json.loads(self._native.hyperparams(self._host_call()))
        return config

    def update_hyperparams(self, changes: Any) -> None:
        """Changes some keys of the optimizer's config, and keeps all its state.

        Args:
            changes: A mapping with the keys to change under "optimizer", nested as in the config.

        Raises:
            ConfigError: A key is unknown, is not valid or cannot change. Nothing is changed then.
            RuntimeError: A CUDA graph has captured the step, and a key is not a `learning_rate`.

        Examples:
            >>> trainer.update_hyperparams({"optimizer": {"learning_rate": 0.001}})
            >>> trainer.hyperparams()["optimizer"]["learning_rate"]
            0.001
        """
        with self._lock:
            accept(self._native.update_hyperparams(as_json(changes, ""), self._host_call()))
            self._note_update()

    def save(
        self, path: str | os.PathLike[str], *, metadata: Mapping[str, Any] | None = None
    ) -> None:
        """Writes a checkpoint with all that `Trainer.load` needs to resume the run.

        `tinyenc.load_model` and `tinyenc.torch.load` open the same file, and read the inference
        parameters from it.

        Args:
            path: The file to write. If writing fails, the file that was there stays as it was.
            metadata: A dict of anything that JSON can hold. `tinyenc.read_metadata` gives it back.

        Raises:
            TypeError: `metadata` holds something that JSON cannot.
            OSError: The file cannot be written.
            RuntimeError: Training has stalled, and no step has said so. The file is written first.

        Examples:
            >>> trainer.save("run.safetensors", metadata={"scene": "fox"})
        """
        text = metadata_text(
            self._kept_metadata | checked_metadata({} if metadata is None else metadata)
        )
        # Other threads' steps wait while the state is written out, but not for the disk.
        with replacing(path, ".safetensors") as temporary, self._lock:
            _core.write_trainer(temporary, self._native, text, self._host_call())
        self._native.check_progress()

    def _note_update(self) -> None:
        """Follows each change of the config."""

    def _restore(self, contents: Contents, path: str | os.PathLike[str]) -> None:
        """Takes on the parameters and the state of the file whose config made this trainer."""
        from tinyenc.checkpoint._resuming import state_of

        for name, values in state_of(contents, self._native.state_sizes, path).items():
            self._write(name, values)
        if FIT_KEY in contents.metadata:
            self._kept_metadata = {FIT_KEY: contents.metadata[FIT_KEY]}

    def _take_state_of(self, other: BaseTrainer) -> None:
        """Takes on the parameters and the state of a trainer whose arrays have the same sizes."""
        for name in self._native.state_sizes:
            self._write(name, other._read(name))

    def _host_call(self) -> Call:
        return Call()

    def _read(self, name: str) -> NDArray[Any]:
        size = self._native.state_sizes.get(name, self._model.n_params)
        values = np.empty(size, np.uint32 if name == "counters" else np.float32)
        with self._lock:
            self._native.read(name, values.ctypes.data, values.nbytes, self._host_call())
        return values

    def _write(self, name: str, values: NDArray[Any]) -> None:
        values = np.require(values, np.uint32 if name == "counters" else np.float32, ["C", "A"])
        with self._lock:
            self._native.write(name, values.ctypes.data, values.nbytes, self._host_call())

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a Trainer cannot be pickled or copied; use its save() and Trainer.load()")
