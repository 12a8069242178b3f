"""Encodings and models as JAX functions, and in `tinyenc.jax.flax` as a module of Flax."""

import jax

if jax.__version_info__ < (0, 10):
    raise ImportError(f"tinyenc.jax: expected JAX 0.10 or later, got {jax.__version__}")

from tinyenc.jax._apply import apply

__all__ = ["apply"]
