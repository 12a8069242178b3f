import functools

import pytest
from torch.utils import checkpoint

import tinyenc.torch as tcnn
from pytorch import common
from pytorch.common import assert_close, every_kind, needs_torch, points

every_mode = pytest.mark.parametrize(
    "mode",
    [
        "reentrant",
        "plain",
        pytest.param("MUST_SAVE", marks=needs_torch("2.5")),
        pytest.param("PREFER_RECOMPUTE", marks=needs_torch("2.5")),
    ],
)


def checkpointed(function, mode):
    options = {"use_reentrant": mode == "reentrant"}
    if mode.isupper():
        options["context_fn"] = functools.partial(
            checkpoint.create_selective_checkpoint_contexts,
            lambda *args, **named: checkpoint.CheckpointPolicy[mode],
        )
    return functools.partial(checkpoint.checkpoint, function, **options)


def trained(function, module, x):
    module.zero_grad()
    x = x.detach().requires_grad_()
    results = function(x)
    results = results if isinstance(results, tuple) else (results,)
    sum(result.float().square().sum() for result in results).backward()
    return *results, x.grad, *(values.grad for values in module.parameters())


@every_kind
@every_mode
@pytest.mark.parametrize("method", ["__call__", "value_and_gradient"])
@pytest.mark.parametrize("max_level", [None, 0.6])
def test_a_checkpoint_changes_no_result(make, mode, method, max_level, device):
    module, x = make(device, None), points(5, 3, device=device)
    module.max_level = max_level
    function = getattr(module, method)
    assert_close(trained(checkpointed(function, mode), module, x), trained(function, module, x))


@every_kind
def test_an_eikonal_loss_passes_a_checkpoint(make, device):
    module, x = make(device), points(5, 3, device=device)
    function = checkpointed(module, "plain")
    function.params = module.params
    assert_close(common.eikonal_step(function, x), common.eikonal_step(module, x))


@every_mode
def test_a_convolution_passes_a_checkpoint(mode, device):
    module, x = (
        tcnn.ContinuousConv(3, 2, {"extent": 1}, device=device),
        points(20, 3, device=device),
    )
    convolve = functools.partial(module, inp_positions=x, **module.find_neighbors(x))
    assert_close(trained(checkpointed(convolve, mode), module, x), trained(convolve, module, x))
