"""Keeps a step that a CUDA graph has captured true to its optimizer.

A replay runs no Python. So a change must reach the GPU, or be refused, at the moment it is made.
"""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from torch import Tensor

from tinyenc import _core
from tinyenc.torch._training.groups import check_options, described, rate_factor

if TYPE_CHECKING:
    from tinyenc._records import Call
    from tinyenc.torch._training.tensor_plan import TensorPlan

_held: list[tuple[_core.Captures, object]] = []


def hold_while_captured(call: Call, tensors: object) -> None:
    """Keeps PyTorch from reusing these tensors' memory while the capturing graph lives."""
    graphs = _core.Captures()
    graphs.note(call)
    _held.append((graphs, tensors))


def release_after_graphs() -> None:
    for entry in tuple(_held):
        if not entry[0].may_be_alive():
            with suppress(ValueError):  # Another thread was quicker.
                _held.remove(entry)


class Watched(defaultdict[Any, Any]):
    """A dict that asks before any key is set or deleted. A pickle or a copy of it does not."""

    ask: Callable[[Any, Any, Any], None] = staticmethod(lambda mapping, key, value: None)

    @classmethod
    def of(cls, mapping: Any, ask: Callable[[Any, Any, Any], None]) -> Any:
        watched = mapping
        if not isinstance(mapping, cls):
            watched = cls(getattr(mapping, "default_factory", None), mapping)
        watched.ask = ask
        return watched

    def __setitem__(self, key: Any, value: Any) -> None:
        self.ask(self, key, value)
        super().__setitem__(key, value)

    def __delitem__(self, key: Any) -> None:
        self.ask(self, key, None)
        super().__delitem__(key)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.default_factory is None:  # `torch.load` trusts this class, but not `dict`.
            return OrderedDict, (), None, None, iter(self.items())
        return defaultdict, (self.default_factory,), None, None, iter(self.items())

    def __repr__(self) -> str:
        return dict.__repr__(self)

    if not TYPE_CHECKING:  # The methods of `dict` would bypass the two above.
        update, setdefault = MutableMapping.update, MutableMapping.setdefault
        popitem, clear = MutableMapping.popitem, MutableMapping.clear

        def pop(self, key, *default):
            if key in self:
                self.ask(self, key, None)
            return super().pop(key, *default)

        def __ior__(self, other):
            self.update(other)
            return self


class CapturedSteps:
    """The graphs that have captured one optimizer. It shares that optimizer's plans."""

    def __init__(self, plans: dict[Tensor, TensorPlan]) -> None:
        self.graphs = _core.Captures()
        self._plans = plans

    def refuse(self, change: str) -> None:
        if self.graphs.any_alive():
            raise RuntimeError(f"{change}: {_core.CAPTURED_SETTINGS_MESSAGE}")

    def check(self, group: Mapping[str, Any], changed: Mapping[str, Any]) -> None:
        """Refuses to make `group` into `changed` unless every graph can follow."""
        if not self.graphs.may_be_alive():
            return
        rate_factor(changed)
        if isinstance(changed["lr"], Tensor):
            self.refuse("lr as a tensor, which could change unseen")
        if not described(group["config"]).differs_only_in_rates(described(changed["config"])):
            self.refuse("optimizer")

    def send_rates(self, group: Mapping[str, Any]) -> None:
        for params in group["params"]:
            if (plan := self._plans.get(params)) and plan.sent_rates:
                plan.send_rates(group["config"], rate_factor(group))

    def watched_group(self, group: Mapping[str, Any]) -> Any:
        return Watched.of(group, self._before_change_of_group)

    def watched_state(self, state: Mapping[Tensor, Any]) -> Any:
        for params, arrays in state.items():
            dict.__setitem__(state, params, Watched.of(arrays, self._before_change_of_state))  # type: ignore[index]
        return Watched.of(state, self._before_change_of_state)

    def _before_change_of_group(self, group: Mapping[str, Any], key: str, value: Any) -> None:
        check_options({key: value})
        if key == "params":
            self.refuse("params")
        elif key in ("lr", "config") and value is not None:
            changed = {**group, key: value}
            self.check(group, changed)
            self.send_rates(changed)

    def _before_change_of_state(self, state: Mapping[Any, Any], key: Any, value: Any) -> None:
        if key in state and state[key] is not value:
            self.refuse("state")
