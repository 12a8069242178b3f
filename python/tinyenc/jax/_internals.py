"""Every private interface of JAX that tinyenc uses, with its reason and its fallback."""

from __future__ import annotations

import pkgutil
from typing import Any

from jax import export
from jax.extend.core import Primitive


def ask_for_devices(primitive: Primitive) -> bool:
    """Has JAX name a program's devices while it lowers this primitive, and says whether it will.

    `custom_partitioning` needs them, and JAX cannot see that one is used inside a lowering rule.
    Without them, every device evaluates all the points, which is slower but gives the same values.
    """
    try:
        pkgutil.resolve_name("jax._src.dispatch:prim_requires_devices_during_lowering").add(
            primitive
        )
    except (ImportError, AttributeError):
        return False
    return True


def is_for_export(context: Any) -> bool:
    """Whether `jax.export` is what calls a lowering rule.

    Without this flag, only a symbolic shape gives it away, and JAX itself refuses our other calls.
    """
    parameters = getattr(context.module_context, "lowering_parameters", None)
    is_symbolic = any(map(export.is_symbolic_dim, context.avals_in[0].shape))
    return getattr(parameters, "for_export", is_symbolic)
