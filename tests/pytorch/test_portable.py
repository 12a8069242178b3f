"""When a module takes the portable route, and what works on it. `tests/portable/` has its maths."""

import copy
import io
import warnings

import pytest
import torch

import samples
import tinyenc.torch as tcnn
from pytorch import common
from pytorch.common import assert_close, native_calls, points, step
from tinyenc.torch import _portable


def forced(module):
    other = copy.deepcopy(module)
    other.portable = True
    return other


def test_the_switch_takes_a_module_off_the_core_and_back(device):
    module, x = common.biased(device), points(2, 9, 3, device=device)
    module.max_level = 0.6

    def everything():
        return common.eikonal_step(module, x), module.value_and_gradient(x, 1)

    expected = everything()
    module.portable = True
    with native_calls() as calls:
        assert_close(everything(), expected)
        assert not calls
        module.portable = False
        module(x)
    assert calls
    with pytest.raises(TypeError, match="portable: expected True or False, got 'no'"):
        module.portable = "no"


def test_normals_can_be_trained_on_and_need_no_gradient_mode(device):
    module, x = common.model(device), points(9, 3, device=device)

    def trained(module):
        with torch.no_grad():
            normals = module.value_and_gradient(x)[1]
        return normals, torch.autograd.grad(module.value_and_gradient(x)[1].sum(), module.params)

    assert_close(trained(forced(module)), trained(module))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_the_output_has_the_type_of_the_module(dtype, device):
    module, x = common.encoding(device).to(dtype), points(9, 3, device=device)
    found, expected = step(forced(module), x), step(module, x)
    assert [each.dtype for each in found] == [each.dtype for each in expected]
    assert_close(found, expected, 4 * torch.finfo(dtype).eps + 1e-12)


@pytest.mark.parametrize("shape", [(3,), (0, 3)])
@pytest.mark.parametrize("config", [{"otype": "Empty"}, {"otype": "OneBlob"}, common.SMOOTH])
def test_an_input_that_the_output_ignores_gets_a_gradient(config, shape):
    module = tcnn.Encoding(3, config, device="cpu")
    assert_close(step(forced(module), points(*shape)), step(module, points(*shape)))


def test_autocast_and_inference_mode_change_nothing(device):
    module, x = forced(common.model(device)), points(9, 3, device=device)
    with torch.inference_mode(), torch.autocast(device):
        y = module(x)
    assert_close(y, step(module, x)[0], 0)


def test_what_a_third_derivative_keeps_serves_the_next_one(device):
    module = tcnn.Encoding(1, {"otype": "Frequency"}, dtype=torch.float32, device=device)

    def third_derivative():
        x = points(4, 1, device=device).requires_grad_()
        values = module(x)
        for _ in range(3):
            (values,) = torch.autograd.grad(values.sum(), x, create_graph=True)
        return values

    _portable._kept_constant.cache_clear()
    assert_close(third_derivative(), third_derivative(), 0)


def test_a_device_that_the_core_lacks_takes_it():
    """The lazy device of PyTorch stands in for the GPUs of other makers."""
    pytest.importorskip("torch._lazy.ts_backend").init()
    module, x = common.encoding("cpu"), points(9, 3)
    with native_calls() as calls:
        found = step(copy.deepcopy(module).to("lazy"), x.to("lazy"))
    assert not calls and found[0].device.type == "lazy"
    assert_close(found, step(module, x))


@pytest.mark.cuda
def test_rocm_takes_it_though_it_calls_itself_cuda(monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "6.0")
    with native_calls() as calls:
        common.model("cuda")(points(9, 3, device="cuda"))
    assert not calls


@pytest.mark.cuda
def test_a_cuda_graph_captures_it():
    module, x = forced(common.model("cuda")), points(9, 3, device="cuda")
    with torch.no_grad():
        expected, graph = module(x), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = module(x)
    graph.replay()
    assert_close(y, expected, 0)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_traced_module_holds_only_the_operators_of_pytorch(device):
    module, x = common.model(device), points(2, 7, 3, device=device)
    with warnings.catch_warnings():  # pytest has dropped the filter that importing tinyenc set.
        warnings.filterwarnings("ignore", category=torch.jit.TracerWarning, module=r"tinyenc\.")
        traced = torch.jit.trace(module, torch.zeros(3, 4, 3, device=device))
    torch.jit.save(traced, file := io.BytesIO())
    loaded = torch.jit.load(io.BytesIO(file.getvalue()))
    assert {node.kind().split("::")[0] for node in loaded.graph.nodes()} == {"aten", "prim"}
    assert_close(step(loaded, x), step(module, x))


@common.needs_torch("2.6")
def test_the_switch_leaves_tinyenc_out_of_an_exported_program(device):
    module = common.filled(tcnn.Encoding(3, samples.grid(n_levels=1), device=device))
    x, sizes = points(9, 3, device=device), ({0: torch.export.Dim("points")},)
    program = torch.export.export(
        forced(module), (x[:4].clone(),), dynamic_shapes=sizes, strict=False
    )
    assert "tinyenc" not in str(program.graph)
    assert_close(program.module()(x), module(x), 1e-3)


@common.needs_torch("2.6")
def test_it_compiles_as_one_graph(device):
    module, x = common.model(device), points(9, 3, device=device)
    module.max_level = 0.6
    compiled = torch.compile(forced(module), backend="aot_eager", fullgraph=True)
    with native_calls() as calls:
        found = step(compiled, x)
    assert not calls
    assert_close(found, step(module, x))
