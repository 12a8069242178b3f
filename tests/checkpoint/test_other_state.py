"""Whatever a user adds to a module is saved too, or the save is refused."""

import pytest
import torch
from torch.nn.utils import parametrize, prune

import tinyenc
import tinyenc.torch as tcnn
from checkpoint.files import NETWORK, SMALL

KINDS = [
    (tcnn.Encoding, 2, SMALL),
    (tcnn.Network, 2, 1, NETWORK),
    (tcnn.NetworkWithInputEncoding, 2, 1, SMALL, NETWORK),
    (tcnn.ContinuousConv, 1, 2),
    (tcnn.ContinuousConvTranspose, 1, 2),
]


def first_parameter(module):
    return next(module.named_parameters())[0]


def give_extra_state(module):
    class Counting(type(module)):
        def get_extra_state(self):
            return self.count

        def set_extra_state(self, state):
            self.count = state

    module.__class__, module.count = Counting, torch.rand(1)


ADDITIONS = {
    "parameter": lambda m: setattr(m, "sharpness", torch.nn.Parameter(torch.rand(()))),
    "buffer": lambda m: m.register_buffer("box", torch.rand(2, 3)),
    "linear": lambda m: setattr(m, "head", torch.nn.Linear(2, 2)),
    "ours": lambda m: setattr(m, "colour", tcnn.Network(2, 3, NETWORK, device="cpu")),
    "pruning": lambda m: prune.random_unstructured(m, first_parameter(m), 0.5),
    "extra state": give_extra_state,
    "parametrization": lambda m: parametrize.register_parametrization(
        m, first_parameter(m), torch.nn.PReLU(init=torch.rand(()).item())
    ),
}


@pytest.mark.parametrize("addition", ADDITIONS)
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind[0].__name__)
def test_added_state_is_saved_in_a_field_and_refused_elsewhere(path, kind, addition):
    module, other = (kind[0](*kind[1:], device="cpu") for _ in range(2))
    for each in (module, other):
        ADDITIONS[addition](each)
    saves = [] if addition == "parametrization" else [module.save]
    if isinstance(module, tcnn.Module):
        saves.append(lambda path: tcnn.save(path, module))
    for save in saves:
        with pytest.raises(ValueError, match=r"no place for .*save it as a field"):
            save(path)
    assert not path.exists()
    tcnn.save(path, {"model": module})
    tcnn.load_field(path, into=torch.nn.ModuleDict({"model": other}))
    torch.testing.assert_close(other.state_dict(), module.state_dict(), atol=0, rtol=0)


def test_additions_without_state_are_no_obstacle(path):
    module = tcnn.Encoding(2, SMALL, device="cpu")
    module.after = torch.nn.ReLU()
    module.register_buffer("cache", torch.ones(2), persistent=False)
    tcnn.save(path, module)
    assert torch.equal(tcnn.load(path, device="cpu").params, module.params)


def test_a_field_knows_the_configs_of_its_convolutions(path):
    def field(extent):
        return torch.nn.Sequential(tcnn.ContinuousConv(1, 2, {"extent": extent}, device="cpu"))

    tcnn.save(path, field(0.5))
    tcnn.load_field(path, into=field(0.5))
    with pytest.raises(tinyenc.CheckpointError, match=r"0\.extent: 0\.25 was given"):
        tcnn.load_field(path, into=field(0.25))
