"""Two routes to one kernel and one set of derivative rules.

Plain eager code calls the kernel directly, under a single autograd node if it needs one. Whatever
traces or transforms a program gets a library operator, whose autograd kernel is that same node.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _is_tracing, is_grad_enabled
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

_library = torch.library.Library("tinyenc", "FRAGMENT")  # type: ignore[no-untyped-call]

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)

# True of a wrapped, batched, sparse or meta tensor, and of any tensor under a dispatch mode.
_is_intercepted: Callable[[Tensor], bool] = torch._C._dispatch_isTensorSubclassLike


def is_transformed() -> bool:
    """Whether `torch.func` or forward-mode differentiation is at work."""
    return _are_functorch_transforms_active() or forward_ad._current_level >= 0


def is_plain(*tensors: Any) -> bool:
    """Whether a kernel may read the tensors' memory. They are on the device of the first."""
    if is_dynamo_compiling() or is_transformed() or _is_tracing():
        return False
    for tensor in tensors:
        if tensor is not None and (
            type(tensor) not in _PLAIN_TYPES or _is_intercepted(tensor) or tensor.is_neg()
        ):
            return False
    return tensors[0].is_cuda or tensors[0].is_cpu  # type: ignore[no-any-return]


def is_plain_gradient(dy: Tensor) -> bool:
    """Whether a node whose inputs were plain may give `dy` to a kernel."""
    return not (is_dynamo_compiling() or is_transformed() or _is_intercepted(dy) or dy.is_neg())


def direct_apply(function: type[torch.autograd.Function]) -> Callable[..., Tensor]:
    """`function.apply`, less its detour for torch.func."""
    return super(torch.autograd.Function, function).apply  # type: ignore[misc,no-any-return]


def needed(ctx: Any) -> tuple[bool, ...]:
    """`ctx.needs_input_grad`, less the inputs whose gradients this backward pass would drop.

    `autograd.grad(y, x)` tells a Function that the parameters need their gradient too.
    """
    needs: tuple[bool, ...] = ctx.needs_input_grad
    if needs.count(True) < 2:
        return needs
    nodes = [node for node, _ in ctx.next_functions if node is not None]
    # Asking about a leaf that is wanted costs an exception. Some input is wanted, so the likeliest
    # goes last, and need not be asked about if no other is: the inputs of a pass that builds a
    # graph, else the parameters.
    likeliest = 0 if is_grad_enabled() else 1
    last = nodes.pop(likeliest)
    will_run = list(map(_will_run, nodes))
    will_run.insert(likeliest, True not in will_run or _will_run(last))
    answers = iter(will_run)
    return tuple([need and next(answers) for need in needs])


def _will_run(node: Any) -> bool:
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:  # Its answer for a leaf that `autograd.grad` was asked for.
        return True


class Rules(torch.autograd.Function):
    """Subclasses give an operator's `backward` and `jvp`. Absent gradients arrive as None."""

    @staticmethod
    def forward(ctx: Any, run: Callable[..., Any], options: Any, *tensors: Tensor | None) -> Any:
        ctx.options = options
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        return run(*tensors, *options)


class Operator:
    """Registers `tinyenc::<schema>`, whose arguments are `n_tensors` tensors and then options."""

    def __init__(
        self,
        schema: str,
        n_tensors: int,
        kernel: Callable[..., Any],
        fake: Callable[..., Any],
        rules: type[Rules],
    ) -> None:
        name = _library.define(schema, tags=torch.Tag.pt2_compliant_tag)  # type: ignore[no-untyped-call]
        self.overload = getattr(torch.ops.tinyenc, name).default
        self._n_tensors = n_tensors
        self._kernel = kernel
        self._record = direct_apply(rules)  # The dispatcher serves torch.func for us.
        _library.impl(name, self._run_checked, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
        _library.impl(name, self._differentiate, "Autograd")  # type: ignore[no-untyped-call]
        torch.library.register_fake(self.overload, fake, lib=_library)

    def __call__(self, options: tuple[Any, ...], *tensors: Tensor | None) -> Any:
        """The tensors must be on one device."""
        if not is_plain(*tensors):
            return self.overload(*tensors, *options)
        if is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors):
            return self._record(self._kernel, options, *tensors)
        return self._kernel(*tensors, *options)

    def register_vmap(self, rule: Callable[..., Any]) -> None:
        torch.library.register_vmap(self.overload, rule, lib=_library)

    def _run_checked(self, *args: Any) -> Any:
        devices = {tensor.device for tensor in args[: self._n_tensors] if tensor is not None}
        if len(devices) > 1 or not (args[0].is_cuda or args[0].is_cpu):
            found = " and ".join(sorted(map(str, devices)))
            raise ValueError(f"expected tensors on the CPU or on one CUDA device, got {found}")
        return self._kernel(*args)

    def _differentiate(self, *args: Any) -> Any:
        # Like a built-in operator's, this kernel runs once for each level of torch.func.
        tensors, options = args[: self._n_tensors], args[self._n_tensors :]
        requires_grad = any(tensor is not None and tensor.requires_grad for tensor in tensors)
        if is_transformed() or (requires_grad and is_grad_enabled()):
            with enable_single_level_autograd_function():
                return self._record(self._run_outer_levels, options, *tensors)
        with torch._C._AutoDispatchBelowAutograd():
            return self.overload(*args)

    def _run_outer_levels(self, *args: Any) -> Any:
        # A Function switches both modes off, and outer transforms would then see a constant.
        with (
            torch.enable_grad(),
            forward_ad._set_fwd_grad_enabled(True),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            return self.overload(*args)
