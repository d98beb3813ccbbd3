"""Locks that are free in a forked child, where the thread that held them no longer exists."""

import os
import sys
import threading
import weakref

_LOCKS: "weakref.WeakSet[threading.Lock]" = weakref.WeakSet()


def new_lock() -> threading.Lock:
    lock = threading.Lock()
    _LOCKS.add(lock)
    return lock


def _release_all() -> None:
    for lock in _LOCKS:
        if lock.locked():
            lock.release()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_release_all)
