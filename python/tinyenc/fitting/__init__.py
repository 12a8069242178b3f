"""What `tinyenc fit` is made of: its data, its default configs, its record and its pictures."""

__all__: list[str] = []  # The command is the public interface.
