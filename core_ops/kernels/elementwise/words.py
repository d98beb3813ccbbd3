"""Arithmetic on 16-bit quantized tensors, and rescaling of 32-bit integers."""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from core_ops.kernels.elementwise.adjustable import adjustable
from core_ops.kernels.elementwise.maps import WIDTH
from core_ops.kernels.elementwise.pairs import pairwise
from core_ops.kernels.elementwise.quantized_binary import Factor
from core_ops.kernels.jit import inline
from core_ops.kernels.math.fixed_point import leading_zeros, one_over_one_plus
from core_ops.kernels.math.rounding import rescale
from core_ops.kernels.vector import Vector, convert, lane, maximum, minimum, select, with_lane


@inline
def _rescale(x: Vector, by: Factor) -> Vector:
    """Of any int32 lanes. A negative `by.left` drops bits before the product."""
    raised = (x << max(by.left, 0)) >> max(-by.left, 0)
    high = (convert(raised, np.int64) * np.int32(by.multiplier) + 2**30) >> 31
    half = (1 << by.right) >> 1
    return convert((high + half + (high >> 63) * min(half, 1)) >> by.right, np.int32)


class Rescaling(NamedTuple):
    zero_point: int
    factor: Factor
    output_zero_point: int
    low: int
    high: int


@inline
def _requantize(x: Vector, plan: Rescaling) -> Vector:
    levels = _rescale(x - plan.zero_point, plan.factor) + plan.output_zero_point
    return minimum(maximum(levels, plan.low), plan.high)


requantize = adjustable(_requantize, np.int32, np.int32, Rescaling)


class Function(IntEnum):
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    PRELU = auto()  # `a_factor` is for the elements that are not negative


class Plan(NamedTuple):
    function: int
    factor: Factor
    low: int
    high: int
    a_factor: Factor = Factor(0, 0, 0)
    b_factor: Factor = Factor(0, 0, 0)
    b_zero_point: int = 0


@inline
def _combine(a: Vector, b: Vector, plan: Plan) -> Vector:
    x, y = convert(a, np.int32), convert(b, np.int32) - plan.b_zero_point
    if plan.function <= Function.SUBTRACT.value:
        first, second = _rescale(x, plan.a_factor), _rescale(y, plan.b_factor)
        total = first + second if plan.function == Function.ADD.value else first - second
    else:
        total = x * y
    steps = _rescale(total, plan.factor)
    if plan.function == Function.PRELU.value:
        steps = select(x >= 0, _rescale(x, plan.a_factor), steps)
    return convert(minimum(maximum(steps, plan.low), plan.high), np.int16)


@inline
def _quotient(a: int, b: int, multiplier: int, shift: int) -> int:
    """`a`, shifted up to fill 32 bits, times a fixed-point reciprocal of `b`."""
    x, size = a * np.sign(b), max(abs(b), 1)
    power, headroom = 31 - leading_zeros(size), leading_zeros(max(x, ~x)) - 1
    product = rescale(x, one_over_one_plus((size << 31 - power) - 2**31), headroom)
    return rescale(product, multiplier, min(shift - power - headroom, 0))  # type: ignore[no-any-return]


@inline
def _divide(a: Vector, b: Vector, plan: tuple[int, int, int, int]) -> Vector:
    multiplier, shift, low, high = plan
    result = a
    for i in range(WIDTH):
        steps = _quotient(np.int64(lane(a, i)), np.int64(lane(b, i)), multiplier, shift)
        result = with_lane(result, i, min(max(steps, low), high))
    return result


combine = pairwise(_combine, np.int16, settings_type=Plan)
divide = pairwise(_divide, np.int16, settings_type=tuple[int, int, int, int])
