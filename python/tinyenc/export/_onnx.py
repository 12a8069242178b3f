"""A model as an ONNX file of standard operators."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tinyenc import _core
from tinyenc._checks import level_ratio
from tinyenc._model import AnyModel, check_model
from tinyenc.export._files import Export, File, as_exported, write_together

# NumPy, pydantic and onnx are slow to import, so each function imports what it needs of them.
if TYPE_CHECKING:
    from numpy.typing import NDArray
    from onnx import ModelProto, TensorProto

    from tinyenc.export._onnx_graph import Value

# An ONNX file cannot reach 2 GiB. This leaves room for the operators.
MAX_INLINE_BYTES = 2**31 - 2**24
# A runtime can map an external array into memory if it starts at a multiple of this.
_EXTERNAL_ALIGNMENT = 2**16
# Shapes and axes must stay in the file itself, where shape inference reads them.
_MIN_EXTERNAL_BYTES = 1024


def onnx(
    path: str | os.PathLike[str],
    model: AnyModel,
    params: Any = None,
    *,
    max_level: float | None = None,
) -> list[Path]:
    """Writes a model as an ONNX graph of standard operators, which runs without tinyenc.

    The graph maps the input "x", [points, n_input_dims], to the output "y",
    [points, n_output_dims]. Both are float32, with any number of points.

    Args:
        path: The file to write. Its folder is created if need be.
        model: A `Model` or an `Encoding`.
        params: Its [n_params] parameters, as an array or a tensor. It may be None if it has none.
        max_level: The ratio of the levels that are on, as in `Encoding.forward`.

    Returns:
        The paths of the files. Past 2 GB the parameters go into a second file, whose name is that
        of the first with `.data` added.

    Raises:
        ModuleNotFoundError: The package `onnx` is not installed.
        ValueError: `params` has the wrong shape, or there are 2^31 of them or more.
        TypeError: `model` is not a model, or `params` is not floating-point.
        OSError: A file cannot be written.

    Examples:
        >>> model = tinyenc.create_model(3, 1, {"encoding": {"otype": "OneBlob"}, "network": {}})
        >>> paths = tinyenc.export.onnx("sdf.onnx", model, model.init_params())
        >>> [path.name for path in paths]
        ['sdf.onnx']
    """
    return write_together(planned(path, model, max_level).files_of(params))


def planned(
    path: str | os.PathLike[str], model: AnyModel, max_level: float | None = None
) -> Export:
    from tinyenc.portable import _model

    check_model("model", model)
    _model.check(model)
    _core.check_suffix(path, ".onnx")
    if importlib.util.find_spec("onnx") is None:
        raise ModuleNotFoundError("an ONNX export needs: pip install onnx", name="onnx")
    is_large = 4 * model.n_params > MAX_INLINE_BYTES
    paths = [Path(path), Path(f"{os.fspath(path)}.data")][: 1 + is_large]

    def files_of(params: Any) -> list[File]:
        exported, values = as_exported(model, params)
        output = _record_graph(exported, values, max_level)
        data_file = _DataFile(paths[1]) if is_large else None
        graph = File(paths[0], [_model_proto(exported, output, data_file).SerializeToString()])
        return [graph] if data_file is None else [graph, File(data_file.path, data_file.pieces)]

    return Export(paths, files_of)


class _DataFile:
    """Collects the arrays of a graph that is too large to hold them itself."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.pieces: list[bytes | memoryview] = []
        self._size = 0

    def append(self, values: memoryview) -> int:
        """Returns the offset in the file at which the values start."""
        padding = bytes(-self._size % _EXTERNAL_ALIGNMENT)
        offset = self._size + len(padding)
        self.pieces += [padding, values]
        self._size = offset + values.nbytes
        return offset


def _record_graph(model: AnyModel, params: Any, max_level: float | None) -> Value:
    import numpy as np

    from tinyenc.export._onnx_graph import Recorder, Value
    from tinyenc.portable._model import evaluate

    xp: Any = Recorder()
    x = Value(np.float32)
    level = None if max_level is None else xp.reals(level_ratio(max_level))
    y: Value = evaluate(xp, model, x, xp.reals(params), level)
    return y


def _model_proto(model: AnyModel, output: Value, data_file: _DataFile | None) -> ModelProto:
    from onnx import TensorProto, helper

    from tinyenc.export._onnx_graph import OPSET, needed_for

    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["points", width])
        for name, width in (("x", model.n_input_dims), ("y", model.n_output_dims))
    )
    proto = helper.make_model_gen_version(
        helper.make_graph([], "tinyenc", [x], [y]),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="tinyenc",
        producer_version=_core.__version__,
    )
    helper.set_model_props(proto, {"tinyenc.config": model._native.hyperparams})
    names: dict[int, str] = {}
    constants: dict[object, str] = {}
    for value in needed_for(output):
        name = "y" if value is output else f"{value.operator or 'constant'}_{len(names)}"
        if (array := value.constant) is not None:
            # A hash uses the same few numbers thousands of times.
            key = (array.dtype, array.tobytes()) if array.ndim == 0 else name
            if constants.setdefault(key, name) == name:
                _fill(proto.graph.initializer.add(name=name), array, data_file)
            name = constants[key]
        elif value.operator is not None:
            inputs = [names[each.serial_number] for each in value.inputs]
            # ONNX Runtime 1.18 names what it fuses after the nodes, so each needs its own name.
            node = helper.make_node(value.operator, inputs, [name], name, **value.attributes)
            proto.graph.node.append(node)
        else:
            name = "x"
        names[value.serial_number] = name
    return proto


def _fill(tensor: TensorProto, array: NDArray[Any], data_file: _DataFile | None) -> None:
    from onnx import helper

    tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor.dims.extend(array.shape)
    stored = array.astype(array.dtype.newbyteorder("<"), order="C", copy=False)
    if data_file is None or array.nbytes < _MIN_EXTERNAL_BYTES:
        tensor.raw_data = stored.tobytes()
        return
    tensor.data_location = tensor.EXTERNAL
    offset = data_file.append(stored.data)
    place = {"location": data_file.path.name, "offset": offset, "length": array.nbytes}
    for key, entry in place.items():
        tensor.external_data.add(key=key, value=str(entry))
