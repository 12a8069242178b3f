"""An input encoding, on NumPy arrays."""

from __future__ import annotations

from typing import Any

from tinyenc import _core
from tinyenc._function import Function
from tinyenc.config import _factory


class Encoding(Function):
    """An immutable function of inputs and parameters. `tinyenc.create` makes one.

    Inputs are [..., n_input_dims] and outputs [..., n_output_dims], with any strides; pass the
    transpose of a [features, points] array. A call computes in float64 if `x`, `params`, `dtype` or
    an array to write into is float64, and else in float32. Every call takes:

    - `max_level`: a hard level-of-detail ratio for every Grid and Permuto inside;
    - `deterministic`: the same bits on every run, which the CPU gives in any case;
    - `n_threads`: by default, one for each core.
    """

    __module__ = "tinyenc"
    __slots__ = ()

    def __init__(self, native: _core.Model, *misplaced: object) -> None:
        if misplaced or not isinstance(native, _core.Model):
            raise TypeError("an Encoding is made by tinyenc.create(n_input_dims, config)")
        self._native = native

    @property
    def alignment(self) -> int:
        """What the output was asked to be a multiple of."""
        return self._native.alignment

    def __getstate__(self) -> tuple[int, str, int]:
        return self.n_input_dims, self._native.hyperparams, self.alignment

    def __setstate__(self, state: tuple[int, str, int]) -> None:
        self._native = _from_canonical(*state)._native

    def __repr__(self) -> str:
        return self._described(f"Encoding {self.hyperparams()['otype']}")


def create(n_input_dims: int, config: Any, *, strict: bool = False, alignment: int = 1) -> Encoding:
    """Builds the encoding that a tiny-cuda-nn config describes.

    A bad config raises `ConfigError`. A doubtful one gives a `ConfigWarning`, or with `strict` an
    error. The output is padded to a multiple of `alignment`.
    """
    return Encoding(_factory.build(n_input_dims, config, strict=strict, alignment=alignment))


def canonicalize(n_input_dims: int, config: Any, *, strict: bool = False) -> dict[str, Any]:
    """The config with its defaults filled in, its aliases resolved and its unused keys dropped."""
    return create(n_input_dims, config, strict=strict).hyperparams()


def _from_canonical(n_input_dims: int, canonical: str, alignment: int) -> Encoding:
    """Rebuilds an encoding without repeating its warnings. Released pickles name this function."""
    return Encoding(_factory.build_silently(n_input_dims, canonical, alignment=alignment))
