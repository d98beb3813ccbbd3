"""Fixed-point factors: as settings of the 8-bit kernels, and applied to tables in NumPy."""

import math
import sys
from collections.abc import Iterable
from functools import reduce

import numpy as np

from core_ops.blocks.quantization.conversion import (
    Activation,
    dequantize,
    every_byte,
    fixed_point,
    half_away,
)
from core_ops.kernels.elementwise.quantized_binary import ByteOutput, Factor
from core_ops.model import Array, Operand
from core_ops.profiles import rules


def float32_product(first: float, second: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.float32(first) * np.float32(second))


def float32_quotient(first: float, second: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.float32(first) / np.float32(second))


def multiply_add(
    x: Array | int, scale: np.float32, offset: np.float32, rule: rules.MultiplyAdd
) -> Array:
    """In float32, of whole numbers. Their product with a float32 is exact in float64."""
    product = np.asarray(x, np.float32).astype(np.float64) * scale
    is_fused = rule is rules.MultiplyAdd.FUSED
    return np.asarray((product if is_fused else product.astype(np.float32)) + offset, np.float32)


def scale_ratio(precision: rules.ScalePrecision, above: Iterable[float], below: float) -> float:
    """A product of scales over another, all in that precision."""
    if precision is rules.ScalePrecision.FLOAT32:
        return float32_quotient(reduce(float32_product, above), below)
    return math.prod(above) / below


def product_ratio(
    precision: rules.ScalePrecision, a: Operand, b: Operand, output: Operand
) -> float:
    """a.scale × b.scale / output.scale. Only the product has that precision."""
    is_narrow = precision is rules.ScalePrecision.FLOAT32
    return (float32_product(a.scale, b.scale) if is_narrow else a.scale * b.scale) / output.scale


def factor(real: float, left: int = 0) -> Factor:
    """`real` × 2^left. A left shift counts modulo 32, as it does on the originals' processors."""
    multiplier, shift = fixed_point(min(real, sys.float_info.max))
    return Factor((left + max(shift, 0)) % 32, multiplier, max(-shift, 0))


def unsigned_zero_point(operand: Operand) -> int:
    return operand.zero_point - operand.type.range[0]


def byte_output(output: Operand, activation: Activation = Activation.NONE) -> ByteOutput:
    """Its zero point and bounds as the 8-bit kernels take them, with int8 made unsigned."""
    flip = -output.type.range[0]
    low, high = activation.quantized_bounds(output)
    return ByteOutput(unsigned_zero_point(output), low + flip, high + flip, flip)


def steps(stored: Array, operand: Operand) -> Array:
    """The elements less their zero point: so many times the scale."""
    return stored.astype(np.int64) - operand.zero_point


def stored(steps: Array, output: Operand, activation: Activation = Activation.NONE) -> Array:
    """The inverse of `steps`, clamped."""
    levels = np.clip(steps + output.zero_point, *activation.quantized_bounds(output))
    return np.asarray(levels, output.type.dtype)


def high_product(x: Array | int, y: Array | int, bits: int = 31) -> Array:
    """x × y / 2^bits with ties upward, saturated: the product of two fractions of that size."""
    return np.asarray(np.minimum((np.int64(1) * x * y + (1 << bits - 1)) >> bits, (1 << bits) - 1))


def rounding_shift(x: Array, shift: Array | int) -> Array:
    """x / 2^shift with ties away from zero."""
    return np.asarray(np.sign(x) * ((np.abs(x) + ((1 << shift) >> 1)) >> shift))


def rescale(x: Array, by: Factor, *, ties_upward: bool = False) -> Array:
    product = high_product((x << by.left).astype(np.int32), by.multiplier)
    if ties_upward:
        return np.asarray((product + ((1 << by.right) >> 1)) >> by.right)
    return rounding_shift(product, by.right)


def moved_bytes(input: Operand, output: Operand, copy: rules.Copy) -> Array | None:
    """What `every_byte` becomes when it is copied to `output`, or None if it stays as it is.

    Requantizing adds the zero point before it rounds.
    """
    if copy is rules.Copy.STORED or not input.type.is_quantized:
        return None
    real = dequantize(every_byte(input), input).astype(np.float64)
    levels = np.clip(real / output.scale + output.zero_point, *output.type.range)
    table = half_away(levels).astype(output.type.dtype)
    return None if np.array_equal(table, every_byte(input)) else table
