import pytest
import torch

import samples
import tinyenc.torch as tcnn
from pytorch import common
from pytorch.common import assert_close, points, step

pytestmark = pytest.mark.cuda


def test_the_default_type_follows_the_device():
    module, x = common.model("cuda", None), points(33, 3)
    on_gpu = step(module, x.cuda())
    on_cpu = step(module.cpu(), x)
    assert (on_gpu[0].dtype, on_cpu[0].dtype) == (torch.float16, torch.float32)
    assert_close(on_gpu, on_cpu, 1e-2)
    with pytest.raises(ValueError, match=r"expected a tensor on cpu.*got one on cuda:0"):
        module(x.cuda())


def test_a_cpu_input_is_copied_with_a_warning():
    module, x = common.encoding("cuda"), points(33, 3)
    with pytest.warns(UserWarning, match=r"expected a tensor on cuda:0.*got one on cpu") as caught:
        y = module(x)
    assert __file__ in [warning.filename for warning in caught]
    assert torch.equal(y, module(x.cuda()))


def test_work_is_ordered_on_the_current_stream():
    module, x = common.encoding("cuda"), points(1000, 3, device="cuda")
    expected = [result.detach() for result in step(module, x)]
    late = torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)  # A launch on another stream would read the zeros.
        found = step(module, late.copy_(x))
    torch.cuda.synchronize()
    assert_close(found, expected)


def test_a_gpu_other_than_the_current_one():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    x = points(33, 3)
    expected = step(common.model("cpu"), x)
    assert_close(step(common.model("cuda:1"), x.to("cuda:1")), expected, 1e-4)
    assert torch.cuda.current_device() == 0
    with torch.cuda.device(1):
        assert common.model(None).params.device.index == 1


def product(device):
    return common.filled(tcnn.Encoding(*samples.SAMPLES["product"], device=device))


@pytest.mark.parametrize("make", [lambda device: common.model(device, None), product])
def test_a_cuda_graph_captures_a_whole_training_step(make):
    def trainer():
        module = make("cuda")
        optimizer = torch.optim.SGD(module.parameters(), lr=1e-2)

        def train(x):
            x = x.detach().requires_grad_()
            y = module(x).float()
            (normals,) = torch.autograd.grad(y.mean(), x, create_graph=True)
            optimizer.zero_grad()
            (y.square().mean() + normals.square().sum()).backward()
            optimizer.step()

        return module, train

    batches = points(4, 256, 3, device="cuda")
    eager, train = trainer()
    for x in batches:
        train(x)

    captured, train = trainer()
    static, stream, graph = batches[0].clone(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        train(static)
    with torch.cuda.graph(graph, stream=stream):
        train(static)
    for x in batches[1:]:
        static.copy_(x)
        graph.replay()
    start = make("cuda").params
    assert_close(captured.params - start, eager.params - start, 1e-2)


def test_a_cuda_graph_captures_value_and_gradient():
    module, batches = common.model("cuda", None), points(2, 256, 3, device="cuda")

    def run(x):
        y, normals = module.value_and_gradient(x)
        loss = y.float().square().mean() + normals.square().mean()
        return y.detach(), normals.detach(), *torch.autograd.grad(loss, module.params)

    static, stream, graph = batches[0].clone(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        run(static)
    with torch.cuda.graph(graph, stream=stream):
        found = run(static)
    static.copy_(batches[1])
    graph.replay()
    torch.cuda.synchronize()
    assert_close(found, run(batches[1]), 1e-3)


def test_a_step_allocates_only_its_results():
    module = tcnn.Encoding(3, {"otype": "HashGrid", "per_level_scale": 1.4})
    x, dy = points(2**16, 3, device="cuda"), torch.ones(2**16, 32, device="cuda").half()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    module(x).backward(dy)
    peak = torch.cuda.memory_stats()["requested_bytes.all.peak"]
    assert peak - before <= dy.nbytes + module.params.nbytes + 32 * len(x)


@pytest.mark.parametrize("route", ["eager", "portable", "compiled"])
def test_a_setting_cannot_change_under_a_graph_that_replays_it(route):
    module, other, x = common.model("cuda"), common.model("cuda"), points(33, 3).cuda()
    module.portable = route == "portable"
    function = torch.compile(module, backend="aot_eager") if route == "compiled" else module
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        expected = function(x)
        with torch.cuda.graph(graph):
            y = function(x)
    changes = {"max_level": 0.3, "dtype": torch.bfloat16, "loss_scale": 4}
    for name, value in changes.items():
        setattr(other, name, value)
        setattr(module, name, getattr(module, name))
        with pytest.raises(RuntimeError, match=f"{name}: a CUDA graph has captured this module"):
            setattr(module, name, value)
    graph.replay()
    assert torch.equal(y, expected) and torch.equal(module(x), expected)

    del graph
    module.portable = False
    for name, value in changes.items():
        setattr(module, name, value)
    assert torch.equal(module(x), other(x))


@pytest.mark.parametrize("is_watched", [True, False])
def test_a_graph_counts_from_its_capture_until_its_reset(is_watched, monkeypatch):
    if not is_watched:
        monkeypatch.setattr("tinyenc.torch._native.captures.young_captures", list)
    module, x, graph = common.model("cuda"), points(33, 3).cuda(), torch.cuda.CUDAGraph()
    refused = pytest.raises(RuntimeError, match="a CUDA graph has captured this module")
    with torch.no_grad():
        module(x)
        with torch.cuda.graph(graph):
            module(x)
            with refused:
                module.max_level = 0.5
    with pytest.raises(RuntimeError, match="a CUDA graph has captured this module"):
        module.max_level = 0.5
    graph.reset()
    module.max_level = 0.5


@common.needs_torch("2.6")
def test_the_compilers_own_graphs_never_replay_an_old_max_level():
    module, x = common.model("cuda"), points(33, 3).cuda()
    compiled = torch.compile(lambda x: 2 * module(x), mode="reduce-overhead")

    def check():
        for _ in range(4):  # The third call replays.
            with torch.no_grad():
                assert torch.equal(compiled(x), 2 * module(x))

    check()
    module.max_level = 0.0  # The compiler sees that a tensor has taken the place of None.
    check()
    with pytest.raises(RuntimeError, match=r"max_level: a CUDA graph .* torch\.compiler\.reset"):
        module.max_level = 0.6
    torch.compiler.reset()
    module.max_level = 0.6
    check()
