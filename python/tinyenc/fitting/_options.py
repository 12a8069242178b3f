"""The options of a fit, which the command and the function share."""

from __future__ import annotations

from typing import NamedTuple


class Options(NamedTuple):
    """`tinyenc.fit` describes each of these."""

    out: str | None
    max_size: int | None
    steps: int | None
    batch_size: int | None
    seed: int | None
    device: str
    deterministic: bool
    resume: bool
    force: bool
    picture: str | None
    plot: str | None
    strict: bool
    progress: bool
