"""Locks that a fork waits for.

Only the forking thread lives on in a child. If another one were in the middle of a step, the child
would have half of that step, and a lock that nothing will ever release.
"""

from __future__ import annotations

import os
import sys
import threading
import weakref
from contextlib import AbstractContextManager, ExitStack

_locks: weakref.WeakSet[AbstractContextManager[bool]] = weakref.WeakSet()
_registry = threading.RLock()
_forking = threading.local()


def fork_safe_lock() -> AbstractContextManager[bool]:
    """A reentrant lock, which no other thread holds at the moment of a fork."""
    lock = threading.RLock()
    with _registry:
        _locks.add(lock)
    return lock


def _take_all() -> None:
    _forking.held = ExitStack()
    _forking.held.enter_context(_registry)
    for lock in list(_locks):
        _forking.held.enter_context(lock)


def _release_all() -> None:
    _forking.held.close()


if sys.platform != "win32":
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
