"""Configs on their way to the C++ factory, and what the factory says of them and of itself."""

__all__: list[str] = []  # `tinyenc` has the public names.
