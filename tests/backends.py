"""Runs the core on any back end through raw addresses, and checks that it stays in its buffers.

Arrays have the names of `reference.evaluate`, and `tangent` is the result of `jvp`. `u` is the
direction in which dy moves.
"""

import itertools
import math
import os

import pytest
import torch

from tinyenc import _core
from tinyenc._records import Call, Direction, Params, Request, View

RESULTS = ("y", "tangent", "dx", "dparams", "ddx", "ddparams", "ddy")
# The results with a row for each point, and the input whose shape and type each has.
POINT_RESULTS = {"y": "dy", "tangent": "dy", "dx": "x", "ddx": "x", "ddy": "dy"}
DTYPES = {
    torch.float16: _core.FLOAT16,
    torch.bfloat16: _core.BFLOAT16,
    torch.float32: _core.FLOAT32,
    torch.float64: _core.FLOAT64,
}

# For n points of f features: (elements skipped in front, point stride, feature stride).
LAYOUTS = {
    "rows": lambda n, f: (0, f, 1),
    "columns": lambda n, f: (0, 1, n),
    "padded-rows": lambda n, f: (0, f + 16, 1),
    "unaligned": lambda n, f: (1, f, 1),
    "half-aligned": lambda n, f: (2, f, 1),
    "odd-rows": lambda n, f: (0, f + 3, 1),
    "odd-columns": lambda n, f: (3, 1, n + 5),
    "spaced": lambda n, f: (1, 3 * f + 1, 3),
    "reversed": lambda n, f: (0, -f, -1),
}

# Without PyTorch's allocator compute-sanitizer sees where a buffer ends, which a guard would hide.
GUARD = 0 if os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING") == "1" else 256


def view_of(tensor):
    matrix = torch.atleast_2d(tensor)
    return View(matrix.data_ptr(), DTYPES[matrix.dtype], *matrix.shape, *matrix.stride())


def same_bits(a, b):
    return a.numpy(force=True).tobytes() == b.numpy(force=True).tobytes()


class Buffer:
    """`values` on a device, in a layout, with `filler` around and between them."""

    def __init__(self, values, filler, device, layout):
        self._filler, self._shape = filler, values.shape
        matrix = torch.atleast_2d(values)
        skipped, *strides = LAYOUTS[layout](*matrix.shape)
        if values.dim() == 1:
            strides = [len(values), 1]
        if matrix.numel():  # An expanded tensor keeps its strides of zero.
            strides = [s if own else 0 for s, own in zip(strides, matrix.stride(), strict=True)]
        reaches = [max(n - 1, 0) * s for n, s in zip(matrix.shape, strides, strict=True)]
        stored = [n if s else min(n, 1) for n, s in zip(matrix.shape, strides, strict=True)]
        self._flips = [axis for axis in (0, 1) if strides[axis] < 0]
        self._window = (stored, [abs(s) for s in strides], GUARD + skipped)

        size = 2 * GUARD + skipped + sum(map(abs, reaches)) + 1
        host = torch.full((size,), filler, dtype=values.dtype)
        host.as_strided(*self._window).copy_(matrix[: stored[0], : stored[1]].flip(self._flips))
        self._memory = host.to(device)
        first = GUARD + skipped - sum(reaches[axis] for axis in self._flips)
        address = self._memory.data_ptr() + first * values.element_size()
        self.view = View(address, DTYPES[values.dtype], *matrix.shape, *strides)

    def take(self, name):
        """The values that are there now. The buffer is spent afterwards."""
        host = self._memory.cpu()
        window = host.as_strided(*self._window)
        values = window.flip(self._flips).reshape(self._shape).contiguous()
        window.fill_(self._filler)
        assert torch.equal(host, torch.full_like(host, self._filler)), f"wrote outside {name}"
        return values


class Backend:
    """A CPU path, or CUDA."""

    def __init__(self, name):
        self.name = name
        self.device = "cuda" if name == "cuda" else "cpu"

    def evaluate(self, enc, inputs, wanted=RESULTS, layouts=("rows",), add_to=None, **options):
        """The `wanted` results for CPU tensors, as CPU tensors. The arrays take `layouts` in turn.

        It computes in the type of `x`, and outputs have that of `dy`. Parameter gradients are
        added to `add_to`, if that is given.
        """
        layouts = itertools.cycle(layouts)
        # NaN marks what a call must not read and what it must overwrite. It would hide an
        # addition, so a number surrounds the results.
        buffers = {
            name: Buffer(values, math.nan, self.device, next(layouts))
            for name, values in inputs.items()
        }
        for name in wanted:
            if name in POINT_RESULTS:
                before = torch.full_like(inputs[POINT_RESULTS[name]], math.nan)
            elif add_to is None:
                before = torch.full((enc.n_params,), math.nan, dtype=inputs["x"].dtype)
            else:
                before = add_to
            buffers[name] = Buffer(before, 2**-10, self.device, next(layouts))
        views = {name: buffer.view for name, buffer in buffers.items()}
        self.run(enc, views, accumulate=add_to is not None, **options)
        return {name: buffers[name].take(name) for name in wanted}

    def run(
        self,
        enc,
        views,
        accumulate=False,
        max_level=None,
        deterministic=False,
        n_threads=0,
        network_dtype=torch.float32,
        loss_scale=128,
        taped=False,
    ):
        """Makes the calls that fill those of `views` that are results."""
        native, x, dy, v = enc._native, views["x"], views.get("dy"), views.get("v")
        address = {name: view.address for name, view in views.items()}
        table = views["params"]
        params = Params(table.address, table.dtype, table.n_features)
        direction = Direction(v, address.get("w", 0))
        where = (_core.CPU, 0)
        if self.device == "cuda":
            where = (torch.cuda.current_device(), torch.cuda.current_stream().cuda_stream)
        options = Call(
            *where, max_level, deterministic, n_threads, DTYPES[network_dtype], loss_scale
        )
        guards = []

        def allocate(size, start=GUARD + 1):
            """At an odd address, and NaN in every type."""
            scratch = torch.full((start + size + GUARD,), 255, dtype=torch.uint8).to(self.device)
            guards.extend([scratch[:start], scratch[start + size :]])
            return scratch[start:]

        tape = None
        if taped:
            layout = native.tape_layout(x.dtype, options)
            dtype, width = layout.dtype, layout.width
            size = x.n_points * width * {code: t.itemsize for t, code in DTYPES.items()}[dtype]
            tape = View(allocate(size, GUARD).data_ptr(), dtype, x.n_points, width, width, 1)

        def call(operation, gradient=None, **arrays):
            flat = params._replace(gradient=address.get(gradient, 0), accumulate=accumulate)
            request = Request(operation, x, flat, tape=tape, **arrays)
            _core.run(native, request, options, allocate)

        if "y" in views:
            call(_core.FORWARD, y=views["y"])
        if "tangent" in views:
            call(_core.JVP, direction=direction, y=views["tangent"])
        if views.keys() & {"dx", "dparams"}:
            call(_core.BACKWARD, "dparams", dy=dy, dx=views.get("dx"))
        if views.keys() & {"ddx", "ddparams", "ddy"}:
            direction = direction._replace(dy=views.get("u"))
            results = {"dx": views.get("ddx"), "y": views.get("ddy")}
            call(_core.DOUBLE_BACKWARD, "ddparams", direction=direction, dy=dy, **results)
        assert all((guard.cpu() == 255).all() for guard in guards), "wrote outside the workspace"


CPU_PATHS = _core.cpu_info()["paths"]


@pytest.fixture(autouse=True, scope="package")
def one_torch_thread():
    """The reference works on tiny tensors, where PyTorch's threads only get in the way."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(params=[*CPU_PATHS, pytest.param("cuda", marks=pytest.mark.cuda)])
def backend(request):
    before = _core.cpu_info()["path"]
    if request.param in CPU_PATHS:
        _core.set_cpu_path(request.param)
    yield Backend(request.param)
    _core.set_cpu_path(before)
