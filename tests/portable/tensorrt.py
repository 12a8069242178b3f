"""What TensorRT accepts of the ONNX operators that tinyenc may write.

The facts are those of docs/operators.md and of the importer in onnx/onnx-tensorrt, at its release
10.1. Look an operator up there before adding it. `Mod` is listed there and left out here, since it
is wrong for large integers: https://github.com/NVIDIA/TensorRT/issues/4702. `Div` is kept to reals
for fear of the same.
"""

REALS = {"FLOAT", "FLOAT16", "BFLOAT16"}
NUMBERS = REALS | {"INT32", "INT64"}
ANY = NUMBERS | {"BOOL"}

TYPES = {
    operator: types
    for types, operators in [
        (REALS, "Cos Div Exp Floor Gemm Log MatMul Reciprocal Round Sigmoid Sin Sqrt Tanh"),
        (NUMBERS, "Add Equal Greater Less Mul Neg ReduceSum Relu Sub"),
        (ANY, "Cast Concat Constant ConstantOfShape Expand Gather Identity Reshape Shape Slice"),
        (ANY, "Split Squeeze Transpose Unsqueeze Where"),
    ]
    for operator in operators.split()
}
ATTRIBUTES = {
    "Cast": {"to", "saturate"},
    "Concat": {"axis"},
    "Constant": {"value", "value_float", "value_floats", "value_int", "value_ints"},
    "ConstantOfShape": {"value"},
    "Gather": {"axis"},
    "Gemm": {"alpha", "beta", "transA", "transB"},
    "ReduceSum": {"keepdims", "noop_with_empty_axes"},
    "Reshape": {"allowzero"},
    "Shape": {"start", "end"},
    "Split": {"axis", "num_outputs"},
    "Transpose": {"perm"},
}
# The input that gives these operators their axes must be a constant.
AXES = {"ReduceSum": 1, "Slice": 3, "Squeeze": 1, "Unsqueeze": 1}
OPSETS = range(9, 21)
MAX_RANK = 8


def complaints(proto):
    import onnx

    graph = onnx.shape_inference.infer_shapes(proto).graph
    tensors = {v.name: v.type.tensor_type for v in (*graph.input, *graph.value_info, *graph.output)}
    types = {name: tensor.elem_type for name, tensor in tensors.items()}
    types |= {each.name: each.data_type for each in graph.initializer}
    types = {name: onnx.TensorProto.DataType.Name(code) for name, code in types.items()}
    constants = {each.name for each in graph.initializer}
    constants |= {node.output[0] for node in graph.node if node.op_type == "Constant"}

    found = {f"the type {each}" for each in set(types.values()) - ANY}
    found |= {f"the rank of {name}" for name, t in tensors.items() if len(t.shape.dim) > MAX_RANK}
    opsets = {each.version for each in proto.opset_import if not each.domain}
    found |= {f"opset {version}" for version in opsets if version not in OPSETS}
    for node in graph.node:
        operator, inputs = node.op_type, [name for name in node.input if name]
        found |= {f"{operator} on {types[name]}" for name in inputs or node.output} - {
            f"{operator} on {each}" for each in TYPES.get(operator, ())
        }
        attributes = {each.name for each in node.attribute} - ATTRIBUTES.get(operator, set())
        found |= {f"{operator} with {name}" for name in attributes}
        if operator in AXES and not constants.issuperset(inputs[AXES[operator] :][:1]):
            found.add(f"{operator} with axes that vary")
    return found
