"""Functions of two integers. One kernel has them all, as they are seldom hot."""

from enum import IntEnum, auto
from typing import TypeVar

import numpy as np

from core_ops.kernels.elementwise.maps import WIDTH
from core_ops.kernels.elementwise.pairs import pairwise
from core_ops.kernels.jit import inline
from core_ops.kernels.vector import (
    Vector,
    any_lane,
    convert,
    floor,
    lane,
    maximum,
    minimum,
    select,
    with_lane,
)

Integer = TypeVar("Integer", np.int32, np.int64)


class Function(IntEnum):
    """Results wrap. Dividing by 0 gives 0, with a remainder of 0."""

    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    MAXIMUM = auto()
    MINIMUM = auto()
    SQUARED_DIFFERENCE = auto()
    POWER = auto()
    FLOORED_QUOTIENT = auto()
    TRUNCATED_QUOTIENT = auto()
    FLOORED_REMAINDER = auto()


@inline
def _power(base: Vector, exponent: Vector) -> Vector:
    """A negative exponent gives the fraction truncated: 0, unless the base is 1 or -1."""
    result = select((exponent >= 0) | (base == 1) | (base == -1), (base & 0) + 1, 0)
    exponent = select(exponent < 0, exponent & 1, exponent)
    while any_lane(exponent > 0):
        result = select((exponent & 1) == 1, result * base, result)
        base, exponent = base * base, exponent >> 1
    return result


@inline
def _floored_quotient(a: Vector, b: Vector) -> Vector:
    divisor = select((b == 0) | (b == -1), 1, b)
    wide = convert(a, np.int64)
    if any_lane((wide >= 2**52) | (wide <= -(2**52))):
        quotient = a
        for index in range(WIDTH):
            quotient = with_lane(quotient, index, lane(a, index) // lane(divisor, index))
    else:  # float64 is exact
        real = convert(a, np.float64) / convert(divisor, np.float64)
        quotient = convert(floor(real), type(lane(a, 0)))
    return select(b == 0, 0, select(b == -1, -a, quotient))


@inline
def _result(a: Vector, b: Vector, function: int) -> Vector:
    if function == Function.ADD.value:
        return a + b
    if function == Function.SUBTRACT.value:
        return a - b
    if function == Function.MULTIPLY.value:
        return a * b
    if function == Function.MAXIMUM.value:
        return maximum(a, b)
    if function == Function.MINIMUM.value:
        return minimum(a, b)
    if function == Function.SQUARED_DIFFERENCE.value:
        return (a - b) * (a - b)
    if function == Function.POWER.value:
        return _power(a, b)
    quotient = _floored_quotient(a, b)
    remainder = select(b == 0, 0, a - quotient * b)
    if function == Function.TRUNCATED_QUOTIENT.value:
        return select((quotient < 0) & (remainder != 0), quotient + 1, quotient)
    return remainder if function == Function.FLOORED_REMAINDER.value else quotient


@inline
def _clamped(a: Vector, b: Vector, settings: tuple[int, int, int]) -> Vector:
    function, low, high = settings
    return minimum(maximum(_result(a, b, function), low), high)


apply = pairwise(_clamped, Integer, settings_type=tuple[int, int, int])
