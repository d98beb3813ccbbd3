"""Functions of float64 arrays, for tables and multipliers.

NumPy's own, and Python's, differ in their last bits from one CPU or C library to the next. These
use only the operations that IEEE 754 rounds exactly.
"""

import math
from typing import Any

import numpy as np

from core_ops.kernels.math.precise import LN2, LN2_HIGH, LN2_LOW
from core_ops.model import Array


def _range_reduction(x: Any) -> tuple[Array, Array]:
    """The n and the m of exp(x) = 2**n * (1 + m)."""
    bounded = np.clip(x, -750.0, 750.0)
    n = np.rint(np.where(np.isnan(x), 0, bounded) / LN2)
    r, series = bounded - n * LN2_HIGH - n * LN2_LOW, 1.0
    for power in range(14, 1, -1):
        series = 1 + series * r / power
    return n.astype(np.int32), series * r


@np.errstate(all="ignore")
def exp(x: Any) -> Array:
    n, m = _range_reduction(x)
    return np.asarray(np.ldexp(1 + m, n))


@np.errstate(all="ignore")
def expm1(x: Array) -> Array:
    n, m = _range_reduction(x)
    return np.where(n == 0, m, np.ldexp(1 + m, n) - 1)


def tanh(x: Array) -> Array:
    m = expm1(-2 * np.abs(x))
    return np.asarray(np.copysign(m / (m + 2), x))


@np.errstate(all="ignore")
def log(x: Any) -> Array:
    """Of numbers above 0."""
    mantissa, n = np.frexp(x)
    is_low = mantissa < math.sqrt(0.5)
    mantissa, n = mantissa * (1 + is_low), n - is_low
    s, series = (mantissa - 1) / (mantissa + 1), 0.0
    for power in range(21, 0, -2):
        series = 2 / power + series * s * s
    return np.asarray(np.where(x < math.inf, n * LN2_HIGH + (n * LN2_LOW + series * s), x))


@np.errstate(all="ignore")
def erfc(x: Array) -> Array:
    """To 40 bits: by the series of erf up to 2, and by a continued fraction beyond."""
    size = np.abs(x)
    square, series, fraction = size * size, np.ones_like(x), size
    for n in range(48, 0, -1):
        series = 1 + series * square / (n + 0.5)
        fraction = size + n / 2 / fraction
    gaussian = exp(-square) / math.sqrt(math.pi)
    tail = np.where(size < 2, 1 - 2 * gaussian * size * series, gaussian / fraction)
    return np.where(x < 0, 2 - tail, tail)
