"""How `torch.func.vmap` runs our operators."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tinyenc.torch._native.registration import Operator

# The roles of an operator's tensors: one with a row for each point, one shaped like the parameters,
# the tape, and one whose rows depend on each other, so that samples cannot be joined.
POINTS, PARAMS, TAPE, WHOLE = "points", "params", "tape", "whole"


def vmap_rule(takes: Sequence[str], gives: Sequence[str]) -> Callable[..., Any]:
    """Makes the rule of an operator from the roles of the tensors that it takes and gives."""

    def batch(operator: Operator, info: Any, dims: Sequence[int | None], *args: Any) -> Any:
        size, options = info.batch_size, args[len(takes) :]
        # Computing a tape's values again is cheaper than copying them for each sample.
        given = [None if role == TAPE else arg for role, arg in zip(takes, args, strict=False)]
        batched = [_samples_first(each, dim, size) for each, dim in zip(given, dims, strict=False)]

        def run(inputs: Sequence[Tensor | None]) -> Any:
            results = operator.dispatch(*inputs, *options)
            return results if len(gives) > 1 else (results,)

        has_many_params = any(
            role == PARAMS and dim is not None for role, dim in zip(takes, dims, strict=False)
        )
        # An operator that can give the gradient of the parameters has `wanted` as its last option.
        sums_over_points = PARAMS in gives and options[-1][1]
        if has_many_params or sums_over_points or WHOLE in takes:
            runs = [run([t if t is None else t[i] for t in batched]) for i in range(size)]
            results = [None if r[0] is None else torch.stack(r) for r in zip(*runs, strict=True)]
        else:  # The samples are then just more points, and one call serves them all.
            joined = [
                plain if role == PARAMS or samples is None else samples.flatten(0, 1)
                for role, plain, samples in zip(takes, given, batched, strict=True)
            ]
            shape = batched[0].shape[:2]
            results = [r if r is None else r.unflatten(0, shape) for r in run(joined)]
        if len(gives) == 1:
            return results[0], 0
        return tuple(results), tuple(None if result is None else 0 for result in results)

    return batch


def _samples_first(tensor: Tensor | None, dim: int | None, n_samples: int) -> Any:
    """The tensor with the samples on its first axis. If they all share it, it is repeated."""
    if tensor is None:
        return None
    return tensor.expand(n_samples, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
