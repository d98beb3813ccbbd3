"""Time spent compiling, which no deadline should count."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Each is called with True when a thread starts to compile or load a kernel, and False after.
LISTENERS: list[Callable[[bool], None]] = []


class _Spent(threading.local):
    seconds = 0.0


_spent = _Spent()


def working_time() -> float:
    """A monotonic clock that stands still while this thread compiles."""
    return time.monotonic() - _spent.seconds


@contextmanager
def compiling() -> Iterator[None]:
    start = time.monotonic()
    for listener in LISTENERS:
        listener(True)
    try:
        yield
    finally:
        _spent.seconds += time.monotonic() - start
        for listener in LISTENERS:
            listener(False)
