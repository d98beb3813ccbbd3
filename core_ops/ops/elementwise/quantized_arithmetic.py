"""Quantized sums, products and quotients, as each profile computes them."""

import math
import re
from typing import Any

import numpy as np

from core_ops.blocks.broadcasting import collapsed_axes, pair_step, pair_table_step
from core_ops.blocks.quantization.conversion import fixed_point
from core_ops.blocks.quantization.positions import by_position
from core_ops.blocks.quantization.rescaling import (
    byte_output,
    factor,
    float32_product,
    float32_quotient,
    high_product,
    product_ratio,
    rounding_shift,
    steps,
    stored,
    unsigned_zero_point,
)
from core_ops.kernels.elementwise import quantized_binary
from core_ops.kernels.elementwise.quantized_binary import Estimate, Factor, FusedSum, Product, Sum
from core_ops.kernels.math import fixed_tables
from core_ops.model import Array
from core_ops.model.types import QS8
from core_ops.profiles import rules
from core_ops.schema import Step

_HEADROOM = 20  # bits that the inputs of a sum gain before they are rescaled

# An estimate is off by under this many units: 255 from its rounded weights, and at most 70 from
# the roundings of the exact sum.
_ESTIMATE_ERROR = 384

# The broadcasts that LiteRT's optimized ADD vectorizes. A letter is an axis, innermost first, along
# which both inputs advance (=), or only the one named.
_VECTORIZED_BROADCASTS = re.compile("=?(a=?b?|b=?a?)?=?")


def sum_step(call: Any, sign: int) -> Step:
    if call.profile.add is rules.Add.FUSED:
        return _fused_sum(call, sign)
    a, b, output = call.a, call.b, call.output
    common = 2 * max(a.scale, b.scale)
    plan = Sum(
        _estimate(call, sign),
        unsigned_zero_point(a),
        unsigned_zero_point(b),
        factor(a.scale / common, _HEADROOM),
        factor(b.scale / common, _HEADROOM),
        sign,
        factor(common / (2**_HEADROOM * output.scale)),
        byte_output(output, call.activation),
    )
    if call.profile.add is rules.Add.WEIGHTED and (linear := _weighted_sum(call, sign)):
        return _sum(call, plan._replace(estimate=linear))
    if call.profile.declining().add is rules.Add.VECTORIZED and sign > 0:
        return _vectorized_sum(call, plan)
    return _sum(call, plan)


def _sum(call: Any, plan: Sum) -> Step:
    return pair_step(quantized_binary.add, call.a, call.b, plan)


def _fused_sum(call: Any, sign: int) -> Step:
    """If `a` alone is stretched along the innermost axis, the two change places."""
    is_swapped = not collapsed_axes(call.a.shape, call.b.shape)[0][1] or call.output.size == 1
    terms = [(call.a, 1), (call.b, sign)][:: -1 if is_swapped else 1]
    (a, _), (b, _) = terms
    # Capped far beyond saturation, so that no sum is infinite.
    a_ratio, b_ratio = (
        np.float32(own * min(float32_quotient(x.scale, call.output.scale), 2.0**80))
        for x, own in terms
    )
    origin = np.float32(float(a_ratio) * a.zero_point + float(b_ratio * np.float32(b.zero_point)))
    offset = np.float32(call.output.zero_point) - origin
    plan = FusedSum(a_ratio, b_ratio, offset, byte_output(call.output, call.activation))
    step = pair_step(quantized_binary.add_fused, a, b, plan)
    return (lambda x, y, out: step(y, x, out)) if is_swapped else step


def _estimate(call: Any, sign: int) -> Estimate:
    """A weighted sum that settles nearly every element, so that few need the exact arithmetic."""
    a_ratio, b_ratio = call.a.scale / call.output.scale, call.b.scale / call.output.scale
    shift = 31 - math.frexp(256 * (a_ratio + b_ratio) + 257)[1]
    if 2**shift <= 2 * _ESTIMATE_ERROR:
        return Estimate(0, 0, 0, 0, doubt=1)
    return _weighted(call, a_ratio, sign * b_ratio, shift, _ESTIMATE_ERROR)


def _weighted_sum(call: Any, sign: int) -> Estimate | None:
    """None for the scales that XNNPACK leaves to LiteRT."""
    a_ratio, b_ratio = (float32_quotient(x.scale, call.output.scale) for x in (call.a, call.b))
    if min(a_ratio, b_ratio) < 2**-10 or max(a_ratio, b_ratio) >= 2**8:
        return None
    shift = 21 - math.frexp(max(a_ratio, b_ratio))[1]
    return _weighted(call, a_ratio, sign * b_ratio, shift, error=0)


def _weighted(call: Any, a_ratio: float, b_ratio: float, shift: int, error: int) -> Estimate:
    a_weight, b_weight = round(a_ratio * 2**shift), round(b_ratio * 2**shift)
    bias = 1 << shift - 1
    bias -= a_weight * unsigned_zero_point(call.a) + b_weight * unsigned_zero_point(call.b)
    return Estimate(a_weight, b_weight, bias + error, shift, 2 * error)


def _vectorized_sum(call: Any, plan: Sum) -> Step:
    axes = collapsed_axes(call.a.shape, call.b.shape)
    pattern = "".join("=" if a and b else "a" if a else "b" for _, a, b in axes)
    if not _VECTORIZED_BROADCASTS.fullmatch(pattern):
        return _sum(call, plan)
    if call.a.type is QS8 and pattern[0] == "=":
        block, change = 16, _shifting_first
    else:
        block, change = 8, _truncating
    changed = plan._replace(a_factor=change(plan.a_factor), b_factor=change(plan.b_factor))
    return by_position(_sum(call, changed), _sum(call, plan), axes[0][0], block)


def _shifting_first(by: Factor) -> Factor:
    return Factor(by.left - by.right, by.multiplier, 0) if by.right <= by.left else by


def _truncating(by: Factor) -> Factor:
    return by._replace(rounds=False)


def product_step(call: Any) -> Step:
    a, b, output = call.a, call.b, call.output
    real = product_ratio(call.profile.scales, a, b, output)
    float_factor = float32_quotient(float32_product(a.scale, b.scale), output.scale)
    offset, is_delegated = 0, 2**-16 <= float_factor < 2**8
    if call.profile.multiply is rules.Multiply.ONCE and is_delegated:
        return _exact_product(call, float_factor)
    if call.profile.multiply is rules.Multiply.FLOAT32_OFFSET:
        float_factor, offset = min(float_factor, 2.0**9), output.zero_point  # more only saturates
    elif call.profile.multiply is not rules.Multiply.FLOAT32 or not is_delegated:
        float_factor = 0.0
    if call.profile.declining().multiply is rules.Multiply.VECTORIZED and real >= 2**31:
        real = 0.0  # a vector's lanes are shifted out altogether
    limits = byte_output(output, call.activation)
    plan = Product(
        unsigned_zero_point(a), unsigned_zero_point(b), factor(real), float_factor, offset, limits
    )
    return pair_step(quantized_binary.multiply, a, b, plan)


def _exact_product(call: Any, float_factor: float) -> Step:
    def product(a: Array, b: Array) -> Array:
        real = steps(a, call.a) * steps(b, call.b) * float_factor  # exact in float64
        return stored(np.floor(real + 0.5), call.output, call.activation)

    return pair_table_step(product, call.a, call.b)


def quotient_step(call: Any) -> Step:
    """LiteRT's: `a`, shifted up to fill 32 bits, times a fixed-point reciprocal of `b`."""
    multiplier, shift = fixed_point(call.a.scale / (call.b.scale * call.output.scale))

    def quotient(a: Array, b: Array) -> Array:
        divisor = steps(b, call.b)
        x, size = steps(a, call.a) * np.sign(divisor), np.maximum(np.abs(divisor), 1)
        power, reciprocal = _bit_length(size) - 1, np.empty(size.shape, np.int64)
        fixed_tables.reciprocal_of_one_plus((size << 31 - power) - 2**31, reciprocal)
        headroom = 31 - _bit_length(np.where(x < 0, ~x, x))
        product = high_product(high_product(x << headroom, reciprocal), multiplier)
        right = np.clip(power + headroom - shift, 0, 62)
        return stored(rounding_shift(product, right), call.output, call.activation)

    return pair_table_step(quotient, call.a, call.b)


def _bit_length(x: Array) -> Array:
    return np.asarray(np.frexp(x)[1], np.int64)
