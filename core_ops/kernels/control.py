"""The tests that choose a branch and that end a loop."""

import sys
import time

import numpy as np
from numba import types

from core_ops.kernels.jit import In1, Out1, inline, kernel

# The words of a loop's clock. The first two are C's `timespec`, and the last is for Python.
_SECONDS, _NANOSECONDS, _NEXT_CHECK, DEADLINE, CLOCK_WORDS = range(5)

_BETWEEN_CHECKS = 2_000_000  # nanoseconds

if sys.platform == "win32":
    _milliseconds = types.ExternalFunction("GetTickCount64", types.int64())

    @inline
    def _now(clock: Out1[np.int64]) -> int:
        return int(_milliseconds() * 10**6)

else:
    _MONOTONIC = time.CLOCK_MONOTONIC
    _get_time = types.ExternalFunction("clock_gettime", types.intc(types.intc, types.voidptr))

    @inline
    def _now(clock: Out1[np.int64]) -> int:
        _get_time(_MONOTONIC, clock.ctypes)
        return int(clock[_SECONDS] * 10**9 + clock[_NANOSECONDS])


@kernel
def is_false(truth: In1[np.uint8]) -> bool:
    return bool(truth[0] == 0)


@kernel
def start_clock(clock: Out1[np.int64]) -> None:
    clock[_NEXT_CHECK] = _now(clock) + _BETWEEN_CHECKS
    clock[DEADLINE] = 0


@kernel
def is_check_due(clock: Out1[np.int64]) -> bool:
    now = _now(clock)
    if now < clock[_NEXT_CHECK]:
        return False
    clock[_NEXT_CHECK] = now + _BETWEEN_CHECKS
    return True
