"""C's powf on float32 lanes, as 2**(exponent * log2(base)) in float64."""

import math

import numpy as np

from core_ops.kernels.elementwise.pairs import NoSettings, pairwise
from core_ops.kernels.jit import inline
from core_ops.kernels.math.elementary import are_ordinary, normalized_bits
from core_ops.kernels.vector import (
    Vector,
    absolute,
    any_lane,
    bitcast,
    convert,
    fma,
    maximum,
    minimum,
    select,
    trunc,
)

_ROUNDER = 1.5 * 2**52  # adding it leaves a double's nearest integer in the low bits
# Taylor series, highest power first: log2((1 + s) / (1 - s)) / s in s**2, and 2**r in r.
_LOG2 = tuple(2 / math.log(2) / n for n in range(13, 0, -2))
_EXP2 = tuple(math.log(2) ** n / math.factorial(n) for n in range(8, -1, -1))


@inline
def polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    total = fma(x, coefficients[0], coefficients[1])
    for index in range(2, len(coefficients)):
        total = fma(total, x, coefficients[index])
    return total


@inline
def _log2(bits: Vector) -> Vector:
    """Of the `normalized_bits` of positive, finite lanes."""
    power = (bits - 0x3F3504F3) >> 23  # leaves a mantissa from sqrt(1/2) to sqrt(2)
    mantissa = convert(bitcast(bits - (power << 23), np.float32), np.float64)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    return fma(polynomial(s * s, _LOG2), s, convert(power, np.float64))


@inline
def _exp2(x: Vector) -> Vector:
    bounded = minimum(200.0, maximum(-200.0, x))  # in this order, NaN passes through
    shifted = bounded + _ROUNDER
    scale = bitcast((bitcast(shifted, np.int64) + 1023) << 52, np.float64)
    return convert(polynomial(bounded - (shifted - _ROUNDER), _EXP2) * scale, np.float32)


@inline
def _power(base: Vector, exponent: Vector, _: NoSettings) -> Vector:
    if not any_lane(exponent != 2.0):
        return base * base
    if not any_lane(exponent != 3.0):
        wide = convert(base, np.float64)
        return convert(wide * wide * wide, np.float32)
    size = absolute(base)
    is_plain = are_ordinary(base) and not any_lane(~(absolute(exponent) < math.inf))
    bits = bitcast(size, np.int32) if is_plain else normalized_bits(size)
    result = _exp2(_log2(bits) * convert(exponent, np.float64))
    if is_plain:
        return result
    result = select(size == 0.0, select(exponent > 0.0, size, math.inf), result)
    result = select(size == math.inf, select(exponent > 0.0, size, 0.0), result)
    result = select(size == 1.0, 1.0, result)
    is_whole = trunc(exponent) == exponent
    is_odd = is_whole & (trunc(exponent * 0.5) != exponent * 0.5)
    result = select(is_odd & (bitcast(base, np.int32) < 0), -result, result)
    is_undefined = (base < 0.0) & (base > -math.inf) & ~is_whole
    result = select(is_undefined | (base != base) | (exponent != exponent), math.nan, result)
    return select((exponent == 0.0) | (base == 1.0), 1.0, result)


power = pairwise(_power, np.float32)
