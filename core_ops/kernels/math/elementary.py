"""exp, log and sin on float32 lanes: range reduction, then a minimax polynomial."""

import math

import numpy as np

from core_ops.kernels.jit import inline
from core_ops.kernels.vector import (
    Vector,
    absolute,
    any_lane,
    bitcast,
    convert,
    fma,
    if_fused,
    lane,
    lane_count,
    maximum,
    minimum,
    select,
    with_lane,
)
from core_ops.kernels.vector.scaling import ROUNDER, times_power_of_two

_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.428606765330187e-06  # n * high is exact


@inline
def exp(x: Vector) -> Vector:
    bounded = minimum(89.0, maximum(-104.0, x))  # in this order, NaN passes through
    shifted = fma(bounded, 1.4426950408889634, ROUNDER)
    n = shifted - ROUNDER
    r = fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, bounded))
    p = fma(r, 0.001381461275741458, 0.008368710055947304)
    p = fma(p, r, 0.04166838899254799)
    p = fma(p, r, 0.1666652113199234)
    p = fma(p, r, 0.4999999403953552)
    return times_power_of_two(fma(p, r * r, r) + 1.0, shifted)


@inline
def are_ordinary(x: Vector) -> bool:
    """Whether all lanes are positive, finite and not subnormal."""
    return not any_lane(bitcast(x, np.uint32) - 0x00800000 >= 0x7F000000)


@inline
def _log_of_bits(bits: Vector) -> Vector:
    """Of a positive float, whose exponent may reach down into the sign."""
    power = (bits - 0x3F2AAAAB) >> 23  # leaves a mantissa from 2/3 to 4/3
    f = bitcast(bits - (power << 23), np.float32) - 1.0
    n = convert(power, np.float32)
    square = f * f
    odd = fma(fma(fma(square, 0.13986723, 0.14005339), square, 0.20010445), square, 0.33333215)
    even = fma(
        fma(fma(square, -0.12882598, -0.121864684), square, -0.16680317), square, -0.24999802
    )
    p = fma(fma(even, f, odd), f, -0.5)
    return fma(n, _LN2_HIGH, fma(p, square, fma(n, _LN2_LOW, f)))


@inline
def normalized_bits(x: Vector) -> Vector:
    """As int32. A subnormal gets a full mantissa, and an exponent of 0 or less."""
    raised = bitcast(x * 2.0**23, np.int32) - (23 << 23)
    return select(x < 2.0**-126, raised, bitcast(x, np.int32))


@inline
def log(x: Vector) -> Vector:
    if are_ordinary(x):
        return _log_of_bits(bitcast(x, np.int32))
    result = select(x < math.inf, _log_of_bits(normalized_bits(x)), x)
    return select(x < 0.0, math.nan, select(x == 0.0, -math.inf, result))


_FAR = 2.0**17  # beyond this, pi in three floats is not enough


@inline
def _reduce_in_float32(x: Vector, n: Vector) -> Vector:
    r = fma(n, -3.1415927410125732, x)
    return fma(n, 3.4302490200117637e-15, fma(n, 8.742277657347586e-08, r))


@inline
def _reduce_in_float64(x: Vector, n: Vector) -> Vector:
    wide = convert(n, np.float64)
    r = convert(x, np.float64) - wide * 3.1415926534682512 - wide * 1.2154201013012384e-10
    return convert(r, np.float32)


_subtract_half_turns = if_fused(_reduce_in_float32, otherwise=_reduce_in_float64)


@inline
def sin(x: Vector) -> Vector:
    size = absolute(x)
    shifted = fma(size, 1 / math.pi, ROUNDER)
    r = _subtract_half_turns(size, shifted - ROUNDER)
    square = r * r
    p = fma(square, -2.5435176e-08, 2.7624494e-06)
    p = fma(p, square, -0.0001984307)
    p = fma(p, square, 0.0083333505)
    p = fma(p, square, -0.16666667)
    sign = (bitcast(shifted, np.uint32) << 31) ^ (bitcast(x, np.uint32) & 0x80000000)
    result = bitcast(bitcast(fma(p * square, r, r), np.uint32) ^ sign, np.float32)
    if any_lane(size > _FAR):
        for i in range(lane_count(x)):
            if lane(size, i) > _FAR:
                result = with_lane(result, i, math.sin(np.float64(lane(x, i))))
    return result
