"""How a native kernel and its derivative rules become part of PyTorch.

Plain eager code calls the kernel directly, under a single autograd node if it needs one. Whatever
traces or transforms a program gets a library operator, whose autograd kernel is that same node.
"""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, is_grad_enabled

from tinyenc.torch import _internals
from tinyenc.torch._internals import (
    is_compiling,
    is_in_forward_mode,
    is_in_torch_func,
    is_intercepted,
    is_tracing,
    is_zero_tensor,
    will_run,
)

library: Any = torch.library.Library("tinyenc", "FRAGMENT")  # type: ignore[no-untyped-call]

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def is_plain(*tensors: Any) -> bool:
    """Whether nothing traces or transforms this call, so a kernel may read the tensors' memory."""
    if is_compiling() or is_in_torch_func() or is_in_forward_mode() or is_tracing():
        return False
    for tensor in tensors:
        if tensor is not None and (
            type(tensor) not in _PLAIN_TYPES
            or is_intercepted(tensor)
            or tensor.is_neg()
            or is_zero_tensor(tensor)
        ):
            return False
    return True


def needed_gradients(ctx: Any) -> tuple[bool, ...]:
    """Which of a node's tensors get a gradient that this backward pass uses.

    `ctx.needs_input_grad` says too much: under `autograd.grad(y, x)` it names the parameters too.
    """
    needs: tuple[bool, ...] = ctx.needs_input_grad[2:]
    if needs.count(True) < 2:
        return needs
    nodes = [node for node, _ in ctx.next_functions if node is not None]
    # Asking about a leaf tensor whose gradient is used costs an exception. But this node would not
    # run unless some gradient were used, so the likeliest is asked about last, and not at all if no
    # other is used. That is x in a pass that builds a graph, as for normals, and else the
    # parameters.
    likeliest = 0 if is_grad_enabled() else 1
    last = nodes.pop(likeliest)
    are_used = list(map(will_run, nodes))
    are_used.insert(likeliest, True not in are_used or will_run(last))
    answers = iter(are_used)
    return tuple([need and next(answers) for need in needs])


def add(a: Tensor | None, b: Tensor | None) -> Tensor | None:
    """None is zero."""
    return b if a is None else a if b is None else a + b


class Rules(_internals.Node):  # type: ignore[misc]
    """An autograd node around `run(*tensors, *options)`. Subclasses add `backward` and `jvp`.

    The node's inputs are `run`, `options` and then the tensors. So `backward` returns two Nones
    before the tensors' gradients, and `jvp` skips its first two tangents.

    Absent gradients arrive as None. A rule reads `ctx.saved_tensors` only once, which is all that
    activation checkpointing allows.
    """

    @staticmethod
    def forward(ctx: Any, run: Callable[..., Any], options: Any, *tensors: Tensor | None) -> Any:
        _remember(ctx, options, tensors)
        return run(*tensors, *options)


def _remember(ctx: Any, options: Any, tensors: Sequence[Tensor | None]) -> None:
    ctx.options = options
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*tensors)
    if is_in_forward_mode():
        ctx.save_for_forward(*tensors)


def _with_stand_ins(results: Any) -> Any:
    """In PyTorch 2.1, forward mode fails on a result of None, but skips a boolean tensor."""
    if isinstance(results, Tensor):
        return results
    return tuple(torch.empty(0, dtype=torch.bool) if each is None else each for each in results)


def _without_stand_ins(results: Any) -> Any:
    if isinstance(results, Tensor):
        return results
    return tuple(None if each.dtype == torch.bool else each for each in results)


def _needs_node(args: Sequence[Any]) -> bool:
    return is_grad_enabled() and any(isinstance(t, Tensor) and t.requires_grad for t in args)


def count_tensors(schema: str) -> int:
    """How many of an operator's arguments come before the first that is no tensor."""
    return re.split(r", (?!Tensor)|\)", schema)[0].count("Tensor")


def define(schema: str) -> Any:
    """Declares `tinyenc::<schema>`, and gives the operator."""
    tag = getattr(torch.Tag, "pt2_compliant_tag", None)  # It came with PyTorch 2.2.
    library.define(schema, **({} if tag is None else {"tags": tag}))
    return getattr(torch.ops.tinyenc, schema.partition("(")[0]).default


class PlainOperator:
    """`tinyenc::<schema>`, whose arguments are some tensors and then options.

    `fake` gives results of the right shape and type without computing them. `batch` is the rule for
    `vmap`, as `torch.library.register_vmap` takes one but with this object as a first argument.
    """

    def __init__(
        self,
        schema: str,
        kernel: Callable[..., Any],
        fake: Callable[..., Any],
        batch: Callable[..., Any] | None = None,
    ) -> None:
        self.overload, self.n_tensors = define(schema), count_tensors(schema)
        self._kernel, self._batch = kernel, batch and functools.partial(batch, self)
        library.impl(self.overload, self._run_checked, "CompositeExplicitAutograd")
        if hasattr(torch.library, "register_fake"):  # It came with PyTorch 2.4.
            torch.library.register_fake(self.overload, fake, lib=library)
        else:
            library.impl(self.overload, fake, "Meta")
        if self._batch and hasattr(torch.library, "register_vmap"):
            torch.library.register_vmap(self.overload, self._batch, lib=library)

    def __call__(self, *args: Any) -> Any:
        """Takes the shortest way that is open. The tensors must be on one device."""
        is_direct = is_plain(*args[: self.n_tensors]) and (args[0].is_cuda or args[0].is_cpu)
        return self._run_directly(*args) if is_direct else self.dispatch(*args)

    def dispatch(self, *args: Any) -> Any:
        """Goes through PyTorch's dispatcher, where tracers and transforms see the call."""
        return self.overload(*args)

    def _run_directly(self, *args: Any) -> Any:
        return self._kernel(*args)

    def _run_checked(self, *args: Any) -> Any:
        devices = {tensor.device for tensor in args[: self.n_tensors] if tensor is not None}
        if len(devices) > 1 or not (args[0].is_cuda or args[0].is_cpu):
            found = " and ".join(sorted(map(str, devices)))
            raise ValueError(f"expected tensors on the CPU or on one CUDA device, got {found}")
        return self._kernel(*args)


class Operator(PlainOperator):
    """One that `rules` differentiate."""

    def __init__(self, rules: type[Rules], *definition: Any) -> None:
        super().__init__(*definition)
        self._rules = rules
        library.impl(self.overload, self._autograd_kernel, "Autograd")
        self._public_function = self._as_public_function()

    def dispatch(self, *args: Any) -> Any:
        if _internals.OPERATORS_SERVE_TORCH_FUNC or is_compiling() or not is_in_torch_func():
            return self.overload(*args)
        return self._transform(self._apply_publicly, *args)

    def _run_directly(self, *args: Any) -> Any:
        return self._apply(self._kernel, *args) if _needs_node(args) else self._kernel(*args)

    def _apply(self, run: Callable[..., Any], *args: Any) -> Any:
        return self._rules.apply(run, args[self.n_tensors :], *args[: self.n_tensors])

    def _autograd_kernel(self, *args: Any) -> Any:
        # Like a built-in operator's, this kernel runs once for each level of torch.func.
        if is_in_torch_func() or is_in_forward_mode():
            return self._transform(self._apply_for_one_level, *args)
        return self._record(*args) if _needs_node(args) else self._below_autograd(*args)

    def _below_autograd(self, *args: Any) -> Any:
        return _internals.call_below_autograd(self.overload, *args)

    def _record(self, *args: Any) -> Any:
        return self._apply(self._below_autograd, *args)

    def _transform(self, apply_rules: Callable[..., Any], *args: Any) -> Any:
        """A call under `torch.func` or in forward mode, for which the rules may not suffice."""
        return _without_stand_ins(apply_rules(*args))

    def _apply_for_one_level(self, *args: Any) -> Any:
        def run(*args: Any) -> Any:
            return _with_stand_ins(_internals.call_for_outer_transforms(self.overload, *args))

        return _internals.record_in_autograd_kernel(self._apply, run, *args)

    def _apply_publicly(self, *args: Any) -> Any:
        # A closure hides the options from `torch.func`, which would look for tensors in them.
        tensors, options = args[: self.n_tensors], args[self.n_tensors :]
        return self._public_function.apply(None, lambda: options, *tensors)

    def _as_public_function(self) -> Any:
        """The same rules, in the form that `torch.func` takes without help from the dispatcher."""

        def forward(_run: None, options: Callable[[], Any], *tensors: Any) -> Any:
            return _with_stand_ins(self.overload(*tensors, *options()))

        def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
            _remember(ctx, inputs[1](), inputs[2:])

        def vmap(info: Any, dims: Any, _run: None, options: Any, *tensors: Any) -> Any:
            if self._batch is None:
                raise NotImplementedError(
                    f"vmap of {self.overload.name()} needs PyTorch 2.5, got {torch.__version__}"
                )
            results, result_dims = self._batch(info, dims[2:], *tensors, *options())
            return _with_stand_ins(results), result_dims

        methods: list[Any] = [forward, setup_context, vmap, self._rules.backward, self._rules.jvp]
        members = {method.__name__: staticmethod(method) for method in methods}
        return type(self._rules.__name__, (torch.autograd.Function,), members)
