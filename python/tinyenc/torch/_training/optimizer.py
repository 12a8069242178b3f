"""tiny-cuda-nn's optimizers as a `torch.optim.Optimizer`."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from tinyenc import _core
from tinyenc._records import ParamsLayout
from tinyenc.config._diagnostics import warn
from tinyenc.config._factory import accept
from tinyenc.torch._internals import is_compiling, note_changes, observed_on_demand
from tinyenc.torch._sharding import is_sharded, local
from tinyenc.torch._tensors import current_call, readable
from tinyenc.torch._training import graphs, groups, owners
from tinyenc.torch._training.tensor_plan import TensorPlan
from tinyenc.training._arguments import as_json

if TYPE_CHECKING:
    from tinyenc._records import Call


class Optimizer(torch.optim.Optimizer):
    """One of tiny-cuda-nn's optimizers, as a `torch.optim.Optimizer`.

    It treats two kinds of parameters differently. The tables of tinyenc's modules and of
    `torch.nn.Embedding` are *table parameters*, where Adam skips every value whose gradient is 0.
    All others count as matrices.

    The group's "lr" starts as the config's first `learning_rate`. A scheduler that changes it
    scales every rate of the config alike, also in the replays of a CUDA graph.

    Args:
        module: Any `torch.nn.Module`, all of whose parameters are trained. They must be float32,
            and on the CPU or a CUDA device.
        config: The "optimizer" section of a config, such as `{"otype": "Adam"}`.
        strict: Whether a warning about the config counts as an error.

    Raises:
        ConfigError: The config is not valid. A doubtful one gives a `ConfigWarning`.
        TypeError: `module` is not a module, or a parameter has another type or device.

    Examples:
        >>> module = tcnn.Encoding(3, {"otype": "HashGrid", "n_levels": 2}, device="cpu")
        >>> adam = {"otype": "Adam", "learning_rate": 0.01}
        >>> optimizer = tcnn.Optimizer(module, {"otype": "EMA", "nested": adam})
    """

    __module__ = "tinyenc.torch"
    _n_swapped: int

    def __init__(self, module: torch.nn.Module, config: Any, *, strict: bool = False) -> None:
        if not isinstance(module, torch.nn.Module):
            raise TypeError(
                f"module: expected a torch.nn.Module, which tells its tables from its matrices, "
                f"got {type(module).__name__}"
            )
        params: list[Tensor] = [each for each in module.parameters() if each.numel() > 0]
        self._strict = strict
        canonical = self._canonical(as_json(config, "optimizer"), params)
        self._start({})
        self._lay_out(params, module.modules(), n_before=0)
        super().__init__(params, {"lr": groups.first_rate(canonical), "config": canonical})
        self._watch()

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Trains more parameters from now on. Their modules' tables count as tables here too.

        Args:
            param_group: A dict with the "params". It may have an "lr" and a whole "config" of its
                own, and keys of yours, such as "name".

        Raises:
            ValueError: It has an option that would have no effect, such as "weight_decay".

        Examples:
            >>> pose = torch.nn.Parameter(torch.zeros(6))
            >>> optimizer.add_param_group({"params": [pose], "config": {"otype": "SGD"}})
        """
        groups.check_options(param_group)
        self._captured.refuse("add_param_group")
        has_config, has_rate = "config" in param_group, "lr" in param_group
        super().add_param_group(param_group)
        params = param_group["params"]
        try:
            if has_config:
                given = param_group["config"]  # That of another group is text already.
                text = given if isinstance(given, str) else as_json(given, "optimizer")
                param_group["config"] = self._canonical(text, params)
                if not has_rate:
                    param_group["lr"] = groups.first_rate(param_group["config"])
            if unknown := [each for each in params if each not in self._plans]:
                self._lay_out_added(unknown, None if has_config else param_group["config"])
            # Distributed checkpoints would take a step of their own to make state that is missing.
            for each in params:
                if each.requires_grad and not each.is_meta:
                    self._plan(each, param_group["config"])
        except BaseException:
            self.param_groups.pop()
            raise

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates each parameter that has a gradient, but skips a gradient that is not finite.

        Args:
            closure: A function that computes the loss and its gradients again, as PyTorch's
                optimizers take it.

        Returns:
            The result of `closure`, or None.

        Raises:
            RuntimeError: The gradients are so often not finite that training has stalled.
            ValueError: A loaded state does not fit the config, or "lr" is negative or not finite.

        Examples:
            >>> optimizer.zero_grad()
            >>> module(torch.rand(100, 3)).square().mean().backward()
            >>> optimizer.step()
        """
        if is_compiling():
            return torch.compiler.disable(Optimizer.step)(self, closure)  # type: ignore[no-untyped-call]
        if self._n_swapped:
            raise RuntimeError("step: the end of inference_params() would undo a step inside it")
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        self._step()
        return loss

    def hyperparams(self) -> dict[str, Any]:
        """Gives the first group's canonical config, with its rates before any decay or scheduler.

        Examples:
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
            ConfigError: A key is unknown, is not valid or cannot change. Nothing is changed then.
            RuntimeError: A CUDA graph has captured the step, and a key is not a `learning_rate`.

        Examples:
            >>> optimizer = tcnn.Optimizer(module, {"otype": "EMA", "nested": adam})
            >>> optimizer.update_hyperparams({"nested": {"learning_rate": 0.001}})
            >>> optimizer.param_groups[0]["lr"]
            0.001
        """
        text, updates = as_json(changes, "optimizer"), []
        for group in *self.param_groups, self.defaults:  # Later groups start from the defaults.
            config = accept(groups.described(group["config"]).with_changes(text)).config
            has_rate = groups.sets_first_rate(json.loads(text))
            update = {
                "config": config,
                "lr": groups.first_rate(config) if has_rate else group["lr"],
            }
            self._captured.check(group, update)
            updates.append((group, update))
        for group, update in updates:
            self._captured.send_rates({"params": (), **group, **update})
            dict.update(group, update)

    @contextmanager
    def inference_params(self) -> Iterator[None]:
        """Gives the module its inference parameters for the length of a `with` block.

        Under an optimizer that keeps an average, such as EMA, they are that average. The trained
        parameters are put back when the block ends, so a step inside it raises.

        Examples:
            >>> with optimizer.inference_params(), torch.no_grad():
            ...     y = module(torch.rand(100, 3))
        """
        # Every plan is asked, so that one stall raises once.
        plans = [plan for plan in self._plans.values() if plan.device]
        _refuse_stall(plans, [plan.state.has_stalled() for plan in plans])
        trained: list[tuple[Tensor, Tensor]] = []
        n_swapped = self._n_swapped
        try:
            with torch.no_grad():
                for group in self.param_groups:
                    for params in filter(self.state.get, group["params"]):
                        plan = self._plan(params, group["config"])
                        if (inference := plan.inference_values(self.state[params])) is not None:
                            trained.append((params, local(params).clone()))
                            local(params).copy_(inference)
            self._n_swapped += len(trained)
            self._drop_gathered_copies()
            yield
        finally:
            with torch.no_grad():
                for params, values in trained:
                    local(params).copy_(values)
            self._n_swapped = n_swapped
            self._drop_gathered_copies()

    if not TYPE_CHECKING:  # A type checker would otherwise allow any attribute.

        def __setattr__(self, name: str, value: Any) -> None:
            if name in ("state", "param_groups") and vars(self).get(name, value) is not value:
                self._captured.refuse(name)
            is_setting = name in ("lr", "config", "hyperparams") or name in groups.option_names()
            if is_setting and type(self) is Optimizer:
                raise AttributeError(
                    f"{name}: Optimizer has no such setting; use update_hyperparams()"
                )
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        layouts = {params: tuple(plan.layout) for params, plan in self._plans.items()}
        return {**super().__getstate__(), "_layouts": layouts, "_strict": self._strict}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # `load_state_dict` changes nothing before it gets here.
        if not all("config" in group for group in state["param_groups"]):
            raise ValueError(
                "state_dict: expected that of a tinyenc.torch.Optimizer, got another optimizer's"
            )
        for group in state["param_groups"]:
            for name in groups.option_names().intersection(group):
                warn(f"{name}: this option had no effect in the run that was saved, and is dropped")
                del group[name]
        if is_pickle := "_layouts" in state:
            state = dict(state)
            self._start(state.pop("_layouts"))
        elif self._captured.graphs.any_alive():
            self._load_in_place(state)
        super().__setstate__(state)
        self._watch()
        for group in () if is_pickle else self.param_groups:
            self._captured.send_rates(group)
            for params in group["params"]:
                if params.is_cuda and self.state.get(params):  # The next step may be captured.
                    self._plan(params, group["config"])

    def _start(self, layouts: dict[Tensor, Any]) -> None:
        self._plans = {key: TensorPlan(key, ParamsLayout(*each)) for key, each in layouts.items()}
        self._sharders: list[Any] = []
        vars(self)["profile_hook_step"] = observed_on_demand  # PyTorch wraps `step` with this.
        self._captured = graphs.CapturedSteps(self._plans)
        self._n_swapped = 0

    def _canonical(self, text: str, params: list[Tensor]) -> str:
        layout = ParamsLayout(sum(each.numel() for each in params))
        return accept(_core.build_optimizer(text, layout, self._strict)).config

    def _lay_out(
        self, params: list[Tensor], modules: Iterable[torch.nn.Module], n_before: int
    ) -> None:
        found, n_after = owners.owners_among(modules), sum(each.numel() for each in params)
        for each in params:
            size, matrices = each.numel(), owners.matrices_of(found.get(each))
            n_after -= size
            layout = ParamsLayout(
                size, (size,) if matrices is None else matrices, n_before, n_after
            )
            self._plans[each] = TensorPlan(each, layout, found.get(each))
            n_before += size
        if sharded := set(filter(is_sharded, params)):
            self._sharders += owners.sharders_of(sharded)

    def _lay_out_added(self, params: list[Tensor], shared_config: str | None) -> None:
        """Under a config that they share with earlier tensors, they come after those."""
        n_before = 0
        if shared_config is not None:
            n_before = sum(plan.layout.size for plan in self._plans.values())
            layout = ParamsLayout(sum(each.numel() for each in params), n_before=n_before)
            # It is strict because a Composite would leave them over, and so never train them.
            accept(_core.build_optimizer(shared_config, layout, True))
        may_be_owned = any(isinstance(each, torch.nn.Parameter) for each in params)
        self._lay_out(params, owners.all_modules() if may_be_owned else (), n_before)

    def _plan(self, params: Tensor, config: str) -> TensorPlan:
        if (plan := self._plans.get(params)) is None:  # It was put straight into a group's list.
            self._lay_out_added([params], config)
            plan = self._plans[params]
        has_moved = not plan.has_same_memory(state := self.state[params])
        if has_moved and plan.sent_rates:
            self._captured.refuse("a parameter or its state has moved")
        if has_moved or plan.config != config:
            plan.prepare(config, state)
        return plan

    def _step(self) -> None:
        graphs.release_after_graphs()
        device, plans, steps, tensors = None, [], [], []
        for group in self.param_groups:
            groups.check_options(group)
            config, factor = group["config"], groups.rate_factor(group)
            for params in group["params"]:
                if (gradient := params.grad) is None:
                    self._check_not_replaced(params)
                    continue
                plan = self._plan(params, config)
                if plan.device != device:
                    device, (call, is_captured) = plan.device, self._start_call(plan)
                values, gradient = params, plan.dense_gradient(gradient)
                if plan.is_sharded or not plan.is_in_place:
                    values = readable(local(params.detach())).contiguous()
                if plan.sent_rates:
                    plan.send_rates(config, factor)
                if is_captured:
                    plan.sent_rates = config, factor
                    graphs.hold_while_captured(call, (gradient, plan.memory(self.state[params])))
                addresses = values.data_ptr(), gradient.data_ptr()
                steps.append((plan.native, *addresses, plan.state, factor, is_captured, call))
                plans.append(plan)
                tensors.append((values, gradient))
        try:
            # No Python code runs between these calls, so Ctrl-C cannot leave some tensors behind.
            have_stalled = list(itertools.starmap(_core.Optimizer.step, steps))
        finally:
            for plan, (values, _) in zip(plans, tensors, strict=True):
                if not plan.is_in_place:
                    local(plan.params.detach()).copy_(values)
            note_changes([plan.params for plan in plans])
        _refuse_stall(plans, have_stalled)

    def _start_call(self, plan: TensorPlan) -> tuple[Call, bool]:
        """The call on the plan's device, and whether a CUDA graph is capturing it."""
        call = current_call(plan.scratch)
        if plan.scratch.is_cpu or not _core.is_being_captured(call):
            return call, False
        for group in self.param_groups:
            if any(each.grad is not None and not each.is_cuda for each in group["params"]):
                raise RuntimeError("a CUDA graph cannot capture the step of a tensor on the CPU")
            if isinstance(group["lr"], Tensor):
                raise TypeError("lr: expected a float, whose changes reach a graph, got a tensor")
        self._captured.graphs.note(call)
        self._watch()
        return call, True

    def _watch(self) -> None:
        """An added group stays the caller's own dict until a capture or a load."""
        self.param_groups[:] = map(self._captured.watched_group, self.param_groups)
        if self._captured.graphs.may_be_alive():
            vars(self)["state"] = self._captured.watched_state(self.state)

    def _load_in_place(self, loaded: dict[str, Any]) -> None:
        """Puts a loaded state into the tensors that a graph has captured."""
        for group, new_group in zip(self.param_groups, loaded["param_groups"], strict=True):
            self._captured.check(group, new_group)
        plans = [plan for plan in self._plans.values() if plan.sent_rates]
        for plan in plans:
            plan.conform(loaded["state"][plan.params])
        with torch.no_grad():
            for plan in plans:
                for name, array in self.state[plan.params].items():
                    array.copy_(loaded["state"][plan.params][name].view_as(array))
                loaded["state"][plan.params] = self.state[plan.params]

    def _check_not_replaced(self, params: Tensor) -> None:
        if (plan := self._plans.get(params)) is None or plan.owner is None:
            return
        module, name = plan.owner
        present: Any = getattr(module(), name, None)
        is_trained_by_none = isinstance(present, torch.nn.Parameter) and present not in self._plans
        if is_trained_by_none and present.grad is not None:
            raise RuntimeError(
                f"{name}: the module has replaced this parameter of the optimizer, "
                "so no step would train it; make the optimizer after sharding or loading the module"
            )

    def _drop_gathered_copies(self) -> None:
        """FSDP keeps the whole parameters after a forward pass, and would go on using them."""
        for module in self._sharders:
            module.reshard()


def _refuse_stall(plans: list[TensorPlan], have_stalled: list[bool]) -> None:
    if True in have_stalled:
        shape = list(plans[have_stalled.index(True)].params.shape)
        raise RuntimeError(f"a parameter of shape {shape}: {_core.STALL_MESSAGE}")
