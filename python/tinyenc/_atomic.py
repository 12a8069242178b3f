"""Writing files so that a reader finds the old ones or the whole new ones."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from tinyenc import _core


@contextmanager
def replacing(path: str | os.PathLike[str], suffix: str | None = None) -> Iterator[Path]:
    """Yields an empty file beside `path`, which takes its place if the block ends normally.

    As with `open`, a symbolic link is written through, and an existing file keeps its permissions.
    The temporary files that killed writers left in the folder are removed. `suffix` is the usual
    one of the format that is written, and a name that promises another format is refused.
    """
    if suffix:
        _core.check_suffix(path, suffix)
    with replacing_together([path]) as (temporary,):
        yield temporary


@contextmanager
def replacing_together(paths: Sequence[str | os.PathLike[str]]) -> Iterator[list[Path]]:
    """The same for the files of one result: all of them are replaced, or none.

    Of two writers of the same result, one leaves all its files.
    """
    names = [os.fspath(path) for path in paths]
    with closing(_core.Replacement()) as replacement:
        temporaries = replacement.open(names)
        try:
            yield temporaries
        except OSError as error:
            # A failed write names no file, and a failed open names one that the user never gave.
            given = {None: names[0]} | dict(zip(map(str, temporaries), names, strict=True))
            if error.errno and error.filename in given:
                raise OSError(error.errno, error.strerror, given[error.filename]) from error
            raise
        replacement.commit()
