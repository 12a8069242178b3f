"""Readers and writers for the files of tiny-cuda-nn, instant-ngp, nerfstudio and PyTorch."""

__all__: list[str] = []  # `tinyenc` has the public names.
