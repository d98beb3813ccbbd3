"""gemmlowp's exp, reciprocal and inverse square root, on int64 arrays that hold int32 values."""

import math

import numpy as np

from tests.oracle.fixed_point import divide_by_power_of_two
from tests.oracle.fixed_point import doubling_high_multiply as multiply

ONE = 2**31 - 1


def fixed(real, integer_bits=0):
    return round(real * 2 ** (31 - integer_bits))


def saturate(x):
    return np.clip(x, -(2**31), ONE)


def bit_length(x):
    return np.frexp(np.asarray(x, np.float64))[1].astype(np.int64)


def exp_of_negative(x, integer_bits):
    quarter = fixed(0.25, integer_bits)
    quarters = -(x // quarter) - 1
    t = (x % quarter - quarter) * 2**integer_bits + fixed(1 / 8)
    t2 = multiply(t, t)
    t3, t4 = multiply(t2, t), multiply(t2, t2)
    series = multiply(divide_by_power_of_two(t4, 2) + t3, fixed(1 / 3)) + t2
    centre = fixed(math.exp(-1 / 8))
    result = centre + multiply(centre, t + divide_by_power_of_two(series, 1))
    for bit in range(7):
        factor = fixed(math.exp(-(2**bit) / 4))
        result = np.where(quarters >> bit & 1, multiply(result, factor), result)
    return np.where(x == 0, ONE, np.where(quarters >= 128, 0, result))


def one_over_one_plus(x):
    half = (x + ONE + 1) // 2
    estimate = fixed(48 / 17, 2) + multiply(half, fixed(-32 / 17, 2))
    for _ in range(3):
        estimate = estimate + saturate(
            4 * multiply(estimate, fixed(1, 2) - multiply(half, estimate))
        )
    return saturate(2 * estimate)


def inverse_sqrt(x):
    """A multiplier and a shift for `rescale`."""
    pairs = (29 - bit_length(x)) // 2
    normalized = np.where(pairs < 0, x >> np.maximum(-2 * pairs, 0), x << np.maximum(2 * pairs, 0))
    half, estimate = divide_by_power_of_two(normalized // 2, 1), fixed(1, 3)
    for _ in range(5):
        cube = saturate(64 * multiply(multiply(estimate, estimate), estimate))
        estimate = saturate(8 * (multiply(fixed(1.5, 3), estimate) - multiply(half, cube)))
    multiplier = multiply(estimate, fixed(math.sqrt(0.5))) << np.maximum(pairs - 11, 0)
    return np.where(x <= 1, ONE, multiplier), np.where(x <= 1, 0, np.minimum(pairs - 11, 0))
