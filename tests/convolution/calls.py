"""Recorded and random calls of the operators, as keyword arguments."""

import json
import random

import numpy as np
import torch

import tinyenc.torch as tcnn
import vectors

MAPPINGS = ["ball_to_cube_radial", "ball_to_cube_volume_preserving", "identity"]
INTERPOLATIONS = ["linear", "linear_border", "nearest_neighbor"]
RESULTS = ["output", "grad_filters", "grad_inp_features"]


def operator(transposed):
    return tcnn.continuous_conv_transpose if transposed else tcnn.continuous_conv


def on(device, call):
    return {key: v.to(device) if isinstance(v, torch.Tensor) else v for key, v in call.items()}


def recorded(name):
    """Whether it is a transpose, the call, the gradient fed back, and the three results."""
    with np.load(vectors.DATA / "continuous-conv" / f"{name}.npz", allow_pickle=False) as file:
        arrays = dict(file)
    call = json.loads(str(arrays.pop("options")))
    results = [arrays.pop(key) for key in RESULTS]
    call |= {key: torch.from_numpy(array) for key, array in arrays.items()}
    return call.pop("op").endswith("transpose"), call, call.pop("grad_output"), results


def random_call(seed, transposed, dtype=torch.float32, shape=None, **options):
    """Any options, with edges that repeat, lie outside the extent, or are missing."""
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)

    def uniform(low, high, *size):
        return (low + (high - low) * torch.rand(size, generator=generator)).to(dtype)

    n_inp, n_out = rng.randint(33, 70), rng.randint(33, 70)
    shape = shape or [*rng.choices([1, 2, 3, 4], k=3), *rng.choices([1, 3, 8, 13, 32, 47], k=2)]
    counts = torch.tensor(
        [0, *rng.choices([0, 1, 2, 7, 32, 33, 70], [3, 3, 3, 9, 1, 1, 1], k=n_out)]
    )
    n_edges = int(counts.sum())
    n_extents = rng.choice([1, n_inp if transposed else n_out])
    optional = {
        "offset": uniform(-0.7, 0.7, 3),
        "neighbors_importance": uniform(0.2, 2, n_edges),
        "out_importance" if transposed else "inp_importance": uniform(
            -1, 2, n_out if transposed else n_inp
        ),
    }
    call = {
        "filters": uniform(-1, 1, *shape),
        "inp_features": uniform(-1, 1, n_inp, shape[3]),
        "inp_positions": uniform(0, 1, n_inp, 3),
        "out_positions": uniform(0, 1, n_out, 3),
        "extents": uniform(1, 2, n_extents, rng.choice([1, 3])),
        "neighbors_index": torch.randint(n_inp, (n_edges,), generator=generator, dtype=torch.int32),
        "neighbors_row_splits": counts.cumsum(0),
        "coordinate_mapping": MAPPINGS[seed % 3],
        "interpolation": INTERPOLATIONS[seed // 3 % 3],
        "align_corners": rng.random() < 0.5,
        "normalize": rng.random() < 0.5,
        "max_temp_mem_MB": rng.choice([0, 64]),
    }
    call |= {key: value for key, value in optional.items() if rng.random() < 0.6}
    return call | options, uniform(-1, 1, n_out, shape[4])


def results(transposed, call, dy, leaves=("filters", "inp_features")):
    """The output and the gradients of `leaves`, on the CPU."""
    call = call | {key: call[key].detach().requires_grad_() for key in leaves}
    y = operator(transposed)(**call)
    gradients = torch.autograd.grad(y, [call[key] for key in leaves], dy.to(y.device))
    return [tensor.detach().cpu() for tensor in (y, *gradients)]


def assert_close(found, expected, tolerance=1e-5):
    for name, one, other in zip(RESULTS[: len(found)], found, expected, strict=True):
        vectors.assert_close(one, other, tolerance, name)
