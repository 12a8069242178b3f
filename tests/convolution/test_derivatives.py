"""The operators under autograd, `torch.func` and the compiler."""

import pytest
import torch

from convolution.calls import operator, random_call

pytestmark = pytest.mark.parametrize("transposed", [False, True], ids=["conv", "transpose"])


def as_function(transposed):
    call, _ = random_call(1, transposed, torch.float64, [2, 1, 2, 2, 3], normalize=True)
    leaves = [call.pop(key).requires_grad_() for key in ("filters", "inp_features")]
    convolve = operator(transposed)
    return lambda filters, features: convolve(filters, inp_features=features, **call), leaves


def test_derivatives_match_finite_differences(transposed):
    function, leaves = as_function(transposed)
    assert torch.autograd.gradcheck(function, leaves, fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, leaves, fast_mode=True, check_fwd_over_rev=True)


def test_transforms_and_the_compiler_agree_with_autograd(transposed):
    function, leaves = as_function(transposed)

    def loss(*pair):
        return function(*pair).square().sum()

    expected = torch.autograd.grad(loss(*leaves), leaves)
    torch.testing.assert_close(torch.func.grad(loss, (0, 1))(*leaves), expected)
    compiled = torch.compile(loss, fullgraph=torch.__version__ >= "2.6", backend="aot_eager")
    torch.testing.assert_close(torch.autograd.grad(compiled(*leaves), leaves), expected)


@pytest.mark.parametrize(
    "name",
    ["inp_positions", "out_positions", "extents", "offset", "neighbors_importance", "points"],
)
def test_a_gradient_that_does_not_exist_is_an_error(name, transposed):
    call, _ = random_call(0, transposed)
    name = name.replace("points", "out_importance" if transposed else "inp_importance")
    sizes = {
        "offset": 3,
        "neighbors_importance": len(call["neighbors_index"]),
        "inp_importance": len(call["inp_positions"]),
        "out_importance": len(call["out_positions"]),
    }
    value = (call[name] if name in call else torch.ones(sizes[name])).requires_grad_()
    filters = call["filters"].requires_grad_()
    y = operator(transposed)(**call | {name: value}).sum()
    assert torch.autograd.grad(y, filters, retain_graph=True)[0].any()
    with pytest.raises(NotImplementedError, match=f"^{name}: .* detach"):
        y.backward()
    with pytest.raises(NotImplementedError, match=f"^{name}: "):
        torch.func.jvp(lambda v: operator(transposed)(**call | {name: v}), (value,), (value,))
