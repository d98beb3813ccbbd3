"""C's powf on float32 lanes, as 2**(exponent * log2(base)) in float64."""

import math

import numpy as np

from core_ops.kernels.elementwise.pairs import NoSettings, pairwise
from core_ops.kernels.jit import inline
from core_ops.kernels.math.elementary import are_ordinary, normalized_bits
from core_ops.kernels.math.precise import LN2, ROUNDER, log2_of_bits, polynomial, whole_exp2
from core_ops.kernels.vector import (
    Vector,
    absolute,
    any_lane,
    bitcast,
    convert,
    maximum,
    minimum,
    select,
    trunc,
)

# The Taylor series of 2**r, highest power first.
_EXP2 = tuple(math.prod([LN2] * n) / math.factorial(n) for n in range(8, -1, -1))


@inline
def _exp2(x: Vector) -> Vector:
    bounded = minimum(200.0, maximum(-200.0, x))  # in this order, NaN passes through
    shifted = bounded + ROUNDER
    series = polynomial(bounded - (shifted - ROUNDER), _EXP2)
    return convert(series * whole_exp2(shifted), np.float32)


@inline
def raised(base: Vector, exponent: Vector) -> Vector:
    size = absolute(base)
    is_plain = are_ordinary(base) and not any_lane(~(absolute(exponent) < math.inf))
    bits = bitcast(size, np.int32) if is_plain else normalized_bits(size)
    result = _exp2(log2_of_bits(bits) * convert(exponent, np.float64))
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


@inline
def _power(base: Vector, exponent: Vector, _: NoSettings) -> Vector:
    """Squares and cubes are products, whatever the exponents of the other lanes."""
    if not any_lane(exponent != 2.0):
        return base * base
    wide = convert(base, np.float64)
    if not any_lane(exponent != 3.0):
        return convert(wide * wide * wide, np.float32)
    result = raised(base, exponent)
    if any_lane((exponent == 2.0) | (exponent == 3.0)):
        result = select(exponent == 3.0, convert(wide * wide * wide, np.float32), result)
        return select(exponent == 2.0, base * base, result)
    return result


power = pairwise(_power, np.float32)
