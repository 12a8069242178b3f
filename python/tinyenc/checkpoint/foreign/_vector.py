"""A foreign file's flat parameters, and finding them among whatever else it holds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tinyenc._arrays import Array
from tinyenc.checkpoint._errors import CheckpointError

MAX_DEPTH = 32
_MAX_LISTED = 40


class Vector(NamedTuple):
    values: Array
    dtype: str
    """The type in the file."""
    known_old: bool = False
    """Whether the file shows that it was written before tiny-cuda-nn 2.0."""
    optimizer: Any = None
    """The state that a trainer saved beside the parameters."""


def mappings(document: Any) -> Iterator[tuple[str, Mapping[Any, Any]]]:
    """Each mapping in a document, after a dotted path to it such as "pipeline.field."."""
    seen = set()  # A pickle can hold one object many times, or inside itself.

    def visit(value: Any, path: str, depth: int) -> Iterator[tuple[str, Mapping[Any, Any]]]:
        if depth > MAX_DEPTH or id(value) in seen:
            return
        seen.add(id(value))
        if isinstance(value, dict):
            yield path, value
        elif all(isinstance(item, int | float) for item in value[:8]):
            return  # JSON keeps a table as millions of numbers.
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, dict | list | tuple) and isinstance(key, str | int):
                yield from visit(item, f"{path}{key!s:.200}.", depth + 1)

    if isinstance(document, dict | list | tuple):
        yield from visit(document, "", 0)


def choose(sizes: Mapping[str, int], key: str | None) -> str:
    """The only name, or the one that `key` gives: whole or its end, with or without `.params`."""
    if key is None:
        matches = list(sizes)
    elif key in sizes:
        matches = [key]
    else:
        matches = [name for name in sizes if f".{name}".endswith((f".{key}", f".{key}.params"))]
    if len(matches) == 1:
        return matches[0]
    names = matches or list(sizes)
    listing = "".join(f"\n  {name}: {sizes[name]:,} values" for name in names[:_MAX_LISTED])
    if len(names) > _MAX_LISTED:
        listing += f"\n  and {len(names) - _MAX_LISTED:,} more"
    problem = "several sets of parameters" if matches else f"no parameters named {key!r}"
    raise CheckpointError(f"the file has {problem}; choose with key= from{listing}")
