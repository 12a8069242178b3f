"""Losses, optimizers and the trainer, on NumPy arrays."""

__all__: list[str] = []  # `tinyenc` has the public names.
