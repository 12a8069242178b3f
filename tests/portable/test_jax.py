"""`tinyenc.jax.apply` under JAX's transformations, against the reference."""

import functools

import numpy as np
import pytest
import torch

import reference
import samples
import tinyenc
import tinyenc.torch
from cases import Case
from models.model_cases import FREQUENCY, SHAPES, ModelCase, mlp
from portable.in_jax import (
    CONFIG,
    MODEL,
    PARAMS,
    assert_close,
    jax,
    jit,
    native_calls,
    results,
    uniform,
)
from portable.recordings import NAMES, Recording, every_recording, exhaustive_but
from tinyenc.jax import apply

jnp = jax.numpy
REFERENCE = reference.build_model(3, 2, CONFIG)
field = functools.partial(apply, MODEL)
both_routes = pytest.mark.parametrize("portable", [False, True], ids=["native", "portable"])


@pytest.fixture(autouse=True)
def on_device(request):
    name = request.getfixturevalue("device") if "device" in request.fixturenames else "cpu"
    with jax.default_device(jax.devices(name)[0]):
        yield


def to_jax(tensor):
    return jnp.asarray(tensor.double().numpy(), str(tensor.dtype).removeprefix("torch."))


def to_torch(arrays):
    return {
        name: torch.from_numpy(np.asarray(each).astype(float)).to(getattr(torch, each.dtype.name))
        for name, each in arrays.items()
    }


@every_recording
def test_the_portable_route_gives_the_recorded_output(name):
    recording = Recording(name)
    function = jit(functools.partial(apply, recording.model, portable=True))
    recording.check({"y": function(recording.x, recording.params)}, ["y"])


@pytest.mark.parametrize(
    "name", exhaustive_but(NAMES, ["encodings/lod-soft-permuto", "networks/grid-then-mlp"])
)
def test_the_portable_route_gives_the_recorded_derivatives(name):
    recording = Recording(name)
    function = functools.partial(apply, recording.model, portable=True)

    def recorded(x, params, dy, v):
        if dy is None:
            return {"y": function(x, params)}
        found = results(function, x, params, dy, x if v is None else v)
        return {key: found[key] for key in recording.results}

    recording.check(jit(recorded)(recording.x, recording.params, recording.dy, recording.v))


@pytest.mark.parametrize("name", exhaustive_but(NAMES, ["encodings/grid-hash-3d-ngp"]))
def test_an_optimising_compiler_keeps_points_in_their_place(name, device):
    recording = Recording(name)
    found = jax.jit(functools.partial(apply, recording.model, portable=True))
    recording.check({"y": found(recording.x, recording.params)}, ["y"])


@pytest.mark.parametrize(
    "name", ["grid", "lod-soft", "empty", "frequency", "product", "domain", "planes"]
)
def test_an_encoding_has_native_derivatives(name, device):
    case = Case(*samples.SAMPLES[name])
    inputs = case.inputs()
    function = functools.partial(results, functools.partial(apply, case.enc))
    found = jit(function)(**jax.tree.map(to_jax, inputs))
    expected = case.expected(inputs)
    assert_close(found, {key: expected[key] for key in found}, 5e-5)


@pytest.mark.parametrize("portable", [False, True])
def test_a_box_far_from_zero_keeps_its_precision(portable):
    enc = tinyenc.create(1, samples.domain({"otype": "Identity"}, low=5e6 + 0.1, high=5e6 + 1.1))
    function = functools.partial(apply, enc, portable=portable)
    assert function(np.array([[5e6 + 0.3]])).item() == pytest.approx(0.2)
    assert jax.jit(function)(np.float32([[5e6 + 0.5]])).item() == pytest.approx(0.4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("shape", ["sdf", "bare"])
def test_a_model_has_native_derivatives_in_every_type(shape, dtype, device):
    case = ModelCase(*SHAPES[shape])
    inputs = case.inputs(dtype, moves_params=True)
    del inputs["u"]
    function = functools.partial(apply, case.model, dtype=str(dtype).removeprefix("torch."))
    with jax.enable_x64(dtype == torch.float64):
        found = to_torch(jit(functools.partial(results, function))(**jax.tree.map(to_jax, inputs)))
    assert found["y"].dtype == found["ddy"].dtype == dtype
    case.assert_close(found, case.expected(inputs), dtype)


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_network_that_is_streamed_only_for_its_tape_has_a_gradient(device):
    case = ModelCase(3, 2, FREQUENCY, mlp([128, 128], "Tanh"))
    inputs = case.inputs(torch.float32)
    x, params, dy = (to_jax(inputs[key]) for key in ("x", "params", "dy"))
    y, pull_back = jax.vjp(functools.partial(apply, case.model, dtype="float32"), x, params)
    found = to_torch(dict(zip(("y", "dx", "dparams"), (y, *pull_back(dy)), strict=True)))
    case.assert_close(found, case.expected(inputs), torch.float32)


def squared(f):
    return lambda *point: (f(*point) ** 2).sum()


def along_itself(lib, f):
    """The direction depends on the point too, so that every rule has all its terms."""
    return lambda x, p: lib.jvp(f, (x, p), (x * x, p * p))[1]


def descent(lib, f):
    def gradient(x, p):
        dx, dparams = lib.grad(squared(f), (0, 1))(x, p)
        return dx * (dparams * p).sum()

    return gradient


MODES = ["f", "r", "ff", "fr", "rf", "rr", "ffr", "rrr", "frf", "rfrr"]


@pytest.mark.parametrize("modes", exhaustive_but(MODES, ["ff", "fr", "rf", "rrr"]))
def test_forward_and_reverse_mode_nest_in_any_order(modes, device):
    def nested(lib, function):
        for mode in modes:
            function = {"f": along_itself, "r": descent}[mode](lib, function)
        return function

    config = {"encoding": samples.grid(interpolation="Smoothstep", n_levels=1)}
    config["network"] = {"n_hidden_layers": 0, "output_activation": "Tanh"}
    model, plain = tinyenc.create_model(1, 2, config), reference.build_model(1, 2, config)
    point = uniform(5, 1, dtype=float), uniform(model.n_params, dtype=float) / 8
    with jax.enable_x64():
        found = jit(nested(jax, functools.partial(apply, model)))(*point)
    assert_close(found, nested(torch.func, plain)(*map(torch.from_numpy, point)), 1e-9)


def test_only_the_work_that_is_asked_for_is_done(device):
    if jax.devices(device)[0] != jax.devices()[0]:
        pytest.skip("beside a GPU, the CPU may go without a tape")
    x = uniform(8, 3)

    def normals(p):
        return jax.grad(lambda x: field(x, p).sum())(x)

    def taped(*calls):
        return [" ".join(sorted([*call.split(), "tape"])) for call in calls]

    assert native_calls(field, x, PARAMS) == ["y"]
    assert native_calls(normals, PARAMS) == taped("y", "dx dy")
    assert native_calls(jax.grad(squared(field), 1), x, PARAMS) == taped("y", "dparams dy")
    eikonal = taped("y", "dx dy", "along_x dparams dy")
    assert native_calls(jax.grad(squared(normals)), PARAMS) == eikonal
    assert native_calls(jax.vmap(field, (0, None)), x, PARAMS) == ["y"]
    assert native_calls(functools.partial(field, portable=True), x, PARAMS) == []


BATCHINGS = {
    "points": lambda lib, f, x, p: lib.vmap(f, (1, None), 1)(x, p[0]),
    "tables": lambda lib, f, x, p: lib.vmap(f, (None, 0))(x, p),
    "both": lambda lib, f, x, p: lib.vmap(lib.grad(squared(f)))(x, p),
    "gradients": lambda lib, f, x, p: lib.vmap(lib.grad(squared(f), 1), (0, None))(x, p[0]),
    "hessians": lambda lib, f, x, p: lib.vmap(lib.hessian(f), (0, None))(x[0], p[0]),
    "jacobian": lambda lib, f, x, p: lib.jacrev(f, 1)(x[0], p[0]),
}


@pytest.mark.parametrize("name", BATCHINGS)
def test_vmap(name, device):
    point = uniform(2, 4, 3), np.stack([PARAMS, -PARAMS[::-1]])
    found = jit(functools.partial(BATCHINGS[name], jax, field))(*point)
    assert_close(found, BATCHINGS[name](torch.func, REFERENCE, *map(torch.from_numpy, point)))


def test_outside_jit_and_inside_scan_and_checkpoint(device):
    x = uniform(2, 4, 3)

    def scanned(p):
        part = jax.checkpoint(squared(field))
        return jax.lax.scan(lambda total, x: (total + part(x, p), None), 0.0, x)[0]

    expected = MODEL.backward(x, PARAMS, 2 * MODEL.forward(x, PARAMS)).dparams
    assert_close(jax.grad(scanned)(PARAMS), expected)
    with jax.disable_jit():
        assert_close(jax.grad(squared(field), 1)(x, PARAMS), expected)


@both_routes
@pytest.mark.parametrize("shape", [(3,), (0, 3), (2, 0, 3)])
def test_one_point_or_none(shape, portable, device):
    x, function = uniform(*shape), functools.partial(field, portable=portable)
    y, (_, dparams) = jit(jax.value_and_grad(squared(function), (0, 1)))(x, PARAMS)
    assert_close(y, squared(MODEL.forward)(x, PARAMS))
    assert_close(dparams, MODEL.backward(x, PARAMS, 2 * MODEL.forward(x, PARAMS)).dparams)


@both_routes
def test_max_level_may_be_a_number_or_traced(portable, device):
    x, params = uniform(9, 3), PARAMS.copy()
    params[MODEL.levels[2].offset :] = np.nan
    y = MODEL.forward(x, params, max_level=0.3)
    expected = (y**2).sum(), MODEL.backward(x, params, 2 * y, max_level=0.3)

    def step(ratio):
        function = functools.partial(field, max_level=ratio, portable=portable)
        return jax.value_and_grad(squared(function), (0, 1))(x, params)

    assert_close(jit(lambda: step(0.3))(), expected)
    assert_close(jit(step)(0.3), expected)


def test_parameters_of_16_bits_get_a_gradient_of_their_type(device):
    x = uniform(9, 3)
    found = jit(jax.grad(squared(field), 1))(x, PARAMS.astype(np.float16))
    assert found.dtype == np.float16
    assert_close(found, MODEL.backward(x, PARAMS, 2 * MODEL.forward(x, PARAMS)).dparams, 1e-3)


def test_a_deterministic_gradient_has_the_same_bits(device):
    step = jit(jax.grad(squared(functools.partial(field, deterministic=True)), 1))
    x = uniform(4096, 3)
    assert len({step(x, PARAMS).tobytes() for _ in range(3)}) == 1


@pytest.mark.cuda
def test_the_cpu_works_beside_a_gpu_whose_tape_differs():
    x, function = uniform(9, 3), functools.partial(field, dtype=np.float16)
    step = jax.jit(jax.grad(squared(function), 1))
    found = [step(*jax.device_put((x, PARAMS), jax.devices(name)[0])) for name in ("cpu", "cuda")]
    assert_close(*found, 1e-2)


def test_another_platform_gets_the_portable_route():
    step = jax.jit(jax.value_and_grad(squared(field), (0, 1))).trace(uniform(4, 3), PARAMS)
    for platform in "tpu", "rocm":
        text = step.lower(lowering_platforms=(platform,)).as_text()
        assert "stablehlo.gather" in text and "custom_call" not in text


@pytest.mark.parametrize("shape", ["n, 4, 3", "2, 4, 3"])
def test_an_exported_program_stands_alone_and_takes_any_batch(shape):
    def step(x, params):
        return field(x, params), jax.vmap(jax.grad(squared(field), 1), (0, None))(x, params)

    points = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), np.float32)
    exported = jax.export.export(jax.jit(step), platforms=["cpu", "cuda"])(points, PARAMS)
    assert "@tinyenc_" not in exported.mlir_module()
    x = uniform(2, 4, 3)
    assert_close(jit(exported.call)(x, PARAMS), jit(step)(x, PARAMS))


def test_checkpoints_move_between_the_frameworks(tmp_path):
    from flax import nnx

    from tinyenc.jax.flax import Module

    x, module = uniform(9, 3), Module(MODEL, seed=5, dtype=np.float16)
    assert_close(module.params[...], MODEL.init_params(5), 0)
    gradient = nnx.jit(nnx.grad(lambda module: module(x, dtype=np.float32).sum()))(module)
    module.params[...] -= gradient["params"][...]
    assert module(x).dtype == np.float16

    tinyenc.save(tmp_path / "jax.safetensors", module.model, module.params[...])
    other = tinyenc.torch.load(tmp_path / "jax.safetensors", device="cpu")
    assert_close(other(torch.from_numpy(x)).detach(), module(x, dtype=np.float32))
    other.save(tmp_path / "torch.safetensors")
    back = Module(*tinyenc.load_model(tmp_path / "torch.safetensors"))
    assert back.model == MODEL and np.array_equal(back.params[...], module.params[...])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"model": CONFIG}, TypeError, "model: expected a tinyenc.Encoding or Model, got dict"),
        ({"x": np.zeros((4, 2))}, ValueError, r"x: expected shape \[..., 3\], got \[4, 2\]"),
        ({"x": 1.0}, ValueError, r"x: expected shape \[..., 3\], got \[\]"),
        ({"x": np.zeros((4, 3), int)}, TypeError, "x: expected one of float16, .* got int32"),
        ({"params": None}, ValueError, r"params: expected \d+ values, got None"),
        ({"params": PARAMS[1:]}, ValueError, "params: expected shape"),
        ({"dtype": np.int8}, TypeError, "dtype: expected one of"),
        ({"loss_scale": 0}, ValueError, "loss_scale: expected a finite number above 0"),
        ({"max_level": np.ones(4)}, ValueError, "max_level: expected one number"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=message):
        apply(**{"model": MODEL, "x": uniform(4, 3), "params": PARAMS} | change)
