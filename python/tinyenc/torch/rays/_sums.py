"""The three differentiable sums along rays, each of them one kernel in each direction.

All take the same tensors: what each sample holds (a density, an alpha or a weight), its start, its
end, its values, and the splits of `Packing` in the core.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tinyenc.torch._native.registration import Operator, PlainOperator, Rules
from tinyenc.torch.rays import _kernels, _portable, _routes

_INPUTS = "matter", "t_starts", "t_ends", "values"
_TENSORS = "Tensor matter, Tensor? t_starts, Tensor? t_ends, Tensor? values, Tensor splits"
_PER_SAMPLE = "weights", "transmittances", "alphas"


def _n_channels(values: Tensor | None) -> int:
    return 0 if values is None else values.shape[1]


class RaySum:
    """The core's passes `name` and `name`_gradient. `results` are fields of the first."""

    def __init__(self, name: str, results: Sequence[str], portable: Callable[..., Any]) -> None:
        self._name, self._results, self._portable = name, results, portable

        def backward(ctx: Any, *upstream: Tensor | None) -> Any:
            saved, wanted = ctx.saved_tensors, ctx.needs_input_grad[2:6]
            return None, None, *self._differentiate(saved, upstream, ctx.options[0], wanted), None

        returned = ", ".join(["Tensor"] * len(results))
        upstream = ", ".join(f"Tensor? d_{result}" for result in results)
        schema = f"ray_{name}({_TENSORS}, bool is_density) -> ({returned})"
        rules = type(name.title(), (Rules,), {"backward": staticmethod(backward)})
        self._forward = Operator(rules, *_routes.by_name(schema, self._run, self._empty_results))
        schema = (
            f"ray_{name}_backward({_TENSORS}, {upstream}, bool is_density, bool[4] wanted)"
            " -> (Tensor, Tensor, Tensor, Tensor)"
        )
        self._backward = PlainOperator(
            *_routes.by_name(schema, self._run_gradient, _empty_gradients)
        )

    def __call__(self, *tensors: Any, is_density: bool = False) -> Any:
        if _routes.is_portable(tensors[0]):
            return _single(self._portable(*tensors, is_density))
        return self._forward(*tensors, is_density)

    def _differentiate(
        self, tensors: Sequence[Any], upstream: Sequence[Any], is_density: bool, wanted: Any
    ) -> Sequence[Tensor | None]:
        if all(each is None for each in upstream):
            return [None] * 4
        if not (torch.is_grad_enabled() or _routes.is_portable(tensors[0])):
            gradients = self._backward(*tensors, *upstream, is_density, list(wanted))
            return [gradients[i] if wanted[i] else None for i in range(4)]

        # This gradient will be differentiated in turn.
        def used_results(chosen: dict[int, Tensor]) -> list[Tensor]:
            inputs = [chosen.get(i, each) for i, each in enumerate(tensors)]
            results = zip(self._portable(*inputs, is_density), upstream, strict=True)
            return [result for result, gradient in results if gradient is not None]

        pull_back = torch.func.vjp(used_results, {i: tensors[i] for i in range(4) if wanted[i]})[1]
        (found,) = pull_back([each for each in upstream if each is not None])
        return [found.get(i) for i in range(4)]

    def _empty_results(self, matter: Tensor, values: Any, splits: Tensor, **_: Any) -> Any:
        n_rays, widths = splits.shape[0] - 2, {"sums": _n_channels(values)}
        shapes = [
            matter.shape if name in _PER_SAMPLE else (n_rays, widths.get(name, 1))
            for name in self._results
        ]
        return _single(tuple(map(matter.new_empty, shapes)))

    def _run(self, **fields: Any) -> Any:
        results = self._empty_results(**fields)
        fields |= zip(self._results, [results] if len(self._results) == 1 else results, strict=True)
        _run_pass(self._name, fields)
        return results

    def _run_gradient(self, **fields: Any) -> Any:
        gradients = _empty_gradients(**fields)
        fields |= {f"d_{name}": each for name, each in zip(_INPUTS, gradients, strict=True)}
        _run_pass(f"{self._name}_gradient", fields)
        return gradients


def _run_pass(name: str, fields: dict[str, Any]) -> None:
    _kernels.run(name, fields["matter"], n_channels=_n_channels(fields["values"]), **fields)


def _empty_gradients(wanted: Sequence[bool], **fields: Any) -> Any:
    """The kernels keep partial results in the first gradient, so that is always there."""
    pairs = zip([fields[name] for name in _INPUTS], (True, *wanted[1:]), strict=True)
    return tuple(like.new_empty(like.shape) if is_wanted else None for like, is_wanted in pairs)


def _single(results: Sequence[Tensor]) -> Any:
    """An operator gives one result without a tuple around it."""
    return results[0] if len(results) == 1 else results


composite = RaySum("composite", (*_PER_SAMPLE, "sums", "opacities", "depths"), _portable.composite)
accumulate = RaySum("accumulate", ("sums",), _portable.accumulate)
distortion = RaySum("distortion", ("losses",), _portable.distortion)
