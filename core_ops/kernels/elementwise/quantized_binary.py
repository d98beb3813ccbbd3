"""Sums, products and PRELU of 8-bit quantized tensors.

All are computed as uint8: an int8 is XORed with 128, so its zero point and bounds are 128 higher.
"""

from typing import NamedTuple

import numpy as np

from core_ops.kernels.elementwise.pairs import pairwise
from core_ops.kernels.jit import inline
from core_ops.kernels.vector import (
    LANES,
    Vector,
    any_lane,
    bitcast,
    concatenate,
    convert,
    fma,
    if_fused,
    maximum,
    minimum,
    rint,
    select,
    splat,
    strided_lanes,
)

_TWO, _THREE, _FOUR = 2 * LANES, 3 * LANES, 4 * LANES


class ByteOutput(NamedTuple):
    zero_point: int
    low: int
    high: int
    flip: int  # 128 for int8


class Factor(NamedTuple):
    """x * 2**left, times multiplier / 2**31 and rounded, then divided by 2**right."""

    left: int
    multiplier: int
    right: int
    rounds: bool = True  # whether that division rounds half away from zero, not down


@inline
def to_bytes(steps: Vector, target: ByteOutput) -> Vector:
    """Adds the zero point to int32 lanes, clamps them and narrows them."""
    levels = steps + target.zero_point
    saturated = convert(minimum(maximum(levels, 0), 255), np.uint8)  # packing instructions
    return minimum(maximum(saturated, target.low), target.high) ^ target.flip


@inline
def _spread(elements: Vector, flip: int) -> Vector:
    """As int32, in an order that needs no shuffle: the first byte of each word, the second..."""
    words = bitcast(elements ^ flip, np.uint32)
    lower = concatenate(words & 255, (words >> 8) & 255)
    return bitcast(concatenate(lower, concatenate((words >> 16) & 255, words >> 24)), np.int32)


@inline
def _quarters(x: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    return (
        strided_lanes(x, 0, 1, LANES),
        strided_lanes(x, LANES, 1, LANES),
        strided_lanes(x, _TWO, 1, LANES),
        strided_lanes(x, _THREE, 1, LANES),
    )


@inline
def _collect(steps: Vector, target: ByteOutput) -> Vector:
    """`to_bytes`, back in the order from before `_spread`."""
    low, high = target.low - target.zero_point, target.high - target.zero_point
    first, second, third, fourth = _quarters(minimum(maximum(steps, low), high))
    words = first + (second << 8) + (third << 16) + (fourth << 24) + target.zero_point * 0x01010101
    return bitcast(words, np.uint8) ^ target.flip


@inline
def _rescale(x: Vector, factor: Factor) -> Vector:
    """For |x| < 2**30 or no right shift. Both roundings are added to the product at once."""
    half = ((1 << factor.right) >> 1) * factor.rounds
    nudge = (half << 31) + 2**30
    # Even and odd lanes are multiplied where they stand, which needs no widening.
    pairs, multiplier = bitcast(x << factor.left, np.int64), np.int32(factor.multiplier)
    even = bitcast(((pairs << 32) >> 32) * multiplier + nudge, np.uint64)
    odd = bitcast((pairs >> 32) * multiplier + nudge, np.uint64)
    product = bitcast(((even >> 31) & 0xFFFFFFFF) | ((odd >> 31) << 32), np.int32)
    return (product + minimum(maximum(x, -min(half, 1)), 0)) >> factor.right


class Estimate(NamedTuple):
    """(a * a_weight + b * b_weight + bias) >> shift, unless the bits shifted out are < doubt."""

    a_weight: int
    b_weight: int
    bias: int
    shift: int
    doubt: int


class Sum(NamedTuple):
    estimate: Estimate
    a_zero_point: int
    b_zero_point: int
    a_factor: Factor
    b_factor: Factor
    b_sign: int
    factor: Factor
    target: ByteOutput


@inline
def _add(a: Vector, b: Vector, plan: Sum) -> Vector:
    x, y, estimate = _spread(a, plan.target.flip), _spread(b, plan.target.flip), plan.estimate
    total = x * estimate.a_weight + y * estimate.b_weight + estimate.bias
    first, second, third, fourth = _quarters(total & ((1 << estimate.shift) - 1))
    if not any_lane(minimum(minimum(first, second), minimum(third, fourth)) < estimate.doubt):
        return _collect(total >> estimate.shift, plan.target)
    x = _rescale(x - plan.a_zero_point, plan.a_factor)
    y = _rescale(y - plan.b_zero_point, plan.b_factor)
    return _collect(_rescale(x + y * plan.b_sign, plan.factor), plan.target)


class FusedSum(NamedTuple):
    """a * a_ratio + (b * b_ratio + offset), of the elements as their type has them."""

    a_ratio: np.float32
    b_ratio: np.float32
    offset: np.float32
    target: ByteOutput


@inline
def _fma_in_float64(x: Vector, factor: np.float32, addend: Vector) -> Vector:
    """A byte times a float32 is exact there."""
    return convert(convert(x, np.float64) * factor + convert(addend, np.float64), np.float32)


_fused = if_fused(fma, _fma_in_float64)


@inline
def _add_fused(a: Vector, b: Vector, plan: FusedSum) -> Vector:
    flip = plan.target.flip
    x, y = (
        convert(_spread(a, flip) - flip, np.float32),
        convert(_spread(b, flip) - flip, np.float32),
    )
    total = _fused(x, plan.a_ratio, _fused(y, plan.b_ratio, splat(plan.offset, _FOUR)))
    levels = convert(rint(minimum(maximum(total, -256.0), 256.0)), np.int32)
    return _collect(levels + (flip - plan.target.zero_point), plan.target)


class Product(NamedTuple):
    a_zero_point: int
    b_zero_point: int
    factor: Factor
    float_factor: float  # if not 0, it replaces `factor`, and ties go to even
    offset: int  # takes part in that rounding, and is taken off again
    target: ByteOutput


@inline
def _multiply(a: Vector, b: Vector, plan: Product) -> Vector:
    x = _spread(a, plan.target.flip) - plan.a_zero_point
    product = x * (_spread(b, plan.target.flip) - plan.b_zero_point)
    if plan.float_factor:
        real = convert(product, np.float32) * plan.float_factor + np.float32(plan.offset)
        steps = convert(rint(real), np.int32) - plan.offset
    else:
        steps = _rescale(product, plan.factor)
    return _collect(steps, plan.target)


class Slopes(NamedTuple):
    zero_point: int
    alpha_zero_point: int
    positive: Factor
    negative: Factor
    target: ByteOutput


@inline
def _prelu(a: Vector, b: Vector, plan: Slopes) -> Vector:
    x = _spread(a, plan.target.flip) - plan.zero_point
    alpha = _spread(b, plan.target.flip) - plan.alpha_zero_point
    steps = select(x >= 0, _rescale(x, plan.positive), _rescale(x * alpha, plan.negative))
    return _collect(steps, plan.target)


add = pairwise(_add, np.uint8, settings_type=Sum)
add_fused = pairwise(_add_fused, np.uint8, settings_type=FusedSum)
multiply = pairwise(_multiply, np.uint8, settings_type=Product)
prelu = pairwise(_prelu, np.uint8, settings_type=Slopes)
