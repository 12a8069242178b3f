"""Takes an encoding or a model out of Python."""

from tinyenc.export._cuda import cuda
from tinyenc.export._onnx import onnx
from tinyenc.export._slang import slang

__all__ = ["cuda", "onnx", "slang"]
