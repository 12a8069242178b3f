import copy
import io
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import reference
import samples
import tinyenc
import tinyenc.torch as tcnn
from pytorch import common
from pytorch.common import assert_close, every_kind, points, step
from systems import needs_fork
from tinyenc.torch import _tensors

TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 5e-2, torch.float32: 1e-5, torch.float64: 1e-5}


def test_the_surface_of_tinycudann(device):
    module = tcnn.NetworkWithInputEncoding(
        n_input_dims=3,
        n_output_dims=2,
        encoding_config=common.SMOOTH,
        network_config=common.MLP,
        seed=7,
        device=device,
    )
    assert (module.n_input_dims, module.n_output_dims, module.seed) == (3, 2, 7)
    assert (module.encoding_config, module.network_config) == (common.SMOOTH, common.MLP)
    defaults = {"cpu": (torch.float32, 1), "cuda": (torch.float16, 128)}
    assert (module.dtype, module.loss_scale) == defaults[device]
    assert module(points(4, 3, device=device)).dtype == module.dtype
    assert list(module.state_dict()) == ["params"]
    assert (module.params.dtype, module.params.dim()) == (torch.float32, 1)
    assert "Smoothstep" in repr(module)

    module.jit_fusion = tcnn.supports_jit_fusion()
    assert module.jit_fusion is False
    tcnn.free_temporary_memory()

    native = module.native_tcnn_module
    assert (native.n_input_dims(), native.n_output_dims()) == (3, 16)
    assert native.n_params() == module.params.numel()
    assert native.hyperparams()["network"]["n_neurons"] == 16
    assert torch.equal(native.initial_params(7), module.params)


def test_a_module_starts_on_the_gpu_if_there_is_one():
    assert tcnn.Encoding(3, common.SMOOTH).params.is_cuda == torch.cuda.is_available()


def test_initial_values_are_those_of_the_numpy_api(device):
    expected = torch.from_numpy(tinyenc.create(3, common.SMOOTH).init_params(seed=5))
    assert torch.equal(tcnn.Encoding(3, common.SMOOTH, 5, device=device).params.cpu(), expected)


@every_kind
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_output_types(make, dtype, device):
    module, x = make(device, dtype), points(33, 3, device=device)
    y, dx, dparams = step(module, x)
    assert (y.dtype, dx.dtype, dparams.dtype) == (dtype, torch.float32, torch.float32)
    assert y.is_contiguous()
    assert_close(y, common.plain(module)(x.cpu(), module.params.cpu()), TOLERANCES[dtype])
    assert_close((dx, dparams), step(make(device), x)[1:], TOLERANCES[dtype])


@every_kind
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_input_types(make, dtype, device):
    module, x = make(device), points(33, 3, device=device, dtype=dtype)
    found = step(module, x)
    assert [t.dtype for t in found] == [torch.float32, dtype, torch.float32]
    assert_close(found, step(module, x.float()), TOLERANCES[dtype])


@every_kind
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_casting_a_module_casts_its_output(make, dtype, device):
    module, x = make(device).to(dtype), points(5, 3, device=device)
    y, dx, dparams = step(module, x)
    assert module.dtype == y.dtype == dparams.dtype == dtype
    assert_close((y, dx, dparams), step(module.float(), x), TOLERANCES[dtype])


@every_kind
@pytest.mark.parametrize("batch", [(), (0,), (1,), (2, 0, 3), (2, 3, 4)])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_batch_axes(make, batch, dtype, device):
    module, x = make(device, dtype), points(*batch, 3, device=device)
    y, dx, dparams = step(module, x)
    assert y.shape == (*batch, module.n_output_dims)
    flat = y.reshape(-1, module.n_output_dims), dx.view(-1, 3), dparams
    assert_close(flat, step(module, x.view(-1, 3)))
    assert bool(dparams.any()) == (x.numel() > 0)


VIEWS = {
    "transposed": lambda t: t.T.contiguous().T,
    "sliced": lambda t: t.repeat(2, 3)[1::2, 1 : 1 + t.shape[1]],
    "expanded": lambda t: t[:1].expand_as(t),
    "lazily negated": lambda t: torch.complex(t, -t).conj().imag,
}


@pytest.mark.parametrize("name", VIEWS)
def test_views_as_inputs_and_gradients(name, device):
    module = common.encoding(device)

    def run(x, dy):
        y = module(x.requires_grad_())
        return y, *torch.autograd.grad(y, (x, module.params), dy)

    x, dy = (VIEWS[name](points(10, width, device=device)) for width in (3, 8))
    assert_close(run(x, dy), run(torch.empty(10, 3, device=device).copy_(x.detach()), dy + 0))


def test_strided_parameters(device):
    module, x = common.encoding(device), points(5, 3, device=device)
    assert_close(common.functional(module)(x, module.params.repeat_interleave(2)[::2]), module(x))


@every_kind
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_an_output_can_be_written_to(make, dtype, device):
    module, x = make(device, dtype), points(5, 3, device=device)
    found = torch.autograd.grad(module(x).mul_(2).sum(), module.params)
    assert_close(found, torch.autograd.grad((2 * module(x)).sum(), module.params))


@every_kind
def test_bad_inputs_are_explained(make, device):
    module = make(device)
    with pytest.raises(ValueError, match=r"x: expected the shape \[\.\.\., 3\], got \[5, 4\]"):
        module(torch.zeros(5, 4, device=device))
    with pytest.raises(ValueError, match=r"got \[\]"):
        module(torch.zeros((), device=device))
    with pytest.raises(TypeError, match=r"floating-point tensor, got torch\.int64"):
        module(torch.zeros(5, 3, dtype=torch.int64, device=device))
    with pytest.raises(TypeError, match="got ndarray"):
        module(torch.zeros(5, 3).numpy())
    with pytest.raises(ValueError, match=f"expected a tensor on {device}.*got one on meta"):
        module(torch.zeros(5, 3, device="meta"))

    both_sizes = f"(?s)(?=.*{module.params.numel()})(?=.*123)"
    wrong = torch.zeros(123, device=device)
    with pytest.raises(RuntimeError, match=both_sizes):
        module.load_state_dict({"params": wrong})
    with pytest.raises(ValueError, match=both_sizes):
        common.functional(module)(torch.zeros(5, 3, device=device), wrong)


@pytest.mark.parametrize(
    "option", [{"dtype": torch.int32}, {"dtype": "half"}, {"seed": -1}, {"seed": 1.5}]
)
def test_bad_options_are_explained(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}: expected"):
        tcnn.Encoding(3, common.SMOOTH, **option)


@every_kind
def test_shapes_on_the_meta_device(make):
    module = make("meta")
    assert module(torch.empty(5, 3, device="meta")).shape == (5, module.n_output_dims)


@pytest.mark.parametrize("how", ["argument", "context"])
def test_the_meta_device_draws_no_values(how, monkeypatch):
    monkeypatch.delattr(tinyenc._core.Model, "init_params")
    huge = {"otype": "Permuto", "log2_hashmap_size": 26}
    with torch.device("meta" if how == "context" else "cpu"):
        device = "meta" if how == "argument" else None
        module = tcnn.NetworkWithInputEncoding(3, 1, huge, common.MLP, device=device)
        convolution = tcnn.ContinuousConv(1, 1, device=device)
    module.reset_parameters()
    assert module.params.is_meta and module.params.numel() > 2**30
    assert convolution.kernel.is_meta
    module(torch.empty(5, 3, device="meta")).sum().backward()
    assert module.params.grad.shape == module.params.shape


def test_reset_parameters_fills_a_module_from_the_meta_device(device):
    def make(device):
        return tcnn.NetworkWithInputEncoding(3, 2, common.SMOOTH, common.MLP, 5, device=device)

    module, expected, x = make("meta").to_empty(device=device), make(device), points(5, 3)
    module.reset_parameters()
    assert torch.equal(module.params, expected.params)
    assert torch.equal(module(x.to(device)), expected(x.to(device)))

    config = {"use_dense_layer_for_center": True}
    convolution = tcnn.ContinuousConv(2, 3, config, device="meta").to_empty(device=device)
    for values in convolution.parameters():
        values.data.fill_(9)
    convolution.reset_parameters()
    assert 0 < convolution.kernel.abs().max() <= 0.05 and not convolution.bias.any()
    assert convolution.dense.weight.abs().max() <= (6 / (2 + 3)) ** 0.5  # Xavier's bound.


def test_hyperparams_are_those_of_the_numpy_api():
    config = {"encoding": common.SMOOTH, "network": common.MLP}
    assert common.model("cpu").hyperparams() == tinyenc.create_model(3, 2, config).hyperparams()
    assert common.encoding("cpu").hyperparams() == tinyenc.canonicalize(3, common.SMOOTH)


def test_a_changed_setting_holds_from_the_next_call(device):
    module, x = common.model(device), points(9, 3, device=device)
    first = module(x)
    module.max_level = 0.3
    assert_close(module(x), common.plain(module)(x.cpu(), module.params.cpu(), 0.3))
    module.max_level, module.dtype = None, torch.bfloat16
    assert module(x).dtype == torch.bfloat16
    module.dtype = None
    module.params.data = module.params.data.double()
    assert module(x).dtype == torch.float64
    assert_close(module(x), first)


def test_a_parametrized_module_runs_and_is_copied(device):
    module, x = common.model(device), points(9, 3, device=device)
    expected = common.functional(module)(x, module.params.tanh())
    torch.nn.utils.parametrize.register_parametrization(module, "params", torch.nn.Tanh())
    assert_close((module(x), copy.deepcopy(module)(x)), (expected, expected))


@every_kind
def test_autocast_with_a_gradient_scaler(make, device):
    module, x = make(device, None), points(256, 3, device=device)
    expected = torch.autograd.grad(module(x).float().square().mean(), module.params)[0]
    before = module.params.detach().clone()
    optimizer = torch.optim.SGD(module.parameters(), lr=1)
    scaler = common.gradient_scaler(device)
    for _ in range(16):  # The scaler skips steps until its scale fits.
        optimizer.zero_grad()
        with torch.autocast(device):
            y = module(x)
        scaler.scale(y.float().square().mean()).backward()
        scaler.step(optimizer)
        scaler.update()
        if not torch.equal(module.params, before):
            break
    assert y.dtype == module.dtype
    assert_close(before - module.params, expected, 1e-2)


@every_kind
def test_inference_mode(make, device):
    module, x = make(device, None), points(5, 3, device=device)
    with torch.inference_mode():
        module.max_level = 0.5
        y = module(x.clone())
        assert make(device, None)(x).shape == y.shape
    assert not y.requires_grad
    assert_close(step(module, x)[0], y)


def test_threads_share_a_module(device):
    module = common.model(device)
    batches = [points(500 + seed, 3, device=device, seed=seed) for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda x: step(module, x), batches))
    assert_close(found, [step(module, x) for x in batches])


def through_torch_save(module):
    torch.save(module, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), module.params.device, weights_only=False)


@every_kind
@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), through_torch_save]
)
def test_copies(make, duplicate, device):
    module, x = make(device, torch.float16), points(5, 3, device=device)
    module.max_level = 0.4
    twin = duplicate(module)
    assert type(twin) is type(module)
    assert twin.params.data_ptr() != module.params.data_ptr()
    assert_close(step(twin, x), step(module, x))


def test_a_copy_repeats_no_warning():
    with pytest.warns(tinyenc.ConfigWarning, match="include_xyz") as caught:
        module = tcnn.Encoding(3, samples.grid(include_xyz=True), device="cpu")
    assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        copy.deepcopy(module)(points(5, 3))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@needs_fork
def test_forked_data_loaders():
    module, batches = common.encoding("cpu").requires_grad_(False), points(2, 20_000, 3)
    expected = module(batches)

    def encode(x):
        torch.set_num_threads(2)
        return module(x)[-100:].numpy()

    loader = torch.utils.data.DataLoader(
        batches, None, collate_fn=encode, num_workers=1, multiprocessing_context="fork", timeout=60
    )
    assert_close([torch.from_numpy(y) for y in loader], expected[:, -100:].unbind())


def test_the_thread_count_reaches_the_core():
    before = torch.get_num_threads()
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            assert _tensors.current_call(torch.zeros(1))[4] == count
    finally:
        torch.set_num_threads(before)


def test_deterministic_algorithms_give_equal_bits(device):
    module, x = common.encoding(device), points(50_000, 3, device=device).requires_grad_()

    def gradients():
        (normals,) = torch.autograd.grad(module(x).sum(), x, create_graph=True)
        return *step(module, x), *torch.autograd.grad(normals.square().sum(), module.params)

    expected = gradients()
    torch.use_deterministic_algorithms(True)
    try:
        first, *others = [gradients() for _ in range(4)]
    finally:
        torch.use_deterministic_algorithms(False)
    assert_close(first, expected, 1e-3)
    assert all(torch.equal(a, b) for run in others for a, b in zip(first, run, strict=True))


def test_a_level_is_a_differentiable_and_writable_view(device):
    module = common.model(device)
    start, rows = 768 + 64 * 2, 344
    assert (module.levels[1].offset, module.level(1).shape) == (start, (rows, 2))
    module.level(1).sum().backward()
    assert module.params.grad.nonzero()[:, 0].tolist() == list(range(start, start + 2 * rows))

    module = common.encoding(device)
    with torch.no_grad():
        module.level(-1)[:] = torch.tensor([3.0, 4.0])
    assert_close(module(points(5, 3, device=device))[:, -2:], torch.tensor([[3, 4]] * 5))
    with pytest.raises(IndexError, match="level: expected an index below 4, got 4"):
        module.level(4)


@pytest.mark.parametrize("ratio", [None, 0, 0.3, torch.tensor(0.5), 1])
def test_max_level_holds_from_forward_to_backward(ratio, device):
    module, x = common.encoding(device), points(9, 3)
    dy, level = torch.ones(9, 8), ratio if ratio is None else float(ratio)
    expected = reference.evaluate(common.plain(module), x, module.params.cpu(), dy, x, None, level)
    module.max_level = ratio
    assert module.max_level == level
    y = module(x.to(device))
    module.max_level = 0.1
    y.sum().backward()
    assert_close((y, module.params.grad), (expected["y"], expected["dparams"]))
    with pytest.raises(TypeError, match="max_level: expected a number or None"):
        module.max_level = "0.5"
