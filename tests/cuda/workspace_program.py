"""Prints what each call takes on a stand-in GPU, and what `workspace_size` says, as JSON."""

import json

import tinyenc
from tinyenc import _core
from tinyenc._records import Call, Params, Request, View

NEVER_READ, F16, F32 = 1 << 20, _core.FLOAT16, _core.FLOAT32


class Asked(Exception):
    pass


def stop(n_bytes):
    raise Asked(n_bytes)


def view(n_points, width, dtype=F32, gap=0):
    return View(NEVER_READ, dtype, n_points, width, width + gap, 1)


def native_of(n_inputs, widths):
    config = {"encoding": {"otype": "Identity"}, "network": {"n_neurons": widths}}
    return tinyenc.create_model(n_inputs, 3, config)._native


def sizes(native, request, call):
    has_gradient = request.params.gradient != 0
    n_points = request.x.n_points
    promised = _core.workspace_size(native, request.operation, n_points, F32, has_gradient, call)
    try:
        _core.run(native, request, call, stop)
    except Asked as asked:
        return {"taken": asked.args[0], "promised": promised}


def with_a_tape(widths, dtype):
    native, call = native_of(32, widths), Call(0, network_dtype=dtype)
    layout = native.tape_layout(F32, call)
    params, tape = Params(NEVER_READ, F32, native.n_params), view(100, layout.width, layout.dtype)
    request = Request(_core.FORWARD, view(100, 32), params, y=view(100, 3), tape=tape)
    return sizes(native, request, call)


def with_strided_inputs(widths, dtype):
    native, call = native_of(32, widths), Call(1, deterministic=True, network_dtype=dtype)
    params = Params(NEVER_READ, F32, native.n_params, NEVER_READ)
    request = Request(_core.BACKWARD, view(2**18, 32, gap=1), params, dy=view(2**18, 3))
    return sizes(native, request, call)


found = [with_a_tape([192] * 2, F16), with_a_tape([256] * 2, F16), with_a_tape([128] * 2, F32)]
found += [with_strided_inputs([16] * 2, F16), with_strided_inputs([32], F32)]
print(json.dumps(found))
