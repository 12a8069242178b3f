"""What the tests of `tinyenc.jax` share."""

import functools
import re

import numpy as np
import pytest

import samples
import tinyenc
import vectors

jax = pytest.importorskip("jax")

SMOOTH = samples.grid(interpolation="Smoothstep")
CONFIG = {
    "encoding": SMOOTH,
    "network": {"n_neurons": [16], "activation": "Tanh", "use_bias": True},
}
MODEL = tinyenc.create_model(3, 2, CONFIG)
PARAMS = vectors.params(MODEL.n_params) / 2

# Compiling takes far longer than running these programs.
_QUICKLY = {"xla_backend_optimization_level": 0}
if jax.__version_info__ < (0, 11):
    _QUICKLY["xla_cpu_use_fusion_emitters"] = False
jit = functools.partial(jax.jit, compiler_options=_QUICKLY)


def uniform(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).random(shape).astype(dtype)


def assert_close(found, expected, tolerance=2e-5):
    for pair in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        vectors.assert_close(*(np.asarray(each).astype(float) for each in pair), tolerance)


def results(function, x, params, dy, v, w=None):
    """Those of `reference.evaluate`."""
    w = jax.numpy.zeros_like(params) if w is None else w

    def gradients(x, params, dy):
        return jax.vjp(function, x, params)[1](dy)

    (dx, dparams), pull_back = jax.vjp(gradients, x, params, dy)
    second = dict(zip(("ddx", "ddparams", "ddy"), pull_back((v, w)), strict=True))
    return {"y": function(x, params), "dx": dx, "dparams": dparams, **second}


def native_calls(function, *arguments):
    """The arrays of each call of the core in a program, besides x, the parameters and scratch."""
    text = jax.jit(function).lower(*arguments).as_text()
    roles = r"\b(along_x|along_params|dy|tape|y|dx|dparams) = \d+ : i64"
    calls = re.findall(r"custom_call @tinyenc_c.*", text)
    return [" ".join(sorted(re.findall(roles, call))) for call in calls]
