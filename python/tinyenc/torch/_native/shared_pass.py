"""Lets the node of an output and that of its gradient in x share one pass of the core.

A loss on a field and on its normals reaches the model twice. Both nodes hand their results to the
same x and parameters, so whichever runs first may leave its work to the other and give nothing.
That spares a backward pass, a gradient of the whole table, and the sum of two of those.
"""

import weakref
from typing import Any

import torch

from tinyenc.torch._internals import current_backward_pass, is_compiling, will_run


class SharedPass:
    def __init__(self, *nodes: Any) -> None:
        self._nodes = [weakref.ref(node) for node in nodes]
        self._left: dict[int, Any] = {}

    def meet(self, work: Any) -> tuple[bool, Any]:
        """Says whether a node has left its `work`, and else gives what the other one left to it.

        A node that cannot wait passes None, as does one with nothing to do.
        """
        if is_compiling() or torch.is_grad_enabled() or (key := current_backward_pass()) is None:
            return False, None
        if key in self._left:
            return False, self._left.pop(key)
        nodes = [node() for node in self._nodes]
        if None in nodes or not all(map(will_run, nodes)):
            return False, None
        self._left[key] = work
        return work is not None, None
