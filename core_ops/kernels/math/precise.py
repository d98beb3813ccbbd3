"""exp and log on float64 lanes, for results that are then rounded to float32."""

import math

import numpy as np

from core_ops.kernels.jit import inline
from core_ops.kernels.vector import Vector, bitcast, convert, fma, maximum, minimum

LN2 = 0.6931471805599453
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # n * high is exact
ROUNDER = 1.5 * 2**52  # adding it leaves a float64's nearest integer in the low bits

# Taylor series, highest power first: exp(r) in r, and log2((1 + s) / (1 - s)) / s in s**2.
_EXP = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_LOG2 = tuple(2 / LN2 / n for n in range(13, 0, -2))


@inline
def polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    total = fma(x, coefficients[0], coefficients[1])
    for index in range(2, len(coefficients)):
        total = fma(total, x, coefficients[index])
    return total


@inline
def whole_exp2(shifted: Vector) -> Vector:
    """2**n, from n + ROUNDER."""
    return bitcast((bitcast(shifted, np.int64) + 1023) << 52, np.float64)


@inline
def exp(x: Vector) -> Vector:
    """Within 1 ULP, but 0 from -709 down, and infinite from 709.5 up."""
    bounded = minimum(710.0, maximum(-709.0, x))  # in this order, NaN passes through
    shifted = fma(bounded, 1 / LN2, ROUNDER)
    n = shifted - ROUNDER
    return polynomial(fma(n, -LN2_LOW, fma(n, -LN2_HIGH, bounded)), _EXP) * whole_exp2(shifted)


@inline
def rounded_exp(x: Vector) -> Vector:
    """Of float32 lanes."""
    return convert(exp(convert(x, np.float64)), np.float32)


@inline
def log2_of_bits(bits: Vector) -> Vector:
    """To 39 bits. Of a positive float32, whose exponent may reach down into the sign."""
    power = (bits - 0x3F3504F3) >> 23  # leaves a mantissa from sqrt(1/2) to sqrt(2)
    mantissa = convert(bitcast(bits - (power << 23), np.float32), np.float64)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    return fma(polynomial(s * s, _LOG2), s, convert(power, np.float64))


@inline
def rounded_log(x: Vector) -> Vector:
    """Of float32 lanes that are positive, finite and not subnormal."""
    return convert(log2_of_bits(bitcast(x, np.int32)) * LN2, np.float32)
