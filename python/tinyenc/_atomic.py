"""Writing a file so that it is either the old one or the whole new one."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a temporary file beside `path`, which takes its place if the block ends normally.

    As with `open`, a symbolic link is written through, and an existing file keeps its permissions.
    """
    target = Path(os.path.realpath(path))
    # Shortened, since the target's name may be as long as the file system allows.
    temporary = target.parent / f".{target.name[:40]}.{os.urandom(6).hex()}.tmp"
    try:
        if os.fspath(path).endswith(os.sep):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        old_mode = _mode_of_existing(target)
        temporary.touch(exist_ok=False)
        mode = temporary.stat().st_mode if old_mode is None else old_mode
        yield temporary
        # Opened only now, since some writers put a file of their own in the temporary one's place.
        with temporary.open("rb+") as file:
            with suppress(OSError):  # Not every file system has permissions.
                temporary.chmod(stat.S_IMODE(mode))
            os.fsync(file.fileno())
        temporary.replace(target)
    except BaseException as error:
        with suppress(OSError):
            temporary.unlink()
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(temporary)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    _sync_folder(target.parent)


def _mode_of_existing(target: Path) -> int | None:
    """Refuses what a rename would destroy though it was not meant to be replaced."""
    try:
        mode = target.stat().st_mode
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(mode):
        raise OSError(errno.EISDIR if stat.S_ISDIR(mode) else errno.EINVAL, "Not a regular file")
    if not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return mode


def _sync_folder(folder: Path) -> None:
    """Makes the rename survive a power cut, on the file systems that can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
