"""The options of a fit, which the command and the function share."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from tinyenc._checks import integer
from tinyenc._devices import devices
from tinyenc._logging import logger
from tinyenc.fitting._sizes import bytes_in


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

    @staticmethod
    def of(given: Mapping[str, Any]) -> Options:
        """Picks the options out of some arguments. An error starts with the option's name."""
        options = Options(*(_checked(name, given[name]) for name in Options._fields))
        return options._replace(device=options.device or _best_device())


def _checked(name: str, value: Any) -> Any:
    if value is None:
        return None
    if name in ("out", "picture", "plot"):
        if not os.fspath(value):
            raise ValueError(f"{name}: expected the name of a file")
        return os.fspath(value)
    if name in ("steps", "batch_size", "seed"):
        return integer(name, value, 0 if name == "seed" else 1, 2**32 - 1)
    return bytes_in(value) if name == "max_size" else value


def _best_device() -> str:
    cuda = devices()["cuda"]
    for index, gpu in enumerate(cuda["gpus"]):
        if not gpu["problem"]:
            return f"cuda:{index}" if index else "cuda"
    if cuda["gpus"]:
        logger.warning(
            f"note: training on the CPU, since the GPU cannot be used: {cuda['problem']}"
        )
    return "cpu"
