"""Every private interface of PyTorch that tinyenc uses, and what differs between its versions.

Each private interface comes with the reason for using it, and with a fallback made of public ones
that takes over if a version of PyTorch lacks it. A fallback is slower, but its values are the same.
"""

from __future__ import annotations

import functools
import gc
import pkgutil
import traceback
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.autograd import forward_ad

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _private(name: str, fallback: Any = None) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return fallback


# Every call asks these questions. Their public forms are wrappers in Python, which take longer than
# the answer itself.

is_deterministic: Callable[[], bool] = _private(
    "torch._C:_get_deterministic_algorithms", torch.are_deterministic_algorithms_enabled
)
is_tracing: Callable[[], bool] = _private("torch._C:_is_tracing", torch.jit.is_tracing)  # type: ignore[attr-defined]
current_stream: Callable[[int], int] = _private(
    "torch._C:_cuda_getCurrentRawStream",
    lambda device: torch.cuda.current_stream(device).cuda_stream,
)

# Whether `torch.compile` is reading the calling code. The public form came with PyTorch 2.3.
is_compiling: Callable[[], bool] = getattr(torch.compiler, "is_dynamo_compiling", None) or _private(
    "torch._utils:is_compiling", lambda: False
)
# The same, but also under `torch.export`.
is_traced: Callable[[], bool] = getattr(torch.compiler, "is_compiling", is_compiling)
# Only under `torch.export`. It came with PyTorch 2.7, before any that takes such programs to ONNX.
is_exporting: Callable[[], bool] = getattr(torch.compiler, "is_exporting", lambda: False)

# Whether the dispatcher must see a tensor: a wrapped, batched, sparse or meta one, or any tensor
# under a dispatch mode. Nothing public says so, and the fallback sends every call that way.
is_intercepted: Callable[[Tensor], bool] = _private(
    "torch._C:_dispatch_isTensorSubclassLike", lambda tensor: True
)
# Whether a tensor is all zeros and has no memory, as the gradient of `sgn` is.
is_zero_tensor: Callable[[Tensor], bool] = _private(
    "torch:Tensor._is_zerotensor", lambda tensor: tensor.data_ptr() == 0
)


def is_autocast_on(device_type: str) -> bool:
    if not hasattr(torch.amp, "is_autocast_available"):  # Both came with PyTorch 2.4.
        is_on_cpu: bool = torch.is_autocast_cpu_enabled()
        return {"cpu": is_on_cpu, "cuda": torch.is_autocast_enabled()}.get(device_type, False)
    return torch.amp.is_autocast_available(device_type) and torch.is_autocast_enabled(device_type)


def version_of(tensor: Tensor) -> object:
    """A value that changes when the tensor is changed in place, except in inference mode.

    Nothing public gives it. The fallback never equals itself, so each use checks the tensor again.
    """
    return None if tensor.is_inference() else getattr(tensor, "_version", object())


def young_captures() -> list[Any]:
    """The graph of each `torch.cuda.graph` for the current stream that Python has made just now.

    Nothing else leads from a capture to its graph in PyTorch 2.11. A long capture may have aged
    past the few thousand objects that this looks at, and another kind of capture is not among them.
    """
    stream, young = torch.cuda.current_stream(), gc.get_objects(0) + gc.get_objects(1)
    found = (vars(each) for each in young if type(each) is torch.cuda.graph)
    return [
        each["cuda_graph"]
        for each in found
        if "cuda_graph" in each and each.get("capture_stream") == stream
    ]


def is_compilers_capture() -> bool:
    """Whether `torch.compile` is recording a CUDA graph of its own.

    Only the stack tells. If that file moves, such a graph counts as the user's, which is safe.
    """
    names = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return "torch._inductor.cudagraph_trees" in names


def hidden_from_old_compilers(method: _Method) -> _Method:
    """Before PyTorch 2.6, the compiler cannot follow a search for neighbours or samples.

    There, a method that may search runs eagerly, between two compiled graphs.
    """
    if torch.__version__ >= "2.6":
        return method

    @functools.wraps(method)
    def run(*arguments: Any, **named: Any) -> Any:
        eager = torch.compiler.disable(method) if is_compiling() else method  # type: ignore[no-untyped-call]
        return eager(*arguments, **named)

    return cast(_Method, run)


# Optimizers.

_TAKES_LISTS = torch.__version__ >= "2.6"


def note_changes(tensors: list[Tensor]) -> None:
    """Lets autograd refuse a backward pass through their old values."""
    for each in [tensors] if _TAKES_LISTS else tensors:
        torch.autograd.graph.increment_version(each)


_is_profiling = _private("torch.autograd:_profiler_enabled", lambda: True)
_hooks_before = _private("torch.optim.optimizer:_global_optimizer_pre_hooks", True)
_hooks_after = _private("torch.optim.optimizer:_global_optimizer_post_hooks", True)


def observed_on_demand(step: Callable[..., Any]) -> Any:
    """PyTorch's wrapper for hooks and profilers takes as long as a small step, so this skips it if
    there are none. The fallback never does.
    """
    observed = torch.optim.Optimizer.profile_hook_step(step)

    @functools.wraps(step)
    def run(self: Any, *arguments: Any, **named: Any) -> Any:
        before = _hooks_before or getattr(self, "_optimizer_step_pre_hooks", True)
        after = _hooks_after or getattr(self, "_optimizer_step_post_hooks", True)
        is_observed = is_compiling() or before or after or _is_profiling()
        return (observed if is_observed else step)(self, *arguments, **named)

    return run


# These tell whether a transform is at work. PyTorch's public interfaces reveal one only by refusing
# to do something.


class _RefusedByTorchFunc(torch.autograd.Function):
    """`torch.func` refuses a Function that has no `setup_context`."""

    @staticmethod
    def forward(ctx: Any) -> None:
        return None


def _raises(action: Callable[[], object]) -> bool:
    try:
        action()
    except RuntimeError:
        return True
    return False


is_in_torch_func: Callable[[], bool] = _private(
    "torch._C:_are_functorch_transforms_active", lambda: _raises(_RefusedByTorchFunc.apply)
)

if _private("torch.autograd.forward_ad:_current_level") is not None:

    def is_in_forward_mode() -> bool:
        return forward_ad._current_level >= 0

else:

    def is_in_forward_mode() -> bool:
        zero = torch.zeros((), device="cpu")
        return not _raises(lambda: forward_ad.make_dual(zero, zero))  # type: ignore[no-untyped-call]


_transforms = _private("torch._C._functorch:get_interpreter_stack")


def may_exceed_second_order() -> bool:
    """Whether the transforms at work take three derivatives, or two in forward mode.

    The fallback, which PyTorch 2.1 needs, suspects every use of `torch.func`.
    """
    if not is_in_torch_func():
        return False
    if _transforms is None:
        return True
    kinds = [transform.key().name for transform in _transforms() or ()]
    n_forward = kinds.count("Jvp") or int(is_in_forward_mode())
    return n_forward > 1 or n_forward + kinds.count("Grad") > 2


# Autograd nodes.

_will_engine_execute = _private("torch._C:_will_engine_execute_node")
_task_id = _private("torch._C:_current_graph_task_id")


def current_backward_pass() -> int | None:
    """A number for the pass that is running, or None if `will_run` can only guess."""
    return _task_id() if _task_id and _will_engine_execute else None


def will_run(node: Any) -> bool:
    """Whether this backward pass uses the gradient that `node` receives.

    The fallback says yes. Normals then pay for the gradient of a whole table, and
    `torch.autograd.functional.hvp` for unused gradients of the third order.
    """
    try:
        return _will_engine_execute is None or bool(_will_engine_execute(node))
    except RuntimeError:  # This is its answer for a leaf that `autograd.grad` was asked for.
        return True


# The base of `autograd.Function`, which lacks that class's detour for `torch.func`. The detour
# costs microseconds, and an operator's autograd kernel must not take it, since the dispatcher
# already runs that kernel once for each transform.
_SingleLevelFunction = _private("torch.autograd.function:_SingleLevelFunction")
_allow_single_level = _private("torch._functorch.utils:enable_single_level_autograd_function")
_set_forward_mode = _private("torch.autograd.forward_ad:_set_fwd_grad_enabled")
# This passes a call on from an autograd kernel to the rest of the dispatcher.
_BelowAutograd = _private("torch._C:_AutoDispatchBelowAutograd")

Node: Any = _SingleLevelFunction or torch.autograd.Function

OPERATORS_SERVE_TORCH_FUNC = hasattr(torch.library, "register_vmap") and all(
    (_SingleLevelFunction, _allow_single_level, _set_forward_mode, _BelowAutograd)
)
"""If not, as before PyTorch 2.5, a public `autograd.Function` stands in front of each operator."""


def call_below_autograd(operator: Callable[..., Any], *args: Any) -> Any:
    if _BelowAutograd is not None:
        with _BelowAutograd():
            return operator(*args)
    # Inference mode skips autograd kernels too, but its results must be copied to be of use.
    with torch.inference_mode():
        results = operator(*args)
    if isinstance(results, Tensor):
        return results.clone()
    return tuple(None if result is None else result.clone() for result in results)


def record_in_autograd_kernel(record: Callable[..., Any], *args: Any) -> Any:
    """Applies a `Node` for the innermost transform alone."""
    if _allow_single_level is None:
        return record(*args)
    with _allow_single_level():
        return record(*args)


def call_for_outer_transforms(operator: Callable[..., Any], *args: Any) -> Any:
    """A node switches both modes of autograd off, and outer transforms would see a constant."""
    if _set_forward_mode is None:
        return call_below_autograd(operator, *args)
    with torch.enable_grad(), _set_forward_mode(True):
        return call_below_autograd(operator, *args)


# oneDNN's matrix product, which on an AMD processor is over twice as fast as that of `torch.mm`.
_onednn_linear = _private("torch:ops.mkldnn._linear_pointwise")


def has_onednn_product() -> bool:
    onednn: Any = torch.backends.mkldnn
    return _onednn_linear is not None and onednn.is_available() and onednn.enabled


def onednn_product(a: Tensor, b: Tensor) -> Any:
    with torch.no_grad():
        return _onednn_linear(a, b.contiguous().T, None, "none", [], "")
