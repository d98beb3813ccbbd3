"""gemmlowp's rescaling on int64 arrays that hold int32 values, and fused activations."""

import math

import numpy as np

from tests.oracle.tensors import half_away

ACTIVATION_BOUNDS = [(-np.inf, np.inf), (0, np.inf), (-1, 1), (0, 6)]


def multiplier_and_shift(real):
    fraction, shift = math.frexp(float(real))
    multiplier = int(half_away(fraction * 2**31))
    if multiplier == 2**31:
        multiplier, shift = 2**30, shift + 1
    return (multiplier, shift) if shift >= -31 else (0, 0)


def doubling_high_multiply(a, b):
    product = np.asarray(a, np.int64) * np.asarray(b, np.int64)
    nudged = product + np.where(product >= 0, 2**30, 1 - 2**30)
    return np.minimum(np.sign(nudged) * (np.abs(nudged) // 2**31), 2**31 - 1)


def divide_by_power_of_two(x, exponent):
    x, divisor = np.asarray(x, np.int64), np.int64(1) << np.asarray(exponent, np.int64)
    return np.sign(x) * ((np.abs(x) + divisor // 2) // divisor)


def rescale(x, multiplier, shift):
    raised = (np.asarray(x, np.int64) << np.maximum(shift, 0)).astype(np.int32)
    product = doubling_high_multiply(raised, multiplier)
    return divide_by_power_of_two(product, np.maximum(np.negative(shift), 0))


def activation_range(activation, output):
    """The bounds of a fused activation, as stored elements of a quantized `output`."""
    with np.errstate(over="ignore"):
        steps = np.array(ACTIVATION_BOUNDS[activation], np.float32) / np.float32(output.scale)
    low, high = np.clip(half_away(steps) + output.zero_point, *output.range)
    return int(low), int(high)
