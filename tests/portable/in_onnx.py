"""Runs ONNX files."""

import numpy as np
import pytest

from portable import tensorrt

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def run(path, x):
    """The outputs of a file, which must be valid and hold only operators that TensorRT has."""
    onnx.checker.check_model(str(path), full_check=True)
    proto = onnx.load(path, load_external_data=False)
    assert {node.domain for node in proto.graph.node} == {""} and not proto.functions
    assert not tensorrt.complaints(proto)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return session.run(None, {session.get_inputs()[0].name: np.asarray(x)})
