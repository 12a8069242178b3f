"""Importing this refuses an old PyTorch, before another module trips over what it lacks."""

import torch

# Only the first two numbers count, since a build of 2.1 from source calls itself "2.1.0a0".
if [int(number) for number in torch.__version__.split(".")[:2]] < [2, 1]:
    raise ImportError(
        f"tinyenc.torch needs PyTorch 2.1 or later, but {torch.__version__} is installed"
    )
