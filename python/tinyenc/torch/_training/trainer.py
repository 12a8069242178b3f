"""The trainer on PyTorch's tensors, in one process or in several."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from tinyenc import _core
from tinyenc._model import DEFAULT_SEED
from tinyenc.torch._internals import is_compiling
from tinyenc.torch._tensors import as_points, current_call, device_or_default, readable, view
from tinyenc.torch._training.processes import SharedStep, refuse_unless_alike
from tinyenc.training._base import NOT_FINITE, BaseTrainer

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup
    from torch.types import Device

    from tinyenc._records import Call


class Trainer(BaseTrainer):
    """Trains the model of a whole tiny-cuda-nn config, as `tinyenc.Trainer` does, on tensors.

    A step is one call into the core, with no autograd. To train on a loss of your own, use a
    `NetworkWithInputEncoding` instead.

    Args:
        n_input_dims: The number of coordinates of a point.
        n_output_dims: The number of outputs for a point.
        config: A mapping with the sections "encoding", "network", "loss" and "optimizer". A missing
            one gets tiny-cuda-nn's default, with a warning.
        seed: Picks the initial parameters, which are those of tiny-cuda-nn's trainer.
        device: The CPU or a CUDA device. By default it is the current GPU, if there is one.
        dtype: The type of the network's arithmetic on a GPU: `torch.float16`, the default,
            `torch.bfloat16` or `torch.float32`. The CPU always uses float32.
        strict: Whether a warning about the config counts as an error.
        process_group: A group of `torch.distributed`. Each of its processes then gives `step` a
            part of the batch, and all of them take the same step.

    Raises:
        ConfigError: The config is not valid. A doubtful one gives a `ConfigWarning`.
        ValueError: Another argument is out of range, or the processes have different configs.

    Examples:
        >>> config = {
        ...     "encoding": {"otype": "HashGrid", "n_levels": 4},
        ...     "network": {"n_neurons": 16, "n_hidden_layers": 1},
        ...     "loss": {"otype": "L2"},
        ...     "optimizer": {"otype": "Adam", "learning_rate": 0.01},
        ... }
        >>> trainer = tcnn.Trainer(2, 1, config)
        >>> x = torch.rand(256, 2, device=trainer.device)
        >>> for _ in range(50):
        ...     loss = trainer.step(x, x.prod(dim=1, keepdim=True))
    """

    __module__ = "tinyenc.torch"

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        config: Any,
        *,
        seed: int = DEFAULT_SEED,
        device: Device = None,
        dtype: torch.dtype | None = None,
        strict: bool = False,
        process_group: ProcessGroup | None = None,
    ) -> None:
        # Its device has an index, and new tensors are made like it.
        self._like = torch.empty((), dtype=torch.float32, device=device_or_default(device))
        self._device = self._like.device
        if self._device.type not in ("cpu", "cuda"):
            raise ValueError(f"device: expected the CPU or a CUDA device, got {self._device}")
        name = str(dtype or torch.float16).removeprefix("torch.")
        super().__init__(
            n_input_dims, n_output_dims, config, seed, current_call(self._like).device, name, strict
        )
        self._shared_step = None
        if process_group is not None:
            whole = json.dumps(self.model.hyperparams()) + self._native.config
            sizes = b"%d %d" % (self._n_inputs, self._n_outputs)
            refuse_unless_alike(process_group, self._device, "config", whole.encode(), sizes)
            self._shared_step = SharedStep(self._native, process_group, self._like)
            params = self.params
            first = torch.distributed.get_global_rank(process_group, 0)
            torch.distributed.broadcast(params, first, process_group)
            self.params = params

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        config: Any = None,
        n_input_dims: int | None = None,
        n_output_dims: int | None = None,
        key: str | None = None,
        device: Device = None,
        dtype: torch.dtype | None = None,
        process_group: ProcessGroup | None = None,
    ) -> Trainer:
        """Makes a trainer that resumes the run in a file.

        The files, the errors and the arguments up to `key` are those of `tinyenc.Trainer.load`. The
        others are the constructor's, but `dtype` is by default the one that was saved. The
        processes of a group raise `ValueError` unless all their files hold the same state.

        Returns:
            A new `Trainer`.

        Examples:
            >>> trainer.save("run.safetensors")
            >>> tcnn.Trainer.load("run.safetensors").n_steps
            50
        """
        from tinyenc.checkpoint._resuming import read_run

        run = read_run(path, config, n_input_dims, n_output_dims, key)
        dtype = dtype or getattr(torch, run.dtype)
        trainer = cls(
            run.contents.model.n_input_dims,
            run.contents.model.n_output_dims,
            run.config,
            device=device,
            dtype=dtype,
            process_group=process_group,
        )
        trainer._restore(run.contents, path)
        if process_group is not None:
            state = map(trainer._read, trainer._native.state_sizes)
            refuse_unless_alike(process_group, trainer.device, f"file at {path}", *state)
        return trainer

    @property
    def device(self) -> torch.device:
        """The device that the trainer computes on, where the tensors of its calls must be."""
        return self._device

    @property
    def params(self) -> Tensor:
        """A copy of the trained parameters, as a float32 tensor of [n_params].

        Assigning a tensor to it sets both these and the inference parameters. One that has the
        wrong shape, or a value that is not finite, raises `ValueError`.
        """
        return self._copy_of("params")

    @params.setter
    def params(self, values: Tensor) -> None:
        flat = readable(as_points("params", values, (self.model.n_params,)))
        flat = flat.to(self._device).contiguous()
        if not flat.isfinite().all():
            raise ValueError(NOT_FINITE)
        with self._lock:
            self._native.write("params", flat.data_ptr(), flat.nbytes, current_call(self._like))
            if self._shared_step is not None:
                self._shared_step.note_change(flat)

    @property
    def inference_params(self) -> Tensor:
        """A copy of the parameters that `predict` uses, as a float32 tensor of [n_params].

        Under an optimizer that keeps an average, such as EMA, they are that average. Otherwise they
        equal `params`.
        """
        return self._copy_of("inference_params")

    def step(self, x: Tensor, target: Tensor, *, pdf: Tensor | None = None) -> Tensor:
        """Takes one step of the optimizer on a batch.

        On a GPU the work is queued on the current stream, and only reading the result waits for it.
        If the loss or the gradient is not finite, the step is skipped, and `n_skipped_steps` counts
        it.

        Args:
            x: The points, as [..., n_input_dims]. All tensors are converted to float32, float64
                points only after the corner of a Domain has been subtracted.
            target: The wanted outputs, as [..., n_output_dims].
            pdf: The probability density with which each target was sampled, which divides its loss.
                It is shaped like `target`.

        Returns:
            The batch's loss from before the step, as a float32 tensor with no axes.

        Raises:
            RuntimeError: So many steps are skipped that training has stalled.
            ValueError: A tensor has the wrong shape, or is not on the trainer's device.
            TypeError: An argument is not a floating-point tensor.

        Examples:
            >>> trainer.step(x, x.prod(dim=1, keepdim=True)).shape
            torch.Size([])
        """
        if is_compiling():  # The compiler would free a tensor once it had taken its address.
            return torch.compiler.disable(Trainer.step)(self, x, target, pdf=pdf)  # type: ignore[no-untyped-call, no-any-return]
        points = self._points(x)
        shape = (*x.shape[:-1], self._n_outputs)
        targets = readable(as_points("target", target, shape, self._device))
        density = None if pdf is None else readable(as_points("pdf", pdf, shape, self._device))
        views = view(points), view(targets), None if density is None else view(density)
        with self._lock:
            if self._shared_step is not None:
                return self._shared_step(*views, len(points))
            loss = torch.empty_like(self._like)
            self._native.step(*views, loss.data_ptr(), current_call(loss))
        return loss

    def predict(self, x: Tensor) -> Tensor:
        """Evaluates the model with the inference parameters. The result has no gradient.

        Args:
            x: The points, as [..., n_input_dims], which are converted as in `step`.

        Returns:
            A float32 tensor of [..., n_output_dims].

        Raises:
            ValueError: `x` has the wrong shape, or is not on the trainer's device.
            TypeError: `x` is not a floating-point tensor.

        Examples:
            >>> trainer.predict(x).shape
            torch.Size([256, 1])
        """
        if is_compiling():
            return torch.compiler.disable(Trainer.predict)(self, x)  # type: ignore[no-untyped-call, no-any-return]
        points = self._points(x)
        y = self._like.new_empty(len(points), self._n_outputs)
        with self._lock:
            self._native.predict(view(points), view(y), current_call(y))
        return y.view(*x.shape[:-1], self._n_outputs)

    def _note_update(self) -> None:
        if self._shared_step is not None:
            self._shared_step.note_change()

    def _points(self, x: Tensor) -> Tensor:
        points = as_points("x", x, None, self._device, keeps_float64=self._rounds_points)
        if points.shape[1] != self._n_inputs:
            raise ValueError(f"x: expected the shape [..., {self._n_inputs}], got {list(x.shape)}")
        return readable(points, points.dtype)

    def _copy_of(self, name: str) -> Tensor:
        values = self._like.new_empty(self.model.n_params)
        with self._lock:
            self._native.read(name, values.data_ptr(), values.nbytes, current_call(values))
        return values

    def _host_call(self) -> Call:
        return current_call(self._like)._replace(device=_core.CPU)
