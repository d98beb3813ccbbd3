"""How each profile turns sums of quantized elements into a quantized mean or sum.

Each function gives a step from int32 sums, taken with int8 made unsigned, to the output.
"""

from typing import Any

import numpy as np

from core_ops.blocks.quantization.conversion import fixed_point
from core_ops.blocks.quantization.rescaling import (
    byte_output,
    factor,
    float32_product,
    float32_quotient,
    multiply_add,
)
from core_ops.blocks.quantization.words import rescaling_step
from core_ops.blocks.steps import bits
from core_ops.kernels.elementwise.quantized_binary import Factor
from core_ops.kernels.jit import Kernel
from core_ops.kernels.reduction import means
from core_ops.model import Operand
from core_ops.model.types import SYMM16
from core_ops.profiles import rules
from core_ops.schema import Step

_OPTIMIZED_BLOCK = 16  # channels that LiteRT's optimized mean rounds with vector instructions


def finish_mean(call: Any, count: int, is_spatial: bool) -> Step:
    """`is_spatial`: over the height and width of a rank-4 tensor, keeping its dimensions."""
    x, y = call.input, call.output
    if x.type is SYMM16:
        return rescaling_step(0, _divided_factor(x, y, count), y)
    if call.profile.mean is rules.Mean.TRUNCATED and x.quantization == y.quantization:
        return _step(means.truncate, _excess(x, count), count)
    if call.profile.mean is rules.Mean.FLOAT32:
        return _float32_to_even(call, count, divisor=count)
    if call.profile.mean is rules.Mean.FLOAT32_STEPS:
        scale = np.float32(min(float32_quotient(x.scale, float32_product(y.scale, count)), 2.0**80))
        excess = _excess(x, count) + x.zero_point * count
        return _step(means.rescale_float, excess, scale, np.float32(0), False, True, byte_output(y))
    if call.profile.mean is rules.Mean.SPATIAL and is_spatial:
        return _spatial_mean(x, y, count)
    return _fixed_point(x, y, count, _divided_factor(x, y, count))


def _divided_factor(x: Operand, y: Operand, count: int) -> Factor:
    multiplier, shift = fixed_point(x.scale / y.scale)
    extra = min(count.bit_length() - 1, 31 + shift)
    shift -= extra
    return Factor(max(shift, 0) % 32, (multiplier << extra) // count, max(-shift, 0))


@np.errstate(all="ignore")
def finish_sum(call: Any, count: int) -> Step:
    x, y = call.input, call.output
    if x.type is SYMM16:
        if call.profile.sum is rules.Sum.FIXED_POINT:
            return rescaling_step(0, factor(x.scale / y.scale), y)
        return lambda sums, out: (means.rescale_words_by_float.on(sums, _float_ratio(x, y), out),)
    if call.profile.sum is rules.Sum.FLOAT32_EVEN:
        return _float32_to_even(call, count, divisor=1)
    if call.profile.sum is rules.Sum.FLOAT32_AWAY:
        scale = _float_ratio(x, y)
        offset = np.float32(-x.zero_point) * scale * np.float32(count)
        line = scale, offset, call.profile.multiply_add is rules.MultiplyAdd.FUSED
        return _step(means.rescale_float, _excess(x, count), *line, False, byte_output(y))
    return _fixed_point(x, y, count, factor(x.scale / y.scale))


def _step(kernel: Kernel, *settings: Any) -> Step:
    return lambda sums, out: (kernel.on(sums, *settings, bits(out)),)


def _float_ratio(x: Operand, y: Operand) -> np.float32:
    """Capped far beyond saturation, so that no product with it is infinite and a 0 stays 0."""
    return np.float32(min(float32_quotient(x.scale, y.scale), 2.0**80))


def _excess(x: Operand, count: int) -> int:
    """What making int8 unsigned added to a sum."""
    return -x.type.range[0] * count


def _fixed_point(x: Operand, y: Operand, count: int, by: Factor) -> Step:
    excess = _excess(x, count) + x.zero_point * count
    return _step(means.rescale_fixed, excess, by, y.size, 0, byte_output(y))


@np.errstate(all="ignore")
def _spatial_mean(x: Operand, y: Operand, count: int) -> Step:
    """The input's zero point is rescaled and rounded apart from the sum."""
    x_scale, y_scale, depth = np.float32(x.scale), np.float32(y.scale), x.shape[3]
    shifted = np.float32(x.zero_point) * x_scale / y_scale
    rounded = int(np.clip(shifted + np.copysign(np.float32(0.5), shifted), -(2**30), 2**30))
    to = byte_output(y)._replace(zero_point=byte_output(y).zero_point - rounded)
    by = factor(float(x_scale / (np.float32(count) * y_scale)))
    upward = depth - depth % _OPTIMIZED_BLOCK
    return _step(means.rescale_fixed, _excess(x, count), by, depth, upward, to)


@np.errstate(all="ignore")
def _float32_to_even(call: Any, count: int, divisor: int) -> Step:
    """Both zero points are part of the offset, so they take part in the rounding."""
    x, y, rule = call.input, call.output, call.profile.multiply_add
    scale = _float_ratio(x, y) * (1 / np.float32(divisor))
    offset = multiply_add(-count * x.zero_point, scale, np.float32(y.zero_point), rule)[()]
    to = byte_output(y)._replace(zero_point=byte_output(y).flip)
    is_fused = rule is rules.MultiplyAdd.FUSED
    return _step(means.rescale_float, _excess(x, count), scale, offset, is_fused, True, to)
