"""Writes an encoding or a model as a CUDA header, a Slang shader or an ONNX graph.

What is written runs without tinyenc and without Python.
"""

from tinyenc.export._cuda import cuda
from tinyenc.export._onnx import onnx
from tinyenc.export._slang import slang

__all__ = ["cuda", "onnx", "slang"]
