"""Knows which modules a CUDA graph has captured, since a graph replays the settings it saw."""

import gc
import weakref
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from tinyenc import _core
from tinyenc.torch._internals import current_stream, is_compilers_capture, young_captures
from tinyenc.torch._tensors import current_call


class _Graphs:
    """The graphs that have captured one module.

    The driver can count any graph, but that slows each replay by a microsecond. Only a short graph
    feels that, and there we can mostly watch PyTorch's object instead.
    """

    def __init__(self) -> None:
        self._counted, self._watched = _core.Captures(), weakref.WeakSet[Any]()

    def note(self, on_gpu: Tensor) -> None:
        if unfinished := [graph for graph in young_captures() if not _can_replay(graph)]:
            self._watched.update(unfinished)
        else:
            self._counted.note(current_call(on_gpu))

    def any_alive(self) -> bool:
        is_under_way = bool(self._watched) and torch.cuda.is_current_stream_capturing()
        return is_under_way or any(map(_can_replay, self._watched)) or self._counted.any_alive()


def _can_replay(graph: Any) -> bool:
    try:
        graph.pool()
    except RuntimeError:  # Its capture has not ended, or it has been reset.
        return False
    return True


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
        _graphs.setdefault(key, _Graphs()).note(on_gpu)


def refuse_change(setting: str, module: torch.nn.Module) -> None:
    captured = [_graphs[key] for key in (module, *module.parameters()) if key in _graphs]
    if any(each.any_alive() for each in captured):
        gc.collect()  # A graph that was deleted may linger in a cycle.
    if any(each.any_alive() for each in captured):
        raise RuntimeError(
            f"{setting}: a CUDA graph has captured this module, and would go on replaying the old "
            "value; first delete the graph, or call torch.compiler.reset() if torch.compile made it"
        )
