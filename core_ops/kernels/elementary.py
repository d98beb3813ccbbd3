"""exp, log and sin on float32 lanes: range reduction, then a minimax polynomial."""

import numpy as np

from core_ops.kernels.jit import inline
from core_ops.kernels.vector import Vector, bitcast, fma, maximum, minimum

_ROUNDER = 1.5 * 2**23  # adding it leaves a float's nearest integer in the low bits
_ROUNDER_BITS = 0x4B400000
_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.428606765330187e-06  # n * high is exact


@inline
def exp(x: Vector) -> Vector:
    bounded = minimum(89.0, maximum(-104.0, x))  # in this order, NaN passes through
    shifted = fma(bounded, 1.4426950408889634, _ROUNDER)
    n = shifted - _ROUNDER
    r = fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, bounded))
    p = fma(r, 0.001381461275741458, 0.008368710055947304)
    p = fma(p, r, 0.04166838899254799)
    p = fma(p, r, 0.1666652113199234)
    p = fma(p, r, 0.4999999403953552)
    p = fma(p, r * r, r) + 1.0
    # Two factors, so that overflow and subnormal results round once, in the last product.
    power = bitcast(shifted, np.int32) - _ROUNDER_BITS
    half = power >> 1
    scaled = p * bitcast((half + 127) << 23, np.float32)
    return scaled * bitcast((power - half + 127) << 23, np.float32)
