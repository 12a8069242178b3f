"""An input encoding, on NumPy arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tinyenc import _core
from tinyenc._function import Function
from tinyenc.config import _factory
from tinyenc.config._diagnostics import warn


class Encoding(Function):
    """An input encoding: a function of points and parameters. `tinyenc.create` makes one.

    It is immutable and holds no parameters, so threads can share it. It compares, hashes and
    pickles as its config.

    Its calls run on the CPU. A call computes in float64 if `x`, `params`, `dtype` or an array to
    write into is float64, and else in float32. Float64 is many times slower, and NumPy makes it by
    default, so pass float32 points.

    Example:
        >>> encoding = tinyenc.create(2, {"otype": "Frequency", "n_frequencies": 4})
        >>> encoding.n_input_dims, encoding.n_output_dims, encoding.n_params
        (2, 16, 0)
    """

    __module__ = "tinyenc"
    __slots__ = ()

    def __init__(self, native: _core.Model, *misplaced: object) -> None:
        if misplaced or not isinstance(native, _core.Model):
            raise TypeError("an Encoding is made by tinyenc.create(n_input_dims, config)")
        self._native = native

    @property
    def alignment(self) -> int:
        """What `n_output_dims` was asked to be a multiple of."""
        return self._native.alignment

    def __getstate__(self) -> tuple[int, str, int]:
        return self.n_input_dims, self._native.hyperparams, self.alignment

    def __setstate__(self, state: tuple[int, str, int]) -> None:
        self._native = _from_canonical(*state)._native

    def __repr__(self) -> str:
        return self._repr(f"Encoding {self.hyperparams()['otype']}")


def create(n_input_dims: int, config: Any, *, strict: bool = False, alignment: int = 1) -> Encoding:
    """Builds the encoding that a tiny-cuda-nn config describes.

    Args:
        n_input_dims: The number of coordinates of a point.
        config: The encoding's config: a mapping such as `{"otype": "HashGrid"}`, or a model of
            `tinyenc.schemas`.
        strict: Whether a warning about the config counts as an error.
        alignment: The output is padded until its width is a multiple of this.

    Returns:
        An `Encoding`.

    Raises:
        ConfigError: The config is not valid. A doubtful one gives a `ConfigWarning`.

    Example:
        >>> tinyenc.create(3, {"otype": "HashGrid", "n_levels": 2})
        <tinyenc.Encoding Grid: 3 -> 4, 73,728 parameters>
    """
    if isinstance(config, Mapping) and "encoding" in config and "otype" not in config:
        warn('encoding: this looks like a whole config, so pass its section "encoding" instead')
    return Encoding(_factory.build(n_input_dims, config, strict=strict, alignment=alignment))


def canonicalize(n_input_dims: int, config: Any, *, strict: bool = False) -> dict[str, Any]:
    """Gives an encoding's config in its canonical form.

    That form has its defaults filled in, its aliases resolved and its unused keys dropped. The
    arguments and the errors are those of `create`.

    Returns:
        A new dict.

    Example:
        >>> tinyenc.canonicalize(3, {"otype": "sphericalharmonics"})
        {'otype': 'SphericalHarmonics', 'degree': 4}
    """
    return create(n_input_dims, config, strict=strict).hyperparams()


def _from_canonical(n_input_dims: int, canonical: str, alignment: int) -> Encoding:
    """Rebuilds an encoding without repeating its warnings. Released pickles name this function."""
    return Encoding(_factory.build_silently(n_input_dims, canonical, alignment=alignment))
