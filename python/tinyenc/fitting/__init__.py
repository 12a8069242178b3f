"""What `tinyenc.fit` is made of: its data, its default configs, its run and its pictures."""

__all__: list[str] = []  # `tinyenc` has the public name.
