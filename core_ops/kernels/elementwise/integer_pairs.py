"""Functions of two integers. One kernel has them all, as they are seldom hot."""

from enum import IntEnum, auto
from typing import NamedTuple, TypeVar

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
    AND = auto()
    XOR = auto()
    LEFT_SHIFT = auto()
    RIGHT_SHIFT = auto()


class Settings(NamedTuple):
    """Results wrap to a type of `width` bits that starts at `lowest`, and are then clamped."""

    function: int
    width: int
    lowest: int
    low: int
    high: int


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
def _bitwise(a: Vector, b: Vector, function: int, width: int) -> Vector:
    if function == Function.AND.value:
        return a & b
    if function == Function.XOR.value:
        return a ^ b
    count = minimum(maximum(b, 0), width - 1)
    return (
        a >> count if function == Function.RIGHT_SHIFT.value else select(b == count, a << count, 0)
    )


@inline
def _result(a: Vector, b: Vector, function: int, width: int) -> Vector:
    if function >= Function.AND.value:
        return _bitwise(a, b, function, width)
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
def _clamped(a: Vector, b: Vector, settings: Settings) -> Vector:
    result, mask = _result(a, b, settings.function, settings.width), ~(-2 << settings.width - 1)
    wrapped = ((result - settings.lowest) & mask) + settings.lowest
    return minimum(maximum(wrapped, settings.low), settings.high)


apply = pairwise(_clamped, Integer, settings_type=Settings)
