"""Takes an encoding out of Python."""

from tinyenc.export._slang import slang

__all__ = ["slang"]
