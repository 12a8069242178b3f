"""How `torch.func.vmap` runs a model's operators."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tinyenc.torch._dispatch import Operator


def rule(takes: str, gives: str) -> Callable[..., Any]:
    """Each tensor has a letter: x if it has a row a point, p for parameters, and t for the tape."""

    def batch(operator: Operator, info: Any, dims: Sequence[Any], *args: Any) -> Any:
        size, options = info.batch_size, args[len(takes) :]
        # Computing a tape's values again is cheaper than copying them for each sample.
        given = [None if kind == "t" else arg for kind, arg in zip(takes, args, strict=False)]
        tensors: list[Any] = [
            t if t is None else t.expand(size, *t.shape) if dim is None else t.movedim(dim, 0)
            for t, dim in zip(given, dims, strict=False)
        ]

        def run(inputs: Sequence[Tensor | None]) -> Any:
            results = operator.dispatch(options, *inputs)
            return results if len(gives) > 1 else (results,)

        has_many_tables = any(k == "p" and d is not None for k, d in zip(takes, dims, strict=False))
        if has_many_tables or ("p" in gives and options[-1][1]):
            runs = [run([t if t is None else t[i] for t in tensors]) for i in range(size)]
            results = [None if r[0] is None else torch.stack(r) for r in zip(*runs, strict=True)]
        else:  # With one table and no sum over points, the batch is just more points.
            joined = [
                arg if kind == "p" or t is None else t.flatten(0, 1)
                for kind, arg, t in zip(takes, given, tensors, strict=True)
            ]
            shape = tensors[0].shape[:2]
            results = [r if r is None else r.unflatten(0, shape) for r in run(joined)]
        if len(gives) == 1:
            return results[0], 0
        return tuple(results), tuple(None if result is None else 0 for result in results)

    return batch
