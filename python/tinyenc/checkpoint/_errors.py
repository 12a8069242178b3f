"""How the readers say what is wrong with a file."""

from __future__ import annotations

import os
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from tinyenc.config._diagnostics import ConfigError, printable_lines

if TYPE_CHECKING:
    from pydantic import BaseModel

_Fields = TypeVar("_Fields", bound="BaseModel")


class CheckpointError(ValueError):
    """Raised for a file that is damaged, is not a checkpoint, or does not fit its config.

    It is a `ValueError`, and its message starts with the name of the file.

    Examples:
        >>> tinyenc.save("blob.safetensors", tinyenc.create(3, {"otype": "OneBlob"}))
        >>> try:
        ...     tinyenc.load("blob.safetensors", n_input_dims=2)
        ... except tinyenc.CheckpointError as error:
        ...     print(error)
        blob.safetensors: n_input_dims: 2 was given, but the file has 3
    """

    __module__ = "tinyenc"

    def __str__(self) -> str:
        return printable_lines(super().__str__())  # It may quote names from the file.


@contextmanager
def naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Starts the message of a `CheckpointError` with the file's name."""
    try:
        yield
    except CheckpointError as error:
        error.args = (f"{os.fspath(path)}: {error}",)
        raise


@contextmanager
def config_from_file() -> Iterator[None]:
    """Makes a bad config the fault of the file that holds it, and not of the caller."""
    try:
        yield
    except ConfigError as error:
        raise CheckpointError(f"the config in the file is not valid: {error}") from error


def parse(model: type[_Fields], value: object, path: str) -> _Fields:
    """Checks a part of a file against a pydantic model."""
    from pydantic import ValidationError

    try:
        return model.model_validate(value, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, filter(lambda part: part != "", (path, *first["loc"]))))
        problem = first["msg"].replace("Input should be", "expected")
        found = "" if first["type"] == "missing" else f", got {reprlib.repr(first['input'])}"
        raise CheckpointError(f"{where}: {problem}{found}") from None
