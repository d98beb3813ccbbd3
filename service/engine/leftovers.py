"""Temporary files and folders that a killed server leaves behind.

Their maker holds a lock on them, which ends with its process. That tells them from those of
another server that is still running.
"""

import fcntl
import os
import shutil
from contextlib import suppress
from pathlib import Path


def mark_in_use(descriptor: int) -> None:
    """Until the descriptor is closed."""
    with suppress(OSError):  # some file systems have no locks
        fcntl.flock(descriptor, fcntl.LOCK_EX)


def remove_if_abandoned(path: Path) -> None:
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        finally:
            os.close(descriptor)
