"""Rounding and fixed-point rescaling.

The scalar functions take and return int64 that hold int32 values, since Numba widens anyway.
"""

import numpy as np

from core_ops.kernels.jit import inline
from core_ops.kernels.vector import Vector, absolute, bitcast, select, trunc

INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1


@inline
def half_away(x: float) -> float:
    """To a whole number, ties away from zero, in x's own precision (C's round)."""
    whole = np.trunc(x)
    return whole + np.sign(x) if abs(x - whole) >= 0.5 else whole  # type: ignore[no-any-return]


@inline
def half_away_lanes(x: Vector) -> Vector:
    """`half_away` on float32 lanes."""
    whole = trunc(x)
    one = bitcast((bitcast(x, np.uint32) & 0x80000000) | 0x3F800000, np.float32)
    return select(absolute(x - whole) >= 0.5, whole + one, whole)


@inline
def clamp(x: int, low: int, high: int) -> int:
    return min(max(x, low), high)


@inline
def wrap_int32(x: int) -> int:
    """What 32-bit arithmetic leaves of x."""
    return np.int64(np.int32(x))  # type: ignore[return-value]


@inline
def doubling_high_multiply(a: int, b: int) -> int:
    """a * b / 2**31 with ties upward, saturated: the product of two Q0.31 numbers."""
    return min((np.int64(a) * np.int64(b) + 2**30) >> 31, INT32_MAX)  # type: ignore[return-value]


@inline
def rounding_shift(x: int, shift: int) -> int:
    """x / 2**shift with ties away from zero, for shifts from 0 to 62."""
    mask = (1 << shift) - 1
    return (x >> shift) + ((x & mask) > (mask >> 1) + (x < 0))


@inline
def rescale(x: int, multiplier: int, shift: int) -> int:
    """x * multiplier * 2**(shift - 31) with two roundings, as NNAPI and gemmlowp do it."""
    raised = wrap_int32(x << min(max(shift, 0), 32))
    product = doubling_high_multiply(raised, multiplier)
    return rounding_shift(product, min(max(-shift, 0), 62))  # type: ignore[no-any-return]
