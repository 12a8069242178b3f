"""Checks of the arguments and settings that several front ends take."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any

from tinyenc.config._diagnostics import warn

# The core takes its settings as float32, and divides by the loss scale.
SMALLEST, LARGEST = 1e-38, 1e38


def _unwrapped(value: Any) -> Any:
    """The number in an array or a tensor of one value. Anything else is returned as it is."""
    is_single = getattr(value, "shape", None) is not None and all(size == 1 for size in value.shape)
    return value.item() if is_single else value


def integer(name: str, value: Any, low: int, high: int) -> int:
    """An integer from `low` to `high`, which may be given as an array or a tensor of one value."""
    found = value if isinstance(value, int) else _unwrapped(value)
    if not isinstance(found, numbers.Integral) or not low <= int(found) <= high:
        raise ValueError(f"{name}: expected an integer from {low} to {high}, got {value!r}")
    return int(found)


def number(name: str, value: Any, wanted: str) -> Any:
    """A real number, which may be given as an array or a tensor of one value."""
    value = _unwrapped(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name}: expected {wanted}, got {value!r}")
    if value != value:
        raise ValueError(f"{name}: expected {wanted}, got NaN")
    return value


def level_ratio(max_level: Any) -> float | None:
    if max_level is None:
        return None
    ratio = number("max_level", max_level, "a number or None")
    # A schedule may well run past 1.0, but an integer was meant as a number of levels.
    if isinstance(ratio, int) and ratio > 1:
        warn(
            f"max_level: this is a ratio, so {ratio} turns all levels on; to end at level "
            f"{ratio}, counted from 0, give {ratio} / n_levels"
        )
    return float(ratio)


def checked_loss_scale(value: Any) -> float:
    wanted = f"a finite number above 0, from {SMALLEST} to {LARGEST}"
    scale = number("loss_scale", value, wanted)
    if not SMALLEST <= scale <= LARGEST:
        raise ValueError(f"loss_scale: expected {wanted}, got {value!r}")
    return float(scale)


class NoOtherSettings:
    """Refuses a new attribute such as `trainer.learning_rate`, which nothing would read."""

    if not TYPE_CHECKING:  # A type checker would otherwise allow any attribute.

        def __setattr__(self, name: str, value: Any) -> None:
            kind = type(self)
            is_subclass = kind.__module__.partition(".")[0] != "tinyenc"
            # A method may be wrapped, but `trainer.hyperparams = {...}` would change nothing.
            known = getattr(kind, name, None)
            is_used = isinstance(known, property) or (known is not None and callable(value))
            if not (name.startswith("_") or is_used or is_subclass):
                raise AttributeError(
                    f"{name}: {kind.__name__} has no such setting; update_hyperparams() changes "
                    "those of an optimizer, and a loss has none"
                )
            super().__setattr__(name, value)
