"""The private classes that the pickles of earlier releases name, under the names that they had.

A pickle names a module's class before its contents, so `tinyenc.torch` is imported by the time that
these are looked up.
"""

import sys
from types import ModuleType
from typing import Any

from tinyenc._model import with_network
from tinyenc.config._convolution import Layout


class _Mlp:
    """Receives the attributes of a network, from the time when a module kept it apart."""

    config: dict[str, Any]
    n_outputs: int


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """A module's pickled attributes, with its encoding and its network joined in one model."""
    if "_encoding" not in state:
        return state
    encoding, mlp = state["_encoding"], state["_mlp"]
    dropped = ("_encoding", "_encoding_key", "_mlp", "_sizes")
    model = encoding if mlp is None else with_network(encoding, mlp.config, mlp.n_outputs)
    return {name: value for name, value in state.items() if name not in dropped} | {"_model": model}


def _provide(module_name: str, **classes: type) -> None:
    module = sys.modules[module_name] = ModuleType(module_name, __doc__)
    vars(module).update(classes)


def register() -> None:
    _provide("tinyenc._convolution", Layout=Layout)
    _provide("tinyenc.torch._mlp", Mlp=_Mlp)
