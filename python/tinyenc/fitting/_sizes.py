"""Reads the size of a file as people type it."""

from __future__ import annotations

import math
import numbers
import re
from fractions import Fraction
from typing import Any

_PREFIXES = ("", "k", "m", "g", "t")
_SIZE = re.compile(
    r"(?P<number>[0-9]{0,30}\.?[0-9]{1,30}(e\+?[0-9]{1,2})?)\s*"
    r"((?P<prefix>[kmgt])(?P<binary>i)?)?(b|bytes?)?"
)
_GROUPED_BYTES = re.compile(r"[0-9]{1,3}([,_\s][0-9]{3})+\s*(b|bytes)?")


def bytes_in(size: Any) -> int:
    """A kB is 1,000 bytes in any letter case, so that a file is small enough by either reading."""
    count: Any = None
    if isinstance(size, str):
        text = size.strip().lower()
        if _GROUPED_BYTES.fullmatch(text):
            text = re.sub(r"[,_\s]", "", text)
        if "," in text:
            raise ValueError(
                f"max_size: expected a size with no comma, such as 1.5MB or 1500kB, got {size!r}"
            )
        if match := _SIZE.fullmatch(text):
            power = _PREFIXES.index(match["prefix"] or "")
            count = Fraction(match["number"]) * (1024 if match["binary"] else 1000) ** power
    elif isinstance(size, numbers.Real) and not isinstance(size, bool):
        count = size
    if count is None or not 1 <= count < math.inf:
        raise ValueError(
            f"max_size: expected a byte or more, such as 200000, 200kB or 1.5MiB, got {size!r}"
        )
    return int(count)
