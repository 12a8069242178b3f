"""Random inputs for an encoding, and what the reference makes of them."""

import functools

import torch

import reference
import tinyenc
import vectors

# Relative to the largest value of a result. The 16-bit types add half a step of their own.
TOLERANCES = {
    torch.float64: 1e-11,
    torch.float32: 5e-5,
    torch.float16: 5e-5 + 2**-11,
    torch.bfloat16: 5e-5 + 2**-8,
}


def uniform(*shape, seed, low=-1.0, high=1.0):
    generator = torch.Generator().manual_seed(seed)
    return low + (high - low) * torch.rand(shape, dtype=torch.float64, generator=generator)


def rays(n_points, n_dims, seed=0):
    """Runs of 64 ordered samples between two uniform points: neighbours share coarse cells."""
    n_rays = -(-n_points // 64)
    start, end = uniform(2, n_rays, 1, n_dims, seed=seed, low=0)
    along = (torch.arange(64)[:, None] + uniform(n_rays, 64, 1, seed=seed + 1, low=0)) / 64
    return torch.lerp(start, end, along).flatten(0, 1)[:n_points]


def away_from_kinks(enc, x, step=2**-16, derivatives=True):
    """The points of `x` around which `enc` is smooth: rounding could put others on either side.

    A kink shows as a second difference far above the other points'. This knows no encoding's
    shape, so it serves new ones too.
    """
    drawn = {name: values.numpy() for name, values in inputs_for(enc, x.double()).items()}
    params, dy, v = drawn["params"], drawn["dy"], drawn["v"]
    centre = (drawn["x"] * 2**20).round() / 2**20  # A level ratio's float32 steps are then even.

    def results(points):
        yield enc.forward(points, params)
        if derivatives:
            yield enc.backward(points, params, dy, wrt="x").dx
            yield enc.double_backward(points, params, dy, v, wrt="x").dx

    at_centre = list(results(centre))
    roughness = torch.zeros(len(at_centre), len(x), dtype=torch.float64)
    for shift in step * torch.eye(enc.n_input_dims).numpy():
        around = zip(results(centre - shift), at_centre, results(centre + shift), strict=True)
        for total, (before, here, after) in zip(roughness, around, strict=True):
            total += torch.from_numpy(abs(before - 2 * here + after).sum(-1))
    noise = torch.tensor([[1e-10 * abs(result).max(initial=0)] for result in at_centre])
    is_smooth = (roughness <= 100 * roughness.nanmedian(-1, keepdim=True).values + noise).all(0)
    assert is_smooth.double().mean() > 0.8, "too many points look like kinks"
    return x[is_smooth]


def inputs_for(enc, x, params_dtype=None, output_dtype=None):
    """`x`, and random values for every other input of a call."""
    params_dtype, output_dtype = params_dtype or x.dtype, output_dtype or x.dtype
    return {
        "x": x,
        "params": uniform(enc.n_params, seed=1).to(params_dtype),
        "dy": uniform(len(x), enc.n_output_dims, seed=2).to(output_dtype),
        "v": uniform(*x.shape, seed=3).to(x.dtype),
        "w": uniform(enc.n_params, seed=4).to(params_dtype),
    }


def without(inputs, *names):
    return {name: values for name, values in inputs.items() if name not in names}


def assert_all_close(found, expected, compute_dtype=torch.float64):
    assert found, "nothing to compare"
    for name, values in found.items():
        tolerance = max(TOLERANCES[values.dtype], TOLERANCES[compute_dtype])
        vectors.assert_close(values.double(), expected[name], tolerance, name)


class Case:
    """An encoding beside its reference."""

    def __init__(self, n_input_dims, config, alignment=1):
        self.enc = tinyenc.create(n_input_dims, config, alignment=alignment)
        self.reference = reference.build(n_input_dims, config, alignment)

    def inputs(self, n_points=67, dtype=torch.float32, low=0.0, high=1.0, **dtypes):
        x = _smooth_points(self.enc, n_points, low, high)
        return inputs_for(self.enc, x.to(dtype, copy=True), **dtypes)

    def expected(self, inputs, max_level=None):
        arrays = {"v": torch.zeros_like(inputs["x"]), **inputs}
        results = reference.evaluate(self.reference, **arrays, max_level=max_level)
        return {**results, "tangent": results["ddy"]}

    def check(self, backend, inputs=None, **options):
        """Compares the back end with the reference, and returns its results."""
        inputs = inputs or self.inputs()
        found = backend.evaluate(self.enc, inputs, **options)
        assert_all_close(found, self.expected(inputs, options.get("max_level")), inputs["x"].dtype)
        return found


@functools.cache
def _smooth_points(enc, n_points, low, high):
    x = uniform(max(n_points, 64) * 5 // 4, enc.n_input_dims, seed=0, low=low, high=high)
    return away_from_kinks(enc, x)[:n_points]
