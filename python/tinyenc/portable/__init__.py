"""The portable route: every encoding and network in plain array operations.

It serves whatever the native kernels do not. PyTorch, JAX and the ONNX export each supply a
`Namespace`, and `_model.evaluate` does the rest from the core's description of a model.
"""

__all__: list[str] = []
