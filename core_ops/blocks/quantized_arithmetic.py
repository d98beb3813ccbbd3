"""Quantized sums and products, as each arithmetic computes them."""

import math
from typing import Any

import numpy as np

from core_ops.blocks.broadcasting import pair_step
from core_ops.blocks.rescaling import factor, float32_product, target
from core_ops.kernels import quantized_binary
from core_ops.kernels.quantized_binary import Estimate, Product, Sum
from core_ops.schema import Step

_HEADROOM = 20  # bits that the inputs of a sum gain before they are rescaled

# An estimate is off by under this many units: 255 from its rounded weights, and at most 70 from
# the roundings of the exact sum.
_ESTIMATE_ERROR = 384


def sum_step(call: Any, sign: int) -> Step:
    a, b, output = call.a, call.b, call.output
    common = 2 * max(a.scale, b.scale)
    plan = Sum(
        _estimate(call, sign),
        a.zero_point,
        b.zero_point,
        factor(a.scale / common, _HEADROOM),
        factor(b.scale / common, _HEADROOM),
        sign,
        False,
        factor(common / (2**_HEADROOM * output.scale)),
        target(output, call.activation),
    )
    return pair_step(quantized_binary.add, a, b, plan)


def _estimate(call: Any, sign: int) -> Estimate:
    """Two products that settle nearly every element, so that few need the exact sum's six."""
    a_ratio, b_ratio = call.a.scale / call.output.scale, call.b.scale / call.output.scale
    shift = 31 - math.frexp(256 * (a_ratio + b_ratio) + 257)[1]
    if 2**shift <= 2 * _ESTIMATE_ERROR:
        return Estimate(0, 0, 0, 0, doubt=1)
    weights = round(a_ratio * 2**shift), sign * round(b_ratio * 2**shift)
    return _weighted(call, *weights, shift, _ESTIMATE_ERROR)


def _weighted(call: Any, a_weight: int, b_weight: int, shift: int, error: int) -> Estimate:
    bias = (2 * target(call.output).zero_point + 1) << (shift - 1)
    bias -= a_weight * call.a.zero_point + b_weight * call.b.zero_point
    return Estimate(a_weight, b_weight, bias + error, shift, 2 * error)


def product_step(call: Any) -> Step:
    a, b, output = call.a, call.b, call.output
    real = float32_product(a.scale, b.scale) / output.scale
    plan = Product(
        a.zero_point, b.zero_point, factor(real), np.float32(0), target(output, call.activation)
    )
    return pair_step(quantized_binary.multiply, a, b, plan)
