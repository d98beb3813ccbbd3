"""Sums, products and PRELU of 8-bit quantized tensors."""

from typing import NamedTuple, TypeVar

import numpy as np

from core_ops.kernels.jit import inline
from core_ops.kernels.pairs import pairwise
from core_ops.kernels.vector import (
    Vector,
    any_lane,
    bitcast,
    convert,
    maximum,
    minimum,
    rint,
    select,
)

Byte = TypeVar("Byte", np.uint8, np.int8)


class Target(NamedTuple):
    """An output as uint8; `flip` is 128 for int8, whose other fields are then 128 higher."""

    zero_point: int
    low: int
    high: int
    flip: int


class Factor(NamedTuple):
    """x * 2**left, times multiplier / 2**31 and rounded, then divided by 2**right and rounded."""

    left: int
    multiplier: int
    right: int


@inline
def to_bytes(steps: Vector, target: Target) -> Vector:
    """Adds the zero point to int32 lanes, clamps them and narrows them."""
    levels = steps + target.zero_point
    saturated = convert(minimum(maximum(levels, 0), 255), np.uint8)  # one packing instruction
    return minimum(maximum(saturated, target.low), target.high) ^ target.flip


@inline
def _high_product(x: Vector, factor: Factor) -> Vector:
    # Even and odd lanes are multiplied where they stand, which needs no widening.
    pairs, multiplier = bitcast(x << factor.left, np.int64), np.int32(factor.multiplier)
    even = bitcast(((pairs << 32) >> 32) * multiplier + 2**30, np.uint64)
    odd = bitcast((pairs >> 32) * multiplier + 2**30, np.uint64)
    return bitcast(((even >> 31) & 0xFFFFFFFF) | ((odd >> 31) << 32), np.int32)


@inline
def _rescale(x: Vector, factor: Factor) -> Vector:
    product, mask = _high_product(x, factor), (1 << factor.right) - 1
    floored = product >> factor.right
    return select((product & mask) + (product >> 31) > mask >> 1, floored + 1, floored)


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
    truncates: bool  # whether the inputs' last shifts drop their remainders
    factor: Factor
    target: Target


@inline
def _addend(steps: Vector, factor: Factor, truncates: bool) -> Vector:
    return _high_product(steps, factor) >> factor.right if truncates else _rescale(steps, factor)


@inline
def _add(a: Vector, b: Vector, plan: Sum) -> Vector:
    x, y, estimate = convert(a, np.int32), convert(b, np.int32), plan.estimate
    total = x * estimate.a_weight + y * estimate.b_weight + estimate.bias
    steps = total >> estimate.shift
    if any_lane((total & ((1 << estimate.shift) - 1)) < estimate.doubt):
        x = _addend(x - plan.a_zero_point, plan.a_factor, plan.truncates)
        y = _addend(y - plan.b_zero_point, plan.b_factor, plan.truncates)
        steps = _rescale(x + y * plan.b_sign, plan.factor)
    return to_bytes(steps, plan.target)


class Product(NamedTuple):
    a_zero_point: int
    b_zero_point: int
    factor: Factor
    float_factor: float  # if not 0, it replaces `factor`, and ties go to even
    target: Target


@inline
def _multiply(a: Vector, b: Vector, plan: Product) -> Vector:
    x, y = convert(a, np.int32) - plan.a_zero_point, convert(b, np.int32) - plan.b_zero_point
    if plan.float_factor:
        steps = convert(rint(convert(x * y, np.float32) * plan.float_factor), np.int32)
    else:
        steps = _rescale(x * y, plan.factor)
    return to_bytes(steps, plan.target)


class Slopes(NamedTuple):
    zero_point: int
    alpha_zero_point: int
    positive: Factor
    negative: Factor
    target: Target


@inline
def _prelu(a: Vector, b: Vector, plan: Slopes) -> Vector:
    x, alpha = convert(a, np.int32) - plan.zero_point, convert(b, np.int32) - plan.alpha_zero_point
    steps = select(x >= 0, _rescale(x, plan.positive), _rescale(x * alpha, plan.negative))
    return to_bytes(steps, plan.target)


prelu = pairwise(_prelu, Byte, np.uint8, Slopes)
add = pairwise(_add, Byte, np.uint8, Sum)
multiply = pairwise(_multiply, Byte, np.uint8, Product)
