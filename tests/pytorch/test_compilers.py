import io
import json

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.fx.experimental.proxy_tensor import make_fx

import samples
import tinyenc.torch as tcnn
from pytorch import common
from pytorch.common import assert_close, needs_torch, points, step


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def harmonics(device, dtype=torch.float32):
    return tcnn.Encoding(*samples.SAMPLES["spherical-harmonics"], dtype=dtype, device=device)


def operator_calls(device):
    module = common.encoding(device)
    x, v = (t.clone().requires_grad_() for t in points(2, 5, 3, device=device))
    dy, params = points(5, 8, device=device).requires_grad_(), module.params
    options = json.dumps(module.hyperparams()), 1, torch.float32, torch.tensor(0.6)
    ops = torch.ops.tinyenc
    # The second derivative has no gradient for its point, which would be the third.
    point = x.detach(), params.detach(), dy.detach()
    model = common.model(device)
    settings = model._model_text, torch.float32, torch.tensor(0.6), 1.0
    weights, upstream = model.params, points(5, 2, device=device).requires_grad_()
    fixed = x.detach(), weights.detach(), upstream.detach()
    return {
        "model": (ops.model, (x, weights, *settings)),
        "model's tape": (ops.model_with_tape, (*fixed[:2], *settings, torch.float32, 0)),
        "model's backward": (
            ops.model_backward,
            (x, weights, upstream, None, *settings, [True] * 2),
        ),
        "model's double backward": (
            ops.model_double_backward,
            (*fixed, v, weights, upstream, None, *settings, [True] * 3),
        ),
        "encode": (ops.encode, (x, params, *options)),
        "backward": (ops.encode_backward, (x, params, dy, *options, [True, True])),
        "backward for x": (ops.encode_backward, (x, params, dy, *options, [True, False])),
        "double backward": (
            ops.encode_double_backward,
            (*point, v, params, dy, *options, [True] * 3),
        ),
        "tangent": (
            ops.encode_double_backward,
            (x, params, None, v, None, None, *options, [False, False, True]),
        ),
    }


@needs_torch("2.4")
@pytest.mark.parametrize("name", operator_calls("cpu"))
def test_opcheck(name, device):
    operator, args = operator_calls(device)[name]
    torch.library.opcheck(operator.default, args)


def test_the_released_operators_are_batched_and_differentiated(device):
    operator, (x, params, *options) = operator_calls(device)["encode"]

    def normals(function):
        return torch.func.vmap(torch.func.grad(lambda x: function(x).sin().sum()))(x.view(5, 1, 3))

    module = common.encoding(device)
    module.max_level = 0.6
    assert_close(normals(lambda x: operator(x, params, *options)), normals(module))


def test_an_operator_ignores_a_tape_of_another_layout(device):
    operator, (x, params, dy, _, *rest) = operator_calls(device)["model's backward"]
    tape = torch.ones(2, 3, device=device)
    assert_close(operator(x, params, dy, tape, *rest), operator(x, params, dy, None, *rest))


def test_an_operator_refuses_what_would_read_out_of_bounds():
    operator, (x, params, dy, v, w, *rest) = operator_calls("cpu")["double backward"]
    with pytest.raises(RuntimeError, match="invalid for input of size 3"):
        operator(x, params, dy, v, w[:3], *rest)
    with pytest.raises(ValueError, match="expected"):
        operator(x, params, dy[:2], v, w, *rest)


@pytest.mark.parametrize(
    ("make", "dtype"),
    [
        (common.encoding, torch.float16),
        (common.model, torch.float32),
        (common.model, torch.float16),
        (common.network, torch.float16),
        (harmonics, torch.float32),
    ],
)
def test_one_graph_serves_every_batch_size_and_max_level(make, dtype, device):
    # For a network on the CPU, Inductor would spend half a minute in the C++ compiler.
    is_quick = make is common.encoding or (make is common.model and device == "cuda")
    backend = "inductor" if is_quick else "aot_eager"
    module, counter = make(device, dtype), CompileCounterWithBackend(backend)
    compiled = torch.compile(module, fullgraph=True, dynamic=True, backend=counter)
    for count, ratio in [(7, 0.3), (50, 0.6), (129, 1)]:
        if torch.__version__ >= "2.6":  # Older compilers hold on to a module's very tensors.
            module.max_level = ratio
        x = points(count, 3, device=device)
        assert_close(step(compiled, x), step(module, x), 1e-2 if dtype == torch.float16 else 1e-5)
    assert counter.frame_count == 1


@common.every_kind
def test_value_and_gradient_compiles(make, device):
    module, x = make(device), points(2, 7, 3, device=device)

    def trained(function):
        y, normals = function(x, 1)
        return y, normals, *torch.autograd.grad(y.sum() + normals.square().sum(), module.params)

    def function(x, output):
        return module.value_and_gradient(x, output)

    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    assert_close(trained(compiled), trained(function), 1e-4)


@needs_torch("2.5")
def test_a_transform_compiles(device):
    module, x = common.model(device), points(7, 3, device=device)
    normals = torch.func.vmap(torch.func.grad(lambda point: module(point).sum()))

    def eikonal(function):
        found = function(x)
        return found, *torch.autograd.grad(found.square().sum(), module.params)

    compiled = torch.compile(normals, fullgraph=True, backend="aot_eager")
    assert_close(eikonal(compiled), eikonal(normals), 1e-4)


@needs_torch("2.6")
@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("make", [common.encoding, common.model])
def test_an_exported_program_is_saved_loaded_and_trained(make, strict, device):
    module = make(device, None)
    module.max_level = 0.6
    program = torch.export.export(
        module,
        (points(2, 7, 3, device=device),),
        dynamic_shapes=[{1: torch.export.Dim.DYNAMIC}],
        strict=strict,
    )
    torch.export.save(program, file := io.BytesIO())
    loaded = torch.export.load(io.BytesIO(file.getvalue())).module()
    x = points(2, 33, 3, device=device)
    assert_close(step(loaded, x), step(module, x), 1e-2 if device == "cuda" else 1e-5)


@common.every_kind
def test_make_fx_sees_the_operator(make, device):
    module, x = make(device), points(9, 3, device=device)
    example = torch.zeros_like(x)
    assert_close(make_fx(module)(example)(x), module(x))
