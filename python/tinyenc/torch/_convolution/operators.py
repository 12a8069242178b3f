"""The convolution's two operators, and how each is differentiated.

S = sum(dy * y) is linear in each of the filters, the features and dy. So any derivative of either
operator is again one of the two, with a direction in place of an argument.
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from tinyenc.torch._convolution import kernels
from tinyenc.torch._convolution.graph import Graph, public_name
from tinyenc.torch._native.registration import Operator, Rules, add, needed_gradients
from tinyenc.torch._native.vmap_rule import WHOLE, vmap_rule

_N_GRAPH = len(Graph._fields)
_NO_GRADIENTS = (None,) * _N_GRAPH
_ARGUMENTS = (
    "Tensor out_positions, Tensor inp_positions, Tensor extents, Tensor? offset,"
    " Tensor neighbors_index, Tensor neighbors_row_splits, Tensor? neighbors_importance,"
    " Tensor? inp_importance, Tensor? out_importance, Tensor? inp_neighbors_row_splits,"
    " Tensor? importance_sums, bool transposed, str coordinate_mapping, str interpolation,"
    " bool align_corners, bool normalize, bool allow_tf32, int max_temp_mem_MB, Tensor? workspace"
)

_Pair = Sequence[Tensor | None]
"""One tensor each for the filters and the features. None is zero."""


def _refuse_graph_derivatives(asked: Sequence[bool]) -> None:
    names = [public_name(field) for field, a in zip(Graph._fields, asked, strict=True) if a]
    if names:
        raise NotImplementedError(
            f"{', '.join(names)}: a continuous convolution has derivatives only with respect to "
            "filters and inp_features; detach() the others"
        )


def _wanted(ctx: Any) -> tuple[bool, ...]:
    wanted = needed_gradients(ctx)
    _refuse_graph_derivatives(wanted[-_N_GRAPH:])
    return wanted[:-_N_GRAPH]


def _direction(tangents: Sequence[Tensor | None]) -> Sequence[Tensor | None]:
    _refuse_graph_derivatives([tangent is not None for tangent in tangents[-_N_GRAPH:]])
    return tangents[2:-_N_GRAPH]


def _output_along(ctx: Any, saved: Any, direction: _Pair) -> Tensor | None:
    options = ctx.options[: len(kernels.Options._fields)]
    terms = [
        None if any(t is None for t in pair) else convolve(*pair, *saved[-_N_GRAPH:], *options)
        for pair in ((direction[0], saved[1]), (saved[0], direction[1]))
    ]
    return add(*terms)


def _gradients(ctx: Any, saved: Any, at: _Pair, dy: Tensor | None, wanted: Sequence[bool]) -> Any:
    """Each gradient depends only on the other one of `at`."""
    options = ctx.options[: len(kernels.Options._fields)]
    wanted = wanted[0] and at[1] is not None, wanted[1] and at[0] is not None
    if dy is None or not any(wanted):
        return None, None
    pair = [unread if given is None else given for given, unread in zip(at, saved, strict=False)]
    return backward(*pair, dy, *saved[-_N_GRAPH:], *options, wanted)


class ContinuousConvolution(Rules):
    @staticmethod
    def backward(ctx: Any, dy: Tensor | None) -> Any:
        saved = ctx.saved_tensors
        return None, None, *_gradients(ctx, saved, saved[:2], dy, _wanted(ctx)), *_NO_GRADIENTS

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        return _output_along(ctx, ctx.saved_tensors, _direction(tangents))


class ContinuousConvolutionGradient(Rules):
    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        saved, wanted = ctx.saved_tensors, _wanted(ctx)
        ddy = _output_along(ctx, saved, grads) if wanted[2] else None
        pair = _gradients(ctx, saved, grads, saved[2], wanted)
        return None, None, *pair, ddy, *_NO_GRADIENTS

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        saved, direction, wanted = ctx.saved_tensors, _direction(tangents), ctx.options[-1]
        along_pair = _gradients(ctx, saved, direction[:2], saved[2], wanted)
        along_dy = _gradients(ctx, saved, saved[:2], direction[2], wanted)
        return tuple(
            like.new_zeros(like.shape) if is_wanted and total is None else total
            for like, is_wanted, total in zip(
                saved, wanted, map(add, along_pair, along_dy), strict=False
            )
        )


def _fake_convolve(filters: Tensor, features: Tensor, out_positions: Tensor, *rest: Any) -> Tensor:
    return filters.new_empty((out_positions.shape[0], filters.shape[4]))


def _fake_backward(filters: Tensor, features: Tensor, *rest: Any) -> Any:
    pairs = zip((filters, features), rest[-1], strict=True)
    return tuple(like.new_empty(like.shape) if is_wanted else None for like, is_wanted in pairs)


convolve = Operator(
    ContinuousConvolution,
    f"continuous_conv(Tensor filters, Tensor features, {_ARGUMENTS}) -> Tensor",
    kernels.convolve,
    _fake_convolve,
    vmap_rule(takes=[WHOLE] * (2 + _N_GRAPH), gives=[WHOLE]),
)
backward = Operator(
    ContinuousConvolutionGradient,
    f"continuous_conv_backward(Tensor filters, Tensor features, Tensor dy, {_ARGUMENTS},"
    " bool[2] wanted) -> (Tensor, Tensor)",
    kernels.backward,
    _fake_backward,
    vmap_rule(takes=[WHOLE] * (3 + _N_GRAPH), gives=[WHOLE] * 2),
)
