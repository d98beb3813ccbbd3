"""Jobs that misbehave in ways that no request can be made to."""

import os
import signal
import time

from core_ops.kernels.jit import clock
from service.engine.pool.job import JobResult

LOADED = []


def load(body, name):
    LOADED.append(name)
    return JobResult(())


def loaded(body):
    return JobResult((), LOADED)


def freeze_while_compiling(body):
    with clock.compiling():
        os.kill(os.getpid(), signal.SIGSTOP)


def hoard(body, size):
    """Takes memory that it never claims."""
    pieces = []
    for _ in range(size >> 20):
        pieces.append(b"x" * 2**20)
        time.sleep(0.0005)
    return JobResult(())
