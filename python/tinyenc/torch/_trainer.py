"""The trainer on PyTorch's tensors, in one process or in several."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from tinyenc import _core
from tinyenc._function import DEFAULT_SEED
from tinyenc.torch._tensors import as_points, current_call, device_or_default, view
from tinyenc.training._base import NOT_FINITE, BaseTrainer

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup
    from torch.types import Device

    from tinyenc._core import _Call, _View


class Trainer(BaseTrainer):
    """Trains the model of a whole tiny-cuda-nn config, with one call into the core for each step.

    `device` is by default the current GPU, if there is one. `dtype` is what a GPU computes the
    network in, by default float16; the CPU always uses float32. With a `process_group`, each of
    its processes gives `step` a part of the batch, and all of them take the same step.

        trainer = tcnn.Trainer(2, 3, config)
        loss = trainer.step(x, target)  # [points, 2] and [points, 3]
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
            n_input_dims, n_output_dims, config, seed, current_call(self._like)[0], name, strict
        )
        self._group = process_group
        if process_group is not None:
            params = self.params
            first = torch.distributed.get_global_rank(process_group, 0)
            torch.distributed.broadcast(params, first, process_group)
            self.params = params
            # The gradient, the loss and the number of points travel together.
            with torch.inference_mode(False):
                self._shared = self._like.new_zeros(len(params) + 2)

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
        """Resumes from any file that `tinyenc.Trainer.load` takes, with the same arguments."""
        from tinyenc.checkpoint._resuming import read_run

        run = read_run(path, config, n_input_dims, n_output_dims, key)
        dtype = dtype or getattr(torch, run.dtype)
        trainer = cls(*run.arguments, device=device, dtype=dtype, process_group=process_group)
        trainer._restore(run.contents, path)
        return trainer

    @property
    def device(self) -> torch.device:
        return self._device

    @property
    def params(self) -> Tensor:
        """A copy of the trained parameters. Assigning sets both kinds of parameters."""
        return self._copy_of("params")

    @params.setter
    def params(self, values: Tensor) -> None:
        flat = as_points("params", values, (self.model.n_params,)).to(self._device).contiguous()
        if not flat.isfinite().all():
            raise ValueError(NOT_FINITE)
        with self._lock:
            self._native.write("params", flat.data_ptr(), flat.nbytes, current_call(self._like))

    @property
    def inference_params(self) -> Tensor:
        """A copy of the parameters that `predict` uses: under EMA, their average."""
        return self._copy_of("inference_params")

    def step(self, x: Tensor, target: Tensor, *, pdf: Tensor | None = None) -> Tensor:
        """Trains on [..., inputs] and [..., outputs], and gives the loss from before the step.

        `pdf` is the density with which each target was sampled, and divides its loss. The work is
        queued on the current stream, and only reading the result waits for it.
        """
        points = self._points(x)
        shape = (*x.shape[:-1], self._n_outputs)
        targets = as_points("target", target, shape, self._device)
        density = None if pdf is None else as_points("pdf", pdf, shape, self._device)
        views = view(points), view(targets), None if density is None else view(density)
        with self._lock:
            if self._group is not None:
                return self._step_together(views)
            loss = torch.empty_like(self._like)
            self._native.step(*views, loss.data_ptr(), current_call(loss))
        return loss

    def predict(self, x: Tensor) -> Tensor:
        """The float32 [..., outputs] at [..., inputs], with the inference parameters."""
        points = self._points(x)
        y = self._like.new_empty(len(points), self._n_outputs)
        with self._lock:
            self._native.predict(view(points), view(y), current_call(y))
        return y.view(*x.shape[:-1], self._n_outputs)

    def _step_together(self, views: tuple[_View, _View, _View | None]) -> Tensor:
        """Weighs each process by its number of points, which may differ or be 0."""
        shared, options, n_points = self._shared, current_call(self._like), views[0][2]
        gradient, loss = shared.data_ptr(), shared[-2].data_ptr()
        try:
            if n_points > 0:
                self._native.add_gradient(*views, gradient, loss, options)
            shared[-1].fill_(1)
            torch.distributed.all_reduce(shared.mul_(n_points), group=self._group)
            shared.div_(shared[-1].clone())
            self._native.apply_gradient(gradient, loss, options)
        except BaseException:
            shared.zero_()
            raise
        mean = shared[-2].clone()
        shared[-2].zero_()
        return mean

    def _points(self, x: Tensor) -> Tensor:
        points = as_points("x", x, None, self._device)
        if points.shape[1] != self._n_inputs:
            raise ValueError(f"x: expected the shape [..., {self._n_inputs}], got {list(x.shape)}")
        return points

    def _copy_of(self, name: str) -> Tensor:
        values = self._like.new_empty(self.model.n_params)
        with self._lock:
            self._native.read(name, values.data_ptr(), values.nbytes, current_call(values))
        return values

    def _host_call(self) -> _Call:
        return _core.CPU, *current_call(self._like)[1:]
