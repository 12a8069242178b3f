"""How an optimizer steps one tensor. That is worked out once, and kept while it still fits."""

from __future__ import annotations

import weakref
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor

from tinyenc import _core
from tinyenc._records import ParamsLayout
from tinyenc.torch._sharding import first_local_index, is_sharded, local
from tinyenc.torch._tensors import current_call, has_readable_memory, readable
from tinyenc.torch._training.groups import described
from tinyenc.torch._training.owners import Owner

State = dict[str, Tensor]

# `load_state_dict` converts all state to the parameter's type, except under this key.
_COUNTERS = "step"
_n_bytes = attrgetter("nbytes")


class TensorPlan:
    """Holds addresses in the optimizer's state, but not that state, which may be replaced."""

    config: str | None = None
    device: torch.device | None = None
    sent_rates: tuple[str, float] | None = None
    """The config and the factor that graphs replay with, once any has captured the step."""

    def __init__(self, params: Tensor, layout: ParamsLayout, owner: Owner | None = None) -> None:
        self.params, self.layout = params, layout
        self.owner = owner and (weakref.ref(owner[0]), owner[1])

    @torch.no_grad()
    def prepare(self, config: str, state: State) -> None:
        params, values, self.config = self.params, local(self.params), None
        if params.dtype != torch.float32 or not (params.is_cpu or params.is_cuda):
            raise TypeError(
                f"expected float32 parameters on the CPU or a CUDA device, got {params.dtype} on "
                f"{params.device}; for mixed precision, keep them float32 and use autocast"
            )
        if self.layout.size != params.numel():
            raise ValueError(f"a parameter of {self.layout.size} values now has {params.numel()}")
        self.is_sharded = is_sharded(params)
        layout = _of_shard(params, self.layout, config) if self.is_sharded else self.layout
        self.native, self._size = described(config, layout), layout.size
        if self.device != params.device:
            self._refuse_in_capture()
            self.scratch = values.new_zeros(_core.OPTIMIZER_SCRATCH)
            self.state = _core.OptimizerState(current_call(self.scratch).device)
            self.device, self.sent_rates = params.device, None
        self.conform(state)
        self._names = list(self._specification())
        counters, *arrays = (local(state[name]).data_ptr() for name in self._names)
        if layout.size > 0 and 0 in (counters, values.data_ptr()):
            raise TypeError(f"expected parameters with memory, got a {type(params).__name__}")
        # A pass of its own over a table's gradient would cost a fifth of the step.
        self.state.point_at(arrays, counters, self.scratch.data_ptr(), sum(layout.matrices))
        self.is_in_place = values.is_contiguous() and has_readable_memory(values)
        self.config, self._addresses = config, self._addresses_of(state)

    def has_same_memory(self, state: State) -> bool:
        return self.config is not None and self._addresses_of(state) == self._addresses

    def memory(self, state: State) -> list[Tensor]:
        """All that a step writes to. These aliases keep it even if a tensor gets other `data`."""
        arrays = (state[name] for name in self._names)
        return [each.detach() for each in (self.params, self.scratch, *arrays)]

    def conform(self, state: State) -> None:
        """Makes the state as the core reads it. Loading it, or moving the module, may undo that."""
        if not state:
            self._refuse_in_capture()
            state.update(self._initial_state())
        for name, (dtype, size) in self._specification().items():
            array = state.get(name)
            if not isinstance(array, Tensor) or local(array).numel() != size:
                raise ValueError(f"the state does not fit the config: expected {size} of {name}")
            is_readable = array.is_contiguous() and not array.is_neg()
            if array.dtype != dtype or array.device != self.device or not is_readable:
                self._refuse_in_capture()
                state[name] = array.to(self.device, dtype).resolve_neg().contiguous()

    def dense_gradient(self, gradient: Any) -> Tensor:
        if self.is_sharded:
            gradient = gradient.detach().redistribute(placements=self.params.placements).to_local()  # type: ignore[attr-defined]
        if gradient.numel() != self._size or gradient.device != self.device:
            raise ValueError("a gradient does not have the size and the device of its parameter")
        return readable(gradient).contiguous()

    def send_rates(self, config: str, factor: float) -> None:
        """Tells the graphs that have captured this step, if any ever has."""
        if self.sent_rates not in (None, (config, factor)):
            described(config).send_rates(
                factor, self.scratch.data_ptr(), current_call(self.scratch)
            )
            self.sent_rates = config, factor

    def inference_values(self, state: State) -> Tensor | None:
        """This process's share of the inference parameters, or None if those are the trained."""
        if not self.native.inference_ranges or state[_COUNTERS][1] == 0:
            return None
        flat, arrays = local(self.params).flatten().clone(), self.native.arrays
        for part in self.native.inference_ranges:
            values = local(state[_key(arrays[part.array])]).flatten()
            flat[part.first_param : part.first_param + part.size] = values
        return flat.view(local(self.params).shape)

    def _addresses_of(self, state: State) -> list[Any]:
        """Every step asks this, so it makes few calls from Python."""
        tensors: Any = [self.params, *map(state.get, self._names)]
        if self.is_sharded:
            tensors = [*map(local, tensors)]
        try:
            return [
                *map(Tensor.data_ptr, tensors),
                *map(_n_bytes, tensors),
                *map(Tensor.is_contiguous, tensors),
            ]
        except TypeError:  # Some of the state is missing, or is no tensor.
            return []

    def _specification(self) -> dict[str, tuple[torch.dtype, int]]:
        """The type and the size of each tensor of the state, with the counters first."""
        return {_COUNTERS: (torch.int32, self.native.n_counters)} | {
            _key(array): (torch.float32, array.n_rows * array.row_size)
            for array in self.native.arrays
        }

    def _initial_state(self) -> State:
        values = self.params.detach()
        flat = local(values).flatten()
        state = {_COUNTERS: flat.new_zeros(self.native.n_counters, dtype=torch.int32)}
        for array in self.native.arrays:
            first, size = array.first_param, array.row_size
            if array.n_rows == 1 and size == len(flat):  # It is shaped and sharded like `params`.
                made = torch.zeros_like(values) if first is None else values.clone()
            elif first is None:
                made = flat.new_zeros(array.n_rows * size)
            else:
                made = flat[first : first + size].repeat(array.n_rows)
            state[_key(array)] = made
        return state

    def _refuse_in_capture(self) -> None:
        if self.params.is_cuda and _core.is_being_captured(current_call(self.params)):
            raise RuntimeError(
                "an optimizer cannot make its state during the capture of a CUDA graph, whose "
                "every replay would make it afresh; take one step before the capture"
            )


def _of_shard(params: Tensor, layout: ParamsLayout, config: str) -> ParamsLayout:
    if otype := described(config).unshardable_otype:
        raise ValueError(f"{otype} cannot train sharded parameters; Adam and SGD can")
    size, n_matrix_params = local(params).numel(), sum(layout.matrices)
    if 0 < n_matrix_params < layout.size:
        n_matrix_params = max(0, n_matrix_params - first_local_index(params))
    return ParamsLayout(size, (min(size, n_matrix_params),))


def _key(array: _core.OptimizerArray) -> str:
    """Distributed checkpoints join keys with dots, so a key must have none."""
    return array.name.removeprefix("optimizer.").replace(".", "/")
