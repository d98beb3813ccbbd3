"""Functions of 32-bit fixed-point scalars, equal bit for bit to gemmlowp's and LiteRT's.

Qm.n has m integer bits and n = 31 − m fraction bits. The values travel as int64.
"""

from numba.cpython.unsafe.numbers import leading_zeros as _leading_zeros_64

from core_ops.kernels.jit import inline
from core_ops.kernels.math.rounding import INT32_MAX, INT32_MIN, clamp, rounding_shift
from core_ops.kernels.math.rounding import doubling_high_multiply as times

# In Q0.31.
_EXP_MINUS_EIGHTH, _THIRD, _LOG_2 = 1895147668, 715827883, 1488522236
_SQRT_HALF, _FOURTH_ROOT_HALF = 1518500250, 1805811301
# exp(−1/4), exp(−1/2) ... exp(−16)
_EXP_OF_BITS = (1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242)


@inline
def leading_zeros(x: int) -> int:
    """Of the 32 bits of x, which is 0 or more."""
    return _leading_zeros_64(x) - 32  # type: ignore[no-any-return]


@inline
def saturating_shift(x: int, shift: int) -> int:
    """x * 2**shift, for shifts from 0 to 31."""
    return clamp(x << shift, INT32_MIN, INT32_MAX)  # type: ignore[no-any-return]


@inline
def exp_of_negative(x: int, integer_bits: int) -> int:
    """e**x in Q0.31, for x <= 0 with `integer_bits` integer bits."""
    if x == 0:
        return INT32_MAX
    if x < -32 << (31 - integer_bits):
        return 0
    quarter = 1 << (29 - integer_bits)
    part = (x & (quarter - 1)) - quarter
    # A Taylor series around -1/8 for the part in [-1/4, 0), then a factor for each bit of the rest.
    t = (part << integer_bits) + (1 << 28)
    square = times(t, t)
    higher = times(rounding_shift(times(square, square), 2) + times(square, t), _THIRD)
    result: int = _EXP_MINUS_EIGHTH + times(
        _EXP_MINUS_EIGHTH, t + rounding_shift(higher + square, 1)
    )
    for bit in range(min(integer_bits + 2, len(_EXP_OF_BITS))):
        if (part - x) & (quarter << bit):
            result = times(result, _EXP_OF_BITS[bit])
    return result


@inline
def two_over_one_plus(x: int) -> int:
    """2 / (1 + x) in Q2.29, for x from 0 to 1 in Q0.31: three Newton steps."""
    half_denominator = (x + INT32_MAX + 1) >> 1
    estimate: int = 1515870810 + times(half_denominator, -1010580540)  # 48/17 - 32/17 d
    for _ in range(3):
        error = (1 << 29) - times(half_denominator, estimate)
        estimate += saturating_shift(times(estimate, error), 2)
    return estimate


@inline
def one_over_one_plus(x: int) -> int:
    """1 / (1 + x) in Q0.31, for x from 0 to 1 in Q0.31."""
    return saturating_shift(two_over_one_plus(x), 1)  # type: ignore[no-any-return]


@inline
def inverse_sqrt(x: int) -> tuple[int, int]:
    """1 / sqrt(x) of a whole number, as a multiplier and shift for `rescale`. 0 counts as 1."""
    if x <= 1:
        return INT32_MAX, 0
    right = 11
    while x >= 1 << 29:
        x, right = x >> 2, right + 1
    pairs = (leading_zeros(x) - 1) // 2 - 1
    right -= pairs
    half = rounding_shift((x << 2 * pairs) >> 1, 1)
    estimate = 1 << 28  # Newton steps in Q3.28
    for _ in range(5):
        cube = saturating_shift(times(times(estimate, estimate), estimate), 6)
        estimate = saturating_shift(times(3 << 27, estimate) - times(half, cube), 3)
    return times(estimate, _SQRT_HALF) << max(-right, 0), -max(right, 0)


@inline
def log_of_one_or_more(x: int) -> int:
    """log(x) in Q5.26, for x >= 1 in Q12.19."""
    # x is r * 2**power, where the power is an odd number of quarters and r is near 2**(-1/4).
    zeros, lowered_zeros = leading_zeros(x), leading_zeros(times(x, _SQRT_HALF)) - 1
    r = min(
        saturating_shift(times(x << (zeros - 1), _SQRT_HALF), 1), saturating_shift(x, lowered_zeros)
    )
    power = max(4 * (12 - zeros) + 1, 4 * (12 - lowered_zeros) - 1) << 23  # Q6.25
    mean, q = (r + _FOURTH_ROOT_HALF + 1) >> 1, 2 * (r - _FOURTH_ROOT_HALF)
    square = times(q, q)
    numerator = times(q, r) + times(times(q, square), 117049297)
    denominator = times(mean, 1057819769 + q + times(127690142, square)) + times(638450708, q)
    fraction = times(rounding_shift(numerator, 6), one_over_one_plus(denominator))
    return saturating_shift(times(power, _LOG_2) + fraction, 1)  # type: ignore[no-any-return]
