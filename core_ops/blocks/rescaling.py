"""Fixed-point factors: as settings of the 8-bit kernels, and applied to tables in NumPy."""

import sys

import numpy as np

from core_ops.blocks.quantization import Activation, fixed_point
from core_ops.kernels.quantized_binary import Factor, Target
from core_ops.model import Array, Operand


def float32_product(first: float, second: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.float32(first) * np.float32(second))


def float32_quotient(first: float, second: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.float32(first) / np.float32(second))


def factor(real: float, left: int = 0) -> Factor:
    """`real` × 2^left. A left shift counts modulo 32, as it does on the originals' processors."""
    multiplier, shift = fixed_point(min(sys.float_info.max, real))
    return Factor((left + max(shift, 0)) % 32, multiplier, max(-shift, 0))


def target(output: Operand, activation: Activation = Activation.NONE) -> Target:
    flip = -output.type.range[0]
    low, high = activation.quantized_bounds(output)
    return Target(output.zero_point + flip, low + flip, high + flip, flip)


def steps(stored: Array, operand: Operand) -> Array:
    return stored.astype(np.int64) - operand.zero_point


def stored(steps: Array, output: Operand, activation: Activation = Activation.NONE) -> Array:
    levels = np.clip(steps + output.zero_point, *activation.quantized_bounds(output))
    return np.asarray(levels, output.type.dtype)


def high_product(x: Array | int, y: Array | int, bits: int = 31) -> Array:
    """x × y / 2^bits with ties upward, saturated: the product of two fractions of that size."""
    return np.asarray(np.minimum((np.int64(1) * x * y + (1 << bits - 1)) >> bits, (1 << bits) - 1))


def rounding_shift(x: Array, shift: Array | int) -> Array:
    """x / 2^shift with ties away from zero."""
    return np.asarray(np.sign(x) * ((np.abs(x) + ((1 << shift) >> 1)) >> shift))


def rescale(x: Array, by: Factor) -> Array:
    raised = (x << by.left).astype(np.int32)
    return rounding_shift(high_product(raised, by.multiplier), by.right)
