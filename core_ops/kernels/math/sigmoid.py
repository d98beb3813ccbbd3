"""The logistic function and tanh on float32 lanes."""

import numpy as np

from core_ops.kernels.jit import inline
from core_ops.kernels.math.elementary import exp
from core_ops.kernels.math.precise import LN2
from core_ops.kernels.vector import Vector, absolute, bitcast, fma, minimum

_ROUNDER = 1.5 * 2**23 + 127  # adding it leaves the nearest integer in the low bits, biased
_HALF_LN2 = LN2 / 2


@inline
def logistic(x: Vector) -> Vector:
    return 1.0 / (1.0 + exp(-x))


@inline
def tanh(x: Vector) -> Vector:
    """m / (m + 2), where m = exp(2|x|) - 1 is taken without cancelling."""
    size = minimum(10.0, absolute(x))  # in this order, NaN passes through
    shifted = fma(size, 1 / _HALF_LN2, _ROUNDER)
    r = fma(shifted - _ROUNDER, -_HALF_LN2, size)
    p = fma(fma(fma(r, 4 / 315, 2 / 45), r, 2 / 15), r, 1 / 3)
    half_rise = fma(fma(fma(p, r, 2 / 3), r, 1.0), r * r, r)  # (exp(2r) - 1) / 2
    power = bitcast(bitcast(shifted, np.int32) << 23, np.float32)
    half_m = fma(half_rise, power, fma(power, 0.5, -0.5))
    sign = bitcast(x, np.uint32) & 0x80000000
    return bitcast(bitcast(half_m / (half_m + 1.0), np.uint32) | sign, np.float32)
