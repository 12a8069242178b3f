"""Calls of the core that XLA makes by itself, on its own buffers and stream."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tinyenc import _core
from tinyenc._records import Call
from tinyenc.jax._settings import Derivative, Settings

TYPES: dict[np.dtype[Any], int] = {
    np.dtype(np.float16): _core.FLOAT16,
    np.dtype(jnp.bfloat16): _core.BFLOAT16,
    np.dtype(np.float32): _core.FLOAT32,
    np.dtype(np.float64): _core.FLOAT64,
}

_TARGETS = {"cpu": "tinyenc_cpu", "cuda": "tinyenc_cuda"}
jax.ffi.register_ffi_target(_TARGETS["cpu"], _core.xla_handler(False), platform="cpu")
jax.ffi.register_ffi_target(_TARGETS["cuda"], _core.xla_handler(True), platform="CUDA")


def serves(derivative: Derivative, platform: str | None) -> bool:
    """The core has the output and the gradient, and the derivative of each along one direction."""
    return platform in _TARGETS and derivative.n_directions <= 1


def tape_layout(
    settings: Settings, real: np.dtype[Any], platform: str | None = None
) -> tuple[np.dtype[Any], int]:
    """The type and the width of the tape.

    While JAX traces, the platform is not known yet, so this assumes a GPU if there is one. A call
    that runs elsewhere after all goes without its tape.
    """
    platform = platform or ("cpu" if _first_gpu() is None else "cuda")
    layout = settings.model._native.tape_layout(TYPES[real], _call(settings, platform))
    return next(dtype for dtype in TYPES if TYPES[dtype] == layout.dtype), layout.width


def run(
    derivative: Derivative, platform: str, arrays: Sequence[Array], results: Sequence[Any]
) -> list[Array]:
    """`results` has the shape and the type of each array that the derivative gives."""
    settings, (x, params) = derivative.settings, arrays[:2]
    roles = [f"along_{role}" if direction else role for role, direction in derivative.takes]
    operands = dict(zip(roles, arrays, strict=True))
    wanted = dict(zip(derivative.gives, results, strict=True))
    outputs = dict(wanted)
    if "dparams" in outputs:  # The core sums in the type of x.
        outputs["dparams"] = jax.ShapeDtypeStruct(params.shape, x.dtype)
    for group in operands, outputs:
        if "tape" in group:
            layout = group["tape"].dtype, group["tape"].shape[-1]
            if layout != tape_layout(settings, x.dtype, platform):
                del group["tape"]

    # These are the numbers of `tinyenc::Operation`.
    operation = derivative.n_directions + 2 * derivative.is_gradient
    n_points, call = math.prod(x.shape[:-1]), _call(settings, platform)
    n_bytes = _core.workspace_size(
        settings.model._native, operation, n_points, TYPES[x.dtype], "dparams" in outputs, call
    )
    outputs["workspace"] = jax.ShapeDtypeStruct((n_bytes,), np.uint8)
    places = {role: np.int64(place) for place, role in enumerate([*operands, *outputs])}
    found = jax.ffi.ffi_call(_TARGETS[platform], list(outputs.values()))(
        *operands.values(), operation=np.int64(operation), **places, **_attributes(settings)
    )
    given = dict(zip(outputs, found, strict=True))
    return [
        given[role].astype(like.dtype) if role in given else jnp.zeros(like.shape, like.dtype)
        for role, like in wanted.items()
    ]


def _attributes(settings: Settings) -> dict[str, Any]:
    model = settings.model
    attributes = {
        "config": model._native.hyperparams,
        "n_inputs": np.int64(model.n_input_dims),
        "n_outputs": np.int64(model.n_output_dims),
        "alignment": np.int64(0 if model._native.layers else model._native.alignment),
        "network_dtype": np.int64(TYPES[settings.dtype]),
        "deterministic": np.int64(settings.deterministic),
        "loss_scale": np.float32(settings.loss_scale),
    }
    if model._native.is_from_origin:
        attributes["from_origin"] = np.int64(1)
    if settings.max_level is not None:
        attributes["max_level"] = np.float32(settings.max_level)
    return attributes


def _call(settings: Settings, platform: str) -> Call:
    # A process's GPUs are taken to be alike. The core refuses a workspace that is too small.
    device = _core.CPU if platform == "cpu" else _first_gpu() or 0
    return Call(
        device,
        deterministic=settings.deterministic,
        network_dtype=TYPES[settings.dtype],
        loss_scale=settings.loss_scale,
    )


@functools.cache
def _first_gpu() -> int | None:
    try:
        return int(jax.local_devices(backend="cuda")[0].local_hardware_id)
    except RuntimeError:  # This is how JAX says that it has no such back end.
        return None
