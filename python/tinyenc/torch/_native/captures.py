"""Knows which modules a CUDA graph has captured, since a graph replays the settings it saw."""

import gc
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from tinyenc import _core
from tinyenc.torch._internals import current_stream, is_compilers_capture
from tinyenc.torch._tensors import current_call

# The key is the module, or its `params` in a compiled program, whose operators know of no module.
_graphs: Any = WeakIdKeyDictionary()


def note(key: object, on_gpu: Tensor, is_guarded: bool = False) -> None:
    """Counts the graph that is capturing this call, if there is one.

    `is_guarded` says that `torch.compile` would notice a change of any setting, and so replace a
    graph of its own. It does not notice another value in the tensor that holds `max_level`.
    """
    if not current_stream(on_gpu.get_device()):  # The default stream cannot be captured.
        return
    if torch.cuda.is_current_stream_capturing() and not (is_guarded and is_compilers_capture()):
        _graphs.setdefault(key, _core.Captures()).note(current_call(on_gpu))


def refuse_change(setting: str, module: torch.nn.Module) -> None:
    captured = [_graphs[key] for key in (module, *module.parameters()) if key in _graphs]
    if any(each.any_alive() for each in captured):
        gc.collect()  # A graph that was deleted may linger in a cycle.
    if any(each.any_alive() for each in captured):
        raise RuntimeError(
            f"{setting}: a CUDA graph has captured this module, and would go on replaying the old "
            "value; first delete the graph, or call torch.compiler.reset() if torch.compile made it"
        )
