"""exp, log, sin and cos on float32 lanes: range reduction, then a minimax polynomial."""

import math

import numpy as np

from core_ops.kernels.jit import inline
from core_ops.kernels.vector import (
    Vector,
    absolute,
    any_lane,
    bitcast,
    convert,
    float_to_half,
    fma,
    half_to_float,
    if_fused,
    lane,
    lane_count,
    maximum,
    minimum,
    rint,
    select,
    with_lane,
)
from core_ops.kernels.vector.scaling import ROUNDER, times_power_of_two

_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.428606765330187e-06  # n * high is exact
_HALF_INFINITY, _HALF_NAN = 0x7C00, 0x7E00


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


@inline
def log_of_halves(halves: Vector) -> Vector:
    """From and to the bits of float16. The polynomial is fitted so that each rounds correctly."""
    bits = bitcast(half_to_float(halves), np.int32)
    power = (bits - 0x3F3504F3) & -0x800000  # leaves a mantissa from 1/sqrt(2) to sqrt(2)
    f = bitcast(bits - power, np.float32) - 1.0
    p = fma(fma(fma(f, 0.12081779, -0.18605451), f, 0.20496017), f, -0.24921313)
    p = fma(fma(fma(p, f, 0.33310637), f, -0.5000062), f, 1.0000029)
    result = float_to_half(fma(convert(power, np.float32), 0.6931471805599453 / 2**23, p * f))
    is_special = halves - 1 >= _HALF_INFINITY - 1
    if any_lane(is_special):
        special = select(halves == _HALF_INFINITY, halves, _HALF_NAN)
        special = select(halves << 1 == 0, 0x8000 | _HALF_INFINITY, special)
        return select(is_special, special, result)
    return result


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


# The bits of 1 / (2 pi), in words. The first is its whole part.
_TURNS_PER_RADIAN = np.array(
    [0, 0x28BE60DB, 0x9391054A, 0x7F09D5F4, 0x7D4D3770, 0x36D8A566, 0x4F10E410, 0x7F9458EA],
    np.uint64,
)


@inline
def _turns(size: np.float32) -> np.uint64:
    """What an angle beyond `_FAR` has over whole turns, in 2**-64 of a turn.

    It is Payne and Hanek's reduction: the angle is an integer times a power of two, which turns the
    first bits of 1 / (2 pi) into whole turns. Only the 96 after those matter.
    """
    bits = np.int64(np.float32(size).view(np.uint32))
    whole, first = np.uint64(bits & 0x7FFFFF | 0x800000), (bits >> 23) - 150 + 32
    a, b, c = _word_from(first), _word_from(first + 32), _word_from(first + 64)
    return np.uint64((whole * a << 32) + whole * b + (whole * c >> 32))


@inline
def _word_from(bit: int) -> np.uint64:
    pair = _TURNS_PER_RADIAN[bit >> 5] << 32 | _TURNS_PER_RADIAN[(bit >> 5) + 1]
    return np.uint64(pair << (bit & 31) >> 32)


@inline
def _with_far_angles(angles: Vector, size: Vector, quarters: int) -> Vector:
    """Where `size` is far: the angle within ±pi/2 with the sine of it plus those right angles."""
    for i in range(lane_count(size)):
        if _FAR < lane(size, i) < math.inf:
            turns = _turns(lane(size, i)) + (np.uint64(quarters) << 62)
            if (turns + np.uint64(2**62)) >> 63:  # it points left, so it is mirrored
                turns = np.uint64(2**63) - turns
            angles = with_lane(angles, i, np.int64(turns) * (math.tau / 2.0**64))
    return angles


@inline
def _sine(r: Vector) -> Vector:
    """Of an angle within ±pi/2, or a little more."""
    square = r * r
    p = fma(square, -2.5435176e-08, 2.7624494e-06)
    p = fma(p, square, -0.0001984307)
    p = fma(p, square, 0.0083333505)
    p = fma(p, square, -0.16666667)
    return fma(p * square, r, r)


@inline
def sin(x: Vector) -> Vector:
    size = absolute(x)
    shifted = fma(size, 1 / math.pi, ROUNDER)
    r = _subtract_half_turns(size, shifted - ROUNDER)
    if any_lane(size > _FAR):
        r, shifted = _with_far_angles(r, size, 0), select(size > _FAR, 0.0, shifted)
    sign = (bitcast(shifted, np.uint32) << 31) ^ (bitcast(x, np.uint32) & 0x80000000)
    return bitcast(bitcast(_sine(r), np.uint32) ^ sign, np.float32)


@inline
def cos(x: Vector) -> Vector:
    """The sine of what lacks to a right angle, taken in float64 so that zeros stay accurate."""
    wide = convert(x, np.float64)
    angle = wide - rint(wide * (1 / math.tau)) * math.tau
    r = convert(math.pi / 2 - absolute(angle), np.float32)
    if any_lane(absolute(x) > _FAR):
        r = _with_far_angles(r, absolute(x), 1)
    return _sine(r)
