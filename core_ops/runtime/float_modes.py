"""A thread's floating-point modes, which other libraries may have changed.

PyTorch's `set_flush_denormal`, or merely loading code built with -ffast-math, turns subnormal
numbers into zeros in all that the thread computes.
"""

import ctypes
import math
import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_LEAST = math.ulp(0)
_DEFAULT = ctypes.c_void_p(-1)  # FE_DFL_ENV on Linux


def in_default_modes(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """For the call, subnormals are kept and rounding is to nearest. Only on Linux."""

    @wraps(function)
    def call(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        # Only the default modes round the first product down and the second up.
        if _LEAST * 0.25 < _LEAST * 0.75 or sys.platform != "linux":
            return function(*arguments, **keywords)
        library, saved = ctypes.CDLL(None), ctypes.create_string_buffer(64)
        library.fegetenv(saved)
        library.fesetenv(_DEFAULT)
        try:
            return function(*arguments, **keywords)
        finally:
            library.fesetenv(saved)

    return call
