"""Opens the pickles of earlier releases, which name private things that have since moved.

New pickles name only public classes, so nothing else keeps a file from moving.
"""

import pkgutil
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tinyenc._model import with_network

_MOVED = {
    "tinyenc._convolution": {"Layout": "tinyenc.config._convolution:Layout"},
    "tinyenc._encoding": {"_from_canonical": "tinyenc._model:parse_encoding"},
    "tinyenc._function": {
        "Gradients": "tinyenc._results:Gradients",
        "Level": "tinyenc._results:Level",
        "SecondGradients": "tinyenc._results:SecondGradients",
    },
    "tinyenc.torch._base": {"NativeFacts": "tinyenc.torch._modules.base:NativeFacts"},
    "tinyenc.torch._mlp": {"Mlp": "types:SimpleNamespace"},
    "tinyenc.torch._modules": {
        "Encoding": "tinyenc.torch:Encoding",
        "Module": "tinyenc.torch:Module",
        "Network": "tinyenc.torch:Network",
        "NetworkWithInputEncoding": "tinyenc.torch:NetworkWithInputEncoding",
        "_NativeFacts": "tinyenc.torch._modules.base:NativeFacts",
    },
    "tinyenc.torch._optimizer": {"_Layout": "tinyenc._records:ParamsLayout"},
}
_STILL_PACKAGES = {"tinyenc.torch._modules"}


def finder_for(module_name: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which finds what has moved away from it."""

    def find(name: str) -> Any:
        if name not in _MOVED[module_name]:
            raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
        return pkgutil.resolve_name(_MOVED[module_name][name])

    return find


def register() -> None:
    """Puts a stand-in where each module was. Importing its old name imports `tinyenc` first."""
    for name in _MOVED.keys() - _STILL_PACKAGES:
        sys.modules[name] = ModuleType(name, __doc__)
        vars(sys.modules[name])["__getattr__"] = finder_for(name)


def module_state(state: dict[str, Any]) -> dict[str, Any]:
    """A PyTorch module's attributes. Release 0.1.0 kept its encoding and its network apart."""
    if "_encoding" not in state:
        return state
    encoding, mlp = state["_encoding"], state["_mlp"]
    dropped = ("_encoding", "_encoding_key", "_mlp", "_sizes")
    model = encoding if mlp is None else with_network(encoding, mlp.config, mlp.n_outputs)
    return {name: value for name, value in state.items() if name not in dropped} | {"_model": model}
