"""Losses, optimizers and trainers read a tensor by its values, whatever lies at its address."""

import pytest
import torch
from torch.utils._pytree import tree_map

import tinyenc.torch as tcnn
from training.common import SGD, config_with


class Wrapper(torch.Tensor):
    """A subclass with no memory of its own."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        wrapper = cls._make_wrapper_subclass(cls, values.shape, device=values.device)
        wrapper.inside = values
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        args = tree_map(lambda each: each.inside if isinstance(each, cls) else each, args)
        return operator(*args, **(kwargs or {}))


# Each gives a tensor, and a plain one with the same values.
VIEWS = {
    "negated": lambda t: (torch._neg_view(-t), t),
    "imaginary": lambda t: (torch.complex(t, -t).conj().imag, t),
    "expanded": lambda t: (t[:1].expand_as(t), t[:1].expand_as(t).contiguous()),
    "zero": lambda t: (torch._efficientzerotensor(t.shape, device=t.device), torch.zeros_like(t)),
    "sparse": lambda t: (t.to_sparse(), t),
    "wrapper": lambda t: (Wrapper(t), t),
}
pytestmark = pytest.mark.parametrize("name", VIEWS)


def arguments(name, position, device):
    plain = list(0.5 + torch.rand(3, 16, 3, generator=torch.Generator().manual_seed(0)).to(device))
    viewed = plain.copy()
    viewed[position], plain[position] = VIEWS[name](plain[position])
    return viewed, plain


def test_a_loss(name, device):
    loss = tcnn.Loss({"otype": "RelativeL2"})
    for position in range(2 if name == "zero" else 3):
        viewed, plain = arguments(name, position, device)
        assert loss(*viewed).item() == pytest.approx(loss(*plain).item(), rel=1e-5)


def test_a_trainer(name, device):
    options = {"device": device, "dtype": torch.float32}
    subject, twin = (tcnn.Trainer(3, 3, config_with(SGD), **options) for _ in range(2))
    for position in range(2 if name == "zero" else 3):
        results = [
            (trainer.step(x, target, pdf=pdf), trainer.predict(x))
            for trainer, (x, target, pdf) in zip(
                (subject, twin), arguments(name, position, device), strict=True
            )
        ]
        torch.testing.assert_close(*results)
    subject.params, expected = VIEWS[name](twin.params)
    assert torch.equal(subject.params, expected)


def test_an_optimizers_gradient(name, device):
    module = torch.nn.Linear(3, 16, bias=False, device=device)
    optimizer, before = tcnn.Optimizer(module, SGD | {"l2_reg": 0}), module.weight.detach().clone()
    viewed, plain = arguments(name, 0, device)
    module.weight.grad = viewed[0]
    optimizer.step()
    torch.testing.assert_close(module.weight.detach(), before - 0.05 * plain[0])
