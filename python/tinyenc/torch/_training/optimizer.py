"""tiny-cuda-nn's optimizers as a `torch.optim.Optimizer`."""

from __future__ import annotations

import functools
import itertools
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tinyenc import _core
from tinyenc.config._factory import accept
from tinyenc.torch._internals import is_compiling
from tinyenc.torch._modules.base import Module
from tinyenc.torch._sharding import first_local_index, is_sharded, local
from tinyenc.torch._tensors import current_call
from tinyenc.training._arguments import as_json

# `load_state_dict` converts all state to the parameter's type, except under this key.
_COUNTERS = "step"
# These keep state that is not one value for each parameter, so it cannot be sharded like them.
_UNSHARDABLE = ("Novograd", "Average", "Composite")


class _Layout(NamedTuple):
    """One tensor, in the terms of `ParamsLayout` in the core."""

    size: int
    matrices: tuple[int, ...]
    n_before: int
    n_after: int


class _Update(NamedTuple):
    """The arguments of the core's step for one tensor, and the tensors that they point into."""

    arguments: tuple[Any, ...]
    params: Tensor
    dense: Tensor
    gradient: Tensor
    scratch: Tensor


class Optimizer(torch.optim.Optimizer):
    """One of tiny-cuda-nn's optimizers, as a `torch.optim.Optimizer`.

    It treats two kinds of parameters differently. The tables of tinyenc's modules and of
    `torch.nn.Embedding` are *table parameters*, where Adam skips every value whose gradient is 0.
    All others count as matrices.

    The group's "lr" starts as the config's first `learning_rate`. A scheduler that changes it
    scales every rate of the config alike.

    Args:
        module: Any `torch.nn.Module`, all of whose parameters are trained. They must be float32,
            and on the CPU or a CUDA device.
        config: The "optimizer" section of a config, such as `{"otype": "Adam"}`.
        strict: Whether a warning about the config counts as an error.

    Raises:
        ConfigError: The config is not valid. A doubtful one gives a `ConfigWarning`.
        TypeError: `module` is not a module, or a parameter has another type or device.

    Example:
        >>> module = tcnn.Encoding(3, {"otype": "HashGrid", "n_levels": 2}, device="cpu")
        >>> adam = {"otype": "Adam", "learning_rate": 0.01}
        >>> optimizer = tcnn.Optimizer(module, {"otype": "EMA", "nested": adam})
    """

    __module__ = "tinyenc.torch"

    def __init__(self, module: torch.nn.Module, config: Any, *, strict: bool = False) -> None:
        if not isinstance(module, torch.nn.Module):
            raise TypeError(
                f"module: expected a torch.nn.Module, which tells its tables from its matrices, "
                f"got {type(module).__name__}"
            )
        params = [each for each in module.parameters() if each.numel() > 0]
        total = sum(each.numel() for each in params)
        verdict = _core.build_optimizer(as_json(config, "optimizer"), total, [], 0, 0, strict)
        canonical = accept(verdict).config
        self._strict = strict
        self._layouts: dict[Tensor, _Layout] = {}
        matrices, n_before = _matrices_in(module), 0
        for each in params:
            size = each.numel()
            sizes = matrices.get(each, (size,))
            self._layouts[each] = _Layout(size, sizes, n_before, total - n_before - size)
            n_before += size
        super().__init__(params, {"lr": _first_rate(canonical), "config": canonical})
        # Distributed checkpoints would take a step of their own to make state that is missing.
        for each in params:
            if each.requires_grad and not each.is_meta:
                self._state_of(each, self._native(each, canonical))

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates each parameter that has a gradient. A value that is not finite counts as 0.

        Args:
            closure: A function that computes the loss and its gradients again, as PyTorch's
                optimizers take it.

        Returns:
            The result of `closure`, or None.

        Raises:
            ValueError: A loaded state does not fit the config, or "lr" is negative or not finite.

        Example:
            >>> optimizer.zero_grad()
            >>> module(torch.rand(100, 3)).square().mean().backward()
            >>> optimizer.step()
        """
        if is_compiling():
            return torch.compiler.disable(Optimizer.step)(self, closure)  # type: ignore[no-untyped-call]
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        updates = []
        for group in self.param_groups:
            factor = _rate_factor(float(group["lr"]), _first_rate(group["config"]))
            for params in group["params"]:
                if params.grad is not None:
                    updates.append(self._prepare(params, group["config"], factor))
        try:
            # No Python code runs between these calls, so Ctrl-C cannot leave some tensors behind.
            list(itertools.starmap(_core.Optimizer.step, [each.arguments for each in updates]))
        finally:
            for update in updates:
                if not (values := local(update.params)).is_contiguous():
                    values.copy_(update.dense)
                # Autograd must learn of the change, to refuse a backward pass through old values.
                torch.autograd.graph.increment_version(update.params)
        return loss

    def hyperparams(self) -> dict[str, Any]:
        """Gives the first group's canonical config, with its rates before any decay or scheduler.

        Example:
            >>> optimizer.hyperparams()["nested"]["learning_rate"]
            0.01
        """
        config: dict[str, Any] = json.loads(self.param_groups[0]["config"])
        return config

    def update_hyperparams(self, changes: Any) -> None:
        """Changes some keys of the config in every group, and keeps all state.

        Args:
            changes: A mapping with the keys to change, nested as in the config.

        Raises:
            ConfigError: A value is not valid, or the key cannot change.

        Example:
            >>> optimizer.update_hyperparams({"nested": {"learning_rate": 0.001}})
            >>> optimizer.param_groups[0]["lr"]
            0.001
        """
        text = as_json(changes, "optimizer")
        for group in self.param_groups:
            before = self._native(group["params"][0], group["config"])
            config = accept(before.with_changes(text, self._strict)).config
            if _first_rate(config) != _first_rate(group["config"]):
                group["lr"] = _first_rate(config)
            group["config"] = config

    @contextmanager
    def inference_params(self) -> Iterator[None]:
        """Gives the module its inference parameters for the length of a `with` block.

        Under an optimizer that keeps an average, such as EMA, they are that average. The trained
        parameters are put back when the block ends.

        Example:
            >>> with optimizer.inference_params(), torch.no_grad():
            ...     y = module(torch.rand(100, 3))
        """
        trained: list[tuple[Tensor, Tensor]] = []
        try:
            with torch.no_grad():
                for group in self.param_groups:
                    for params in group["params"]:
                        inference = self._inference_values(params, group["config"])
                        if inference is not None:
                            trained.append((params, local(params).clone()))
                            local(params).copy_(inference)
            yield
        finally:
            with torch.no_grad():
                for params, values in trained:
                    local(params).copy_(values)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_layouts": self._layouts, "_strict": self._strict}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # `load_state_dict` changes nothing before it gets here.
        if not all("config" in group for group in state["param_groups"]):
            raise ValueError(
                "state_dict: expected that of a tinyenc.torch.Optimizer, got another optimizer's"
            )
        super().__setstate__(state)

    def _native(self, params: Tensor, config: str) -> _core.Optimizer:
        if params not in self._layouts:  # It came through `add_param_group`.
            n_before = sum(layout.size for layout in self._layouts.values())
            layout = _Layout(params.numel(), (params.numel(),), n_before, 0)
            accept(_core.build_optimizer(config, layout.size, [], n_before, 0, self._strict))
            self._layouts[params] = layout
        layout = self._layouts[params]
        if layout.size != params.numel():
            raise ValueError(f"a parameter of {layout.size} values now has {params.numel()}")
        return _build(config, _of_shard(params, layout, config) if is_sharded(params) else layout)

    def _state_of(self, params: Tensor, native: _core.Optimizer) -> dict[str, Tensor]:
        """The state as the core reads it. Loading it, or moving the module, may change that."""
        if params.dtype != torch.float32 or not (params.is_cpu or params.is_cuda):
            raise TypeError(
                f"expected float32 parameters on the CPU or a CUDA device, got {params.dtype} on "
                f"{params.device}; for mixed precision, keep them float32 and use autocast"
            )
        state: dict[str, Tensor] = self.state[params]
        if not state:
            state.update(_initial_state(params, native))
        for name, dtype, size in _specification(native):
            array = state.get(name)
            if not isinstance(array, Tensor) or local(array).numel() != size:
                raise ValueError(f"the state does not fit the config: expected {size} of {name}")
            if array.dtype != dtype or array.device != params.device or not array.is_contiguous():
                state[name] = array.to(params.device, dtype).contiguous()
        return state

    def _prepare(self, params: Tensor, config: str, rate_factor: float) -> _Update:
        assert params.grad is not None
        native = self._native(params, config)
        state = self._state_of(params, native)
        values = local(params)
        gradient = local(params.grad).to_dense().to(torch.float32).contiguous()
        if gradient.shape != values.shape:
            raise ValueError("a gradient is not sharded like its parameter")
        dense, scratch = values.contiguous(), values.new_empty(_core.OPTIMIZER_SCRATCH)
        counters, *arrays = (local(state[name]).data_ptr() for name, *_ in _specification(native))
        arguments = (
            native,
            dense.data_ptr(),
            gradient.data_ptr(),
            arrays,
            counters,
            scratch.data_ptr(),
            0,
            rate_factor,
            current_call(dense),
        )
        return _Update(arguments, params, dense, gradient, scratch)

    def _inference_values(self, params: Tensor, config: str) -> Tensor | None:
        native = self._native(params, config)
        if not (native.inference_ranges and self.state.get(params)):
            return None
        state = self._state_of(params, native)
        if state[_COUNTERS][1] == 0:
            return None
        flat = local(params).flatten().clone()
        for name, first, size in native.inference_ranges:
            flat[first : first + size] = local(state[_key(name)]).flatten()
        return flat.view(local(params).shape)


def _matrices_in(module: torch.nn.Module) -> dict[Tensor, tuple[int, ...]]:
    """The sizes of the matrices that lead each tensor with a table. Biases count as one more."""
    found: dict[Tensor, tuple[int, ...]] = {}
    for part in module.modules():
        if isinstance(part, Module):
            layers = part._model._native.layers
            sizes = [layer.n_outputs * layer.n_inputs for layer in layers]
            sizes.append(sum(layer.n_outputs for layer in layers if layer.bias_offset is not None))
            found[part.params] = tuple(filter(None, sizes))
        elif isinstance(part, torch.nn.Embedding | torch.nn.EmbeddingBag):
            found[part.weight] = ()
    return found


def _of_shard(params: Tensor, layout: _Layout, config: str) -> _Layout:
    for otype in _UNSHARDABLE:
        if f'"{otype}"' in config:
            raise ValueError(f"{otype} cannot train sharded parameters; Adam and SGD can")
    size, n_matrix_params = local(params).numel(), sum(layout.matrices)
    if 0 < n_matrix_params < layout.size:
        n_matrix_params = max(0, n_matrix_params - first_local_index(params))
    return _Layout(size, (min(size, n_matrix_params),), 0, 0)


@functools.lru_cache(maxsize=4096)
def _build(config: str, layout: _Layout) -> _core.Optimizer:
    size, matrices, n_before, n_after = layout
    verdict = _core.build_optimizer(config, size, list(matrices), n_before, n_after, False)
    return accept(verdict, silently=True)


@functools.lru_cache(maxsize=4096)
def _specification(native: _core.Optimizer) -> list[tuple[str, torch.dtype, int]]:
    """The key, the type and the size of each tensor of the state, with the counters first."""
    arrays = [(_key(name), torch.float32, rows * size) for name, rows, size, _ in native.arrays]
    return [(_COUNTERS, torch.int32, native.n_counters), *arrays]


def _key(name: str) -> str:
    """Distributed checkpoints join keys with dots, so a key must have none."""
    return name.removeprefix("optimizer.").replace(".", "/")


def _initial_state(params: Tensor, native: _core.Optimizer) -> dict[str, Tensor]:
    values = params.detach()
    flat = local(values).flatten()
    state = {_COUNTERS: flat.new_zeros(native.n_counters, dtype=torch.int32)}
    for name, n_rows, size, first in native.arrays:
        if n_rows == 1 and size == len(flat):  # Then it is shaped and sharded like the parameters.
            array = torch.zeros_like(values) if first is None else values.clone()
        elif first is None:
            array = flat.new_zeros(n_rows * size)
        else:
            array = flat[first : first + size].repeat(n_rows)
        state[_key(name)] = array
    return state


@functools.lru_cache(maxsize=256)
def _first_rate(config: str) -> float:
    rule = json.loads(config)
    while "nested" in rule:
        rule = rule["nested"][0] if rule["otype"] == "Composite" else rule["nested"]
    return float(rule["learning_rate"])


def _rate_factor(rate: float, first_rate: float) -> float:
    if rate == first_rate:
        return 1.0
    if first_rate == 0 or not 0 <= rate < float("inf"):
        raise ValueError(f"lr: cannot scale the config's learning_rate of {first_rate} to {rate}")
    return rate / first_rate
