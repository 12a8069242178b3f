"""Continuous convolution and its transpose. `tinyenc.torch` has the public names."""

__all__: list[str] = []
