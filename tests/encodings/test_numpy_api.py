import copy
import os
import pickle
import re
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import tinyenc
import vectors
from cases import Case, without
from samples import SAMPLES, grid


def as_arrays(inputs):
    return [inputs[name].numpy() for name in ("x", "params", "dy", "v")]


@pytest.fixture
def enc():
    return tinyenc.create(3, grid())


@pytest.fixture
def arrays():
    """x, params, dy and v, for 24 points."""
    return as_arrays(Case(3, grid()).inputs(24))


def every_result(enc, x, params, dy, v, **options):
    first = enc.backward(x, params, dy, **options)
    second = enc.double_backward(x, params, dy, v, **options)
    return {
        "y": enc.forward(x, params, **options),
        "tangent": enc.jvp(x, params, dx=v, **options),
        "dx": first.dx,
        "dparams": first.dparams,
        "ddx": second.dx,
        "ddparams": second.dparams,
        "ddy": second.dy,
    }


def assert_same(found, expected):
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values, name, strict=True)


def run_python(program):
    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], check=True, timeout=120)


@pytest.mark.parametrize("max_level", [None, 0.6])
def test_every_method_agrees_with_the_reference(case, dtype, max_level):
    inputs = case.inputs(dtype=dtype)
    x, params, dy, v = as_arrays(inputs)
    expected = case.expected(without(inputs, "w"), max_level)
    for name, found in every_result(case.enc, x, params, dy, v, max_level=max_level).items():
        assert found.dtype == x.dtype and found.flags.c_contiguous
        vectors.assert_close(found, expected[name], 5e-5, name)
    tangent = case.enc.jvp(x, params, dx=v, dparams=inputs["w"].numpy(), max_level=max_level)
    vectors.assert_close(tangent, case.expected(inputs, max_level)["tangent"], 5e-5)


@pytest.mark.parametrize("batch", [(), (0,), (1,), (2, 3, 4), (2, 0, 4)], ids=str)
def test_leading_axes(enc, arrays, batch):
    x, params, dy, v = arrays
    flat = [array[: int(np.prod(batch))] for array in (x, dy, v)]
    x, dy, v = (array.reshape(*batch, array.shape[-1]) for array in flat)
    expected = every_result(enc, flat[0], params, *flat[1:])
    for name in ("y", "tangent", "dx", "ddx", "ddy"):
        expected[name] = expected[name].reshape(*batch, expected[name].shape[-1])
    assert_same(every_result(enc, x, params, dy, v), expected)


def off_by_one_byte(array):
    memory = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    memory[...] = array
    return memory


def in_a_record(array):
    """Its strides are no multiple of its item size."""
    records = np.zeros(array.shape, [("value", array.dtype), ("flag", np.uint8)])
    records["value"] = array
    return records["value"]


STORAGE = {
    "fortran": np.asfortranarray,
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "every-other": lambda array: array.repeat(2, -1)[..., ::2],
    "big-endian": lambda array: array.astype(">f4"),
    "misaligned": off_by_one_byte,
    "record": in_a_record,
}


@pytest.mark.parametrize("store", STORAGE.values(), ids=STORAGE)
def test_arrays_stored_in_any_way(enc, arrays, store):
    expected = every_result(enc, *arrays)
    assert_same(every_result(enc, *map(store, arrays)), expected)

    x, params, dy, v = arrays
    out = {name: store(np.full_like(values, np.nan)) for name, values in expected.items()}
    assert enc.forward(x, params, out=out["y"]) is out["y"]
    assert enc.jvp(x, params, dx=v, out=out["tangent"]) is out["tangent"]
    first = enc.backward(x, params, dy, dx_out=out["dx"], dparams_out=out["dparams"])
    assert first.dx is out["dx"] and first.dparams is out["dparams"]
    outputs = {"dx_out": out["ddx"], "dparams_out": out["ddparams"], "dy_out": out["ddy"]}
    enc.double_backward(x, params, dy, v, **outputs)
    assert_same({name: values.astype(np.float32) for name, values in out.items()}, expected)

    enc.backward(x, params, dy, dparams_out=out["dparams"], accumulate=True)
    vectors.assert_close(out["dparams"], 2 * expected["dparams"], 1e-6)


def test_an_output_whose_leading_axes_do_not_merge(enc, arrays):
    x, params = arrays[0].reshape(4, 6, 3), arrays[1]
    canvas = np.zeros((4, 7, 10), np.float32)
    enc.forward(x, params, out=canvas[:, :6, 1:9])
    np.testing.assert_array_equal(canvas, np.pad(enc.forward(x, params), [(0, 0), (0, 1), (1, 1)]))


def test_an_output_may_be_an_input(enc, arrays):
    x, params, dy, _ = arrays
    expected = enc.backward(x, params, dy)
    enc.backward(x, params, dy, dx_out=x, dparams_out=params)
    assert_same({"dx": x, "dparams": params}, expected._asdict())


def test_inputs_may_be_read_only_or_lists(enc, arrays):
    x, params = arrays[:2]
    x.flags.writeable = params.flags.writeable = False
    vectors.assert_close(enc.forward(x.tolist(), params), enc.forward(x, params), 5e-5)


@pytest.mark.parametrize(
    ("x_type", "params_type", "asked", "given"),
    [
        ("f2", "f2", None, "f4"),
        ("f4", "f2", "f2", "f2"),
        ("f8", "f4", None, "f8"),
        ("f4", "f8", None, "f8"),
        ("f4", "f4", "f8", "f8"),
        ("f8", "f8", "f4", "f4"),
    ],
)
def test_the_widest_type_is_the_one_computed_in(enc, arrays, x_type, params_type, asked, given):
    x, params = arrays[0].astype(x_type), arrays[1].astype(params_type)
    widest = "f8" if "f8" in (x_type, params_type, asked) else "f4"
    expected = enc.forward(x.astype(widest), params.astype(widest)).astype(given)
    np.testing.assert_array_equal(enc.forward(x, params, dtype=asked), expected, strict=True)


@pytest.mark.parametrize("wrt", [(), "x", ["params"], {"dy"}, ("x", "dy")], ids=str)
def test_wrt_leaves_out_the_rest(enc, arrays, wrt):
    names = [wrt] if isinstance(wrt, str) else wrt
    everything = enc.double_backward(*arrays)
    asked = enc.double_backward(*arrays, wrt=wrt)
    for name, found, expected in zip(("x", "params", "dy"), asked, everything, strict=True):
        np.testing.assert_array_equal(found, expected if name in names else None)
    first = enc.backward(*arrays[:3], wrt=set(names) - {"dy"})
    assert [result is not None for result in first] == ["x" in names, "params" in names]


def test_an_encoding_without_parameters_takes_none():
    enc = tinyenc.create(2, {"otype": "Identity", "scale": 3})
    assert enc.forward([1.0, 2.0]).tolist() == [3, 6]
    gradients = enc.backward([1.0, 2.0], None, [1.0, -1.0])
    assert gradients.dx.tolist() == [3, -3] and gradients.dparams.shape == (0,)


X, DY, PARAMS = np.zeros((5, 3), "f4"), np.zeros((5, 8), "f4"), np.zeros(2864, "f4")
GOOD = {
    "forward": {"x": X, "params": PARAMS},
    "jvp": {"x": X, "params": PARAMS},
    "backward": {"x": X, "params": PARAMS, "dy": DY},
    "double_backward": {"x": X, "params": PARAMS, "dy": DY, "v": X},
    "init_params": {},
}
FLOATS = "expected float16, float32 or float64"


@pytest.mark.parametrize(
    ("method", "bad", "message"),
    [
        ("forward", {"x": X.T}, "x: expected shape [..., 3], got [3, 5]"),
        ("forward", {"x": 1.0}, "x: expected shape [..., 3], got []"),
        ("forward", {"params": None}, "params: expected 2864 values, got None"),
        ("forward", {"params": PARAMS[1:]}, "params: expected shape [2864], got [2863]"),
        ("forward", {"out": DY[1:]}, "out: expected shape [5, 8], got [4, 8]"),
        ("forward", {"out": np.broadcast_to(DY, (5, 8))}, "out: expected a writable array"),
        ("forward", {"n_threads": 0}, "n_threads: expected a positive integer or None, got 0"),
        ("jvp", {"dx": X[1:]}, "dx: expected shape [5, 3], got [4, 3]"),
        ("jvp", {"dparams": PARAMS[2:]}, "dparams: expected shape [2864], got [2862]"),
        ("backward", {"dy": X}, "dy: expected shape [5, 8], got [5, 3]"),
        ("backward", {"dx_out": DY}, "dx_out: expected shape [5, 3], got [5, 8]"),
        ("backward", {"dparams_out": X[0]}, "dparams_out: expected shape [2864], got [3]"),
        ("backward", {"wrt": "dy"}, "wrt: expected any of 'x', 'params', got 'dy'"),
        ("backward", {"wrt": "params", "dx_out": X}, "wrt: expected 'x'"),
        ("backward", {"accumulate": True}, "dparams_out: expected an array to accumulate into"),
        ("double_backward", {"v": DY}, "v: expected shape [5, 3], got [5, 8]"),
        ("double_backward", {"dy_out": X}, "dy_out: expected shape [5, 8], got [5, 3]"),
        ("init_params", {"seed": -1}, "seed: expected an integer from 0 to 2^64 - 1, got -1"),
    ],
)
def test_a_wrong_value_says_what_was_expected_and_found(enc, method, bad, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        getattr(enc, method)(**GOOD[method] | bad)


@pytest.mark.parametrize(
    ("method", "bad", "message"),
    [
        ("forward", {"x": X.astype("i4")}, f"x: {FLOATS}, got int32"),
        ("forward", {"params": PARAMS.astype("c8")}, f"params: {FLOATS}, got complex64"),
        ("forward", {"dtype": "u1"}, f"{FLOATS}, got uint8"),
        ("forward", {"out": DY.tolist()}, "out: expected a NumPy array, got list"),
        ("forward", {"out": DY, "dtype": "f2"}, "out: expected float16, got float32"),
        ("backward", {"dy": DY.astype(bool)}, f"dy: {FLOATS}, got bool"),
        ("backward", {"dx_out": X.astype("i8")}, f"dx_out: {FLOATS}, got int64"),
    ],
)
def test_a_wrong_type_says_what_was_expected_and_found(enc, method, bad, message):
    with pytest.raises(TypeError, match=re.escape(message)):
        getattr(enc, method)(**GOOD[method] | bad)


def test_levels_describe_the_tables(enc):
    assert [(level.resolution, level.rows, level.offset, level.hashed) for level in enc.levels] == [
        (4, 64, 0, False),
        (7, 344, 128, False),
        (12, 512, 816, True),
        (20, 512, 1840, True),
    ]
    assert [level.scale for level in enc.levels] == pytest.approx([3, 5.8, 10.56, 18.652])
    assert {level.resolution for level in tinyenc.create(*SAMPLES["permuto"]).levels} == {None}


def test_levels_tile_the_parameters(case):
    ends = [level.offset + level.rows * level.n_features for level in case.enc.levels]
    assert [0, *ends] == [*(level.offset for level in case.enc.levels), case.enc.n_params]


@pytest.mark.parametrize("name", SAMPLES)
def test_pickles_and_copies(name):
    case = Case(*SAMPLES[name], alignment=16)
    arrays = as_arrays(case.inputs())
    for twin in (pickle.loads(pickle.dumps(case.enc)), copy.deepcopy(case.enc)):
        assert twin == case.enc and hash(twin) == hash(case.enc)
        assert twin != tinyenc.create(*SAMPLES[name])
        assert_same(every_result(twin, *arrays), every_result(case.enc, *arrays))


def test_is_immutable(enc):
    enc.hyperparams()["n_levels"] = 1
    assert enc.hyperparams()["n_levels"] == 4
    with pytest.raises(AttributeError):
        enc.n_params = 1


def test_threads_share_an_encoding():
    case = Case(*SAMPLES["product"])
    x, params, dy, v = as_arrays(case.inputs())
    x, dy, v = (np.tile(array, (100, 1)) for array in (x, dy, v))

    def work(index):
        return every_result(case.enc, x + index / 100, params, dy, v, n_threads=1 + index % 3)

    with ThreadPoolExecutor(4) as pool:
        for index, found in enumerate(pool.map(work, range(12))):
            assert_same(found, work(index))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_a_call_can_encode():
    run_python("""
        import os, signal, threading
        import numpy as np, tinyenc

        enc = tinyenc.create(3, {"otype": "HashGrid", "log2_hashmap_size": 12})
        x, params = np.random.default_rng(0).random((20000, 3), np.float32), enc.init_params()
        expected = enc.forward(x, params, n_threads=4)
        done = threading.Event()

        def keep_busy():
            while not done.is_set():
                enc.forward(x, params, n_threads=4)

        thread = threading.Thread(target=keep_busy)
        thread.start()
        statuses = []
        for _ in range(5):
            if (child := os.fork()) == 0:
                signal.alarm(20)
                os._exit(int(not np.array_equal(enc.forward(x, params, n_threads=4), expected)))
            statuses.append(os.waitpid(child, 0)[1])
        done.set()
        thread.join()
        assert statuses == [0] * 5, statuses
    """)


def test_other_threads_run_during_a_call():
    run_python("""
        import threading
        import numpy as np, tinyenc

        enc = tinyenc.create(3, {"otype": "HashGrid", "log2_hashmap_size": 12})
        x, params = np.zeros((2**18, 3), np.float32), enc.init_params()
        y = np.full((len(x), 32), np.nan, np.float32)
        thread = threading.Thread(target=lambda: enc.forward(x, params, out=y, n_threads=1))
        thread.start()
        saw_it_half_done = False
        while thread.is_alive():
            first, last = y[0, 0].item(), y[-1, -1].item()
            # With the GIL held, a call could fall between the reads only the other way round.
            saw_it_half_done |= first == first and last != last
        assert saw_it_half_done
    """)


def test_needs_no_torch_and_no_numpy_until_there_are_arrays():
    run_python("""
        import sys
        sys.modules["torch"] = None
        import tinyenc

        enc = tinyenc.create(2, {"otype": "HashGrid", "n_levels": 2})
        assert enc.levels and enc.hyperparams() and repr(enc)
        assert not {"numpy", "pydantic"} & sys.modules.keys()
        assert enc.forward([[0.5, 0.5]], enc.init_params()).shape == (1, 4)
    """)


@pytest.mark.unsanitized(reason="UBSan sees a null reference where a thread's exit is caught")
def test_a_daemon_thread_may_be_in_a_call_at_exit():
    program = """
        import threading, time, numpy, tinyenc
        enc, x = tinyenc.create(3, {"otype": "Frequency"}), numpy.zeros((20000, 3), "f4")
        def work():
            while True:
                enc.forward(x, n_threads=1)
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)
    """
    assert subprocess.run([sys.executable, "-c", textwrap.dedent(program)]).returncode == 0


def test_every_thread_flushes_denormals_as_the_caller_does(enc):
    x = np.random.default_rng(0).random((20000, 3), np.float32)
    params, dy = enc.init_params(), np.full((len(x), enc.n_output_dims), 1e-37, np.float32)
    enc.forward(x, params, n_threads=2)
    torch.set_flush_denormal(True)
    try:
        one, two = (enc.backward(x, params, dy, n_threads=n).dparams for n in (1, 2))
    finally:
        torch.set_flush_denormal(False)
    assert one.tobytes() == two.tobytes()


def test_a_direction_is_not_rounded_to_the_type_of_the_table(enc, arrays):
    x, params = arrays[:2]
    direction = np.full(enc.n_params, 1e-9, np.float32)
    tangent = enc.jvp(x, params.astype(np.float16), dparams=direction)
    np.testing.assert_allclose(tangent, 1e-9, rtol=1e-5)


def test_a_float64_array_to_write_into_is_computed_in_float64(enc, arrays):
    x, params, dy, _ = arrays
    found = enc.backward(x, params, dy, dx_out=np.empty(x.shape)).dx
    np.testing.assert_array_equal(found, enc.backward(x.astype(np.float64), params, dy).dx)


def test_accumulating_needs_a_parameter_gradient(enc, arrays):
    x, params, dy, _ = arrays
    with pytest.raises(ValueError, match="dparams_out: expected an array"):
        enc.backward(x, params, dy, wrt="x", dx_out=np.zeros_like(x), accumulate=True)


def test_the_constructor_points_to_create():
    with pytest.raises(TypeError, match=r"tinyenc\.create"):
        tinyenc.Encoding(3, grid())
