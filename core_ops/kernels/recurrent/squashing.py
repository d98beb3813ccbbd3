"""gemmlowp's logistic and tanh on 16-bit fixed point, bit for bit, as tables.

A number with i integer bits is stored times 2^(15 - i). Results have no integer bits.
"""

from functools import cache

import numpy as np

from core_ops.kernels.jit import In1, Out1, inline, kernel
from core_ops.kernels.math.rounding import clamp, rounding_shift
from core_ops.model import Array

ONE = 2**15 - 1  # the nearest to 1 with no integer bits
_ONE_Q2 = 2**13
_THIRD = round(2**15 / 3)
_EXP_OF_MINUS_AN_EIGHTH = 28918
_EXP_OF_MINUS_QUARTERS = 25520, 19875, 12055, 4435, 600, 11, 0  # of 1, 2, 4 ... 64 quarters
_GUESS_OFFSET, _GUESS_SLOPE = round(_ONE_Q2 * 48 / 17), round(_ONE_Q2 * -32 / 17)


@inline
def saturate(x: int) -> int:
    return clamp(x, -ONE - 1, ONE)  # type: ignore[no-any-return]


@inline
def multiply(a: int, b: int) -> int:
    """With ties upward. The integer bits of the factors add up."""
    return min((a * b + 2**14) >> 15, ONE)


@inline
def _exp_of_negative(x: int, integer_bits: int) -> int:
    """A Taylor series around -1/8 for x modulo 1/4, times a constant for each higher bit."""
    quarter_bit = 13 - integer_bits
    fraction = (x & ((1 << quarter_bit) - 1)) - (1 << quarter_bit)
    t = (fraction << integer_bits) + 2**12
    square = multiply(t, t)
    higher = rounding_shift(multiply(square, square), 2) + multiply(square, t)
    series = t + rounding_shift(multiply(higher, _THIRD) + square, 1)
    result: int = saturate(_EXP_OF_MINUS_AN_EIGHTH + multiply(_EXP_OF_MINUS_AN_EIGHTH, series))
    quarters = (fraction - x) >> quarter_bit
    for bit, factor in enumerate(_EXP_OF_MINUS_QUARTERS):
        if quarters >> bit & 1:
            result = multiply(result, factor)
    return result if quarters < 1 << len(_EXP_OF_MINUS_QUARTERS) else 0


@inline
def _two_over_one_plus(x: int) -> int:
    """With 2 integer bits, by three steps of Newton's method."""
    half = (x + ONE + 1) >> 1
    estimate: int = _GUESS_OFFSET + multiply(half, _GUESS_SLOPE)
    for _ in range(3):
        estimate += saturate(multiply(estimate, _ONE_Q2 - multiply(half, estimate)) << 2)
    return estimate


@kernel
def _tabulate_logistic(table: Out1[np.int16]) -> None:
    for x in range(-ONE - 1, ONE + 1):
        upper = saturate(_two_over_one_plus(_exp_of_negative(-abs(x), 3)) << 1)
        table[x] = upper if x > 0 else ONE - upper
    table[0] = 2**14


@kernel
def _tabulate_tanh(integer_bits: int, table: Out1[np.int16]) -> None:
    for x in range(-ONE - 1, ONE + 1):
        doubled = _exp_of_negative(-abs(x), integer_bits + 1)
        magnitude = saturate((_two_over_one_plus(doubled) - _ONE_Q2) << 2)
        table[x] = magnitude if x > 0 else -magnitude
    table[0] = 0


@cache
def logistic_table() -> Array:
    """For `look_up`, of inputs with 3 integer bits."""
    table = np.empty(2**16, np.int16)
    _tabulate_logistic(table)
    return table


@cache
def tanh_table(integer_bits: int) -> Array:
    """For `look_up`, of inputs with 0 to 6 integer bits."""
    table = np.empty(2**16, np.int16)
    _tabulate_tanh(integer_bits, table)
    return table


@kernel
def look_up(table: In1[np.int16], x: In1[np.int16], out: Out1[np.int16]) -> None:
    for i in range(out.size):
        out[i] = table[np.uint16(x[i])]
