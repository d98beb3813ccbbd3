"""Sums, products and quotients of 16-bit quantized tensors, as LiteRT computes them."""

from typing import Any

import numpy as np

from core_ops.blocks.broadcasting import pair_step
from core_ops.blocks.quantization.conversion import fixed_point
from core_ops.blocks.quantization.positions import by_position
from core_ops.blocks.quantization.rescaling import factor, product_ratio, scale_ratio
from core_ops.blocks.widening import via_wider_integers
from core_ops.kernels.elementwise import words
from core_ops.kernels.elementwise.quantized_binary import Factor
from core_ops.kernels.elementwise.words import Function, Plan
from core_ops.model.types import SYMM16
from core_ops.profiles import rules
from core_ops.schema import Step

_HEADROOM = 15  # bits that the inputs of a sum gain before they are rescaled


def word_sum_step(call: Any, function: Function) -> Step:
    a, b, output = call.a, call.b, call.output
    common = 2 * max(a.scale, b.scale)
    low, high = call.activation.quantized_bounds(output)
    plan = Plan(
        function.value,
        factor(common / (2**_HEADROOM * output.scale)),
        low,
        high,
        a_factor=factor(a.scale / common, _HEADROOM),
        b_factor=factor(b.scale / common, _HEADROOM),
    )
    step = pair_step(words.combine, a, b, plan)
    is_vectorized = call.profile.declining().add is rules.Add.VECTORIZED
    if not is_vectorized or function is not Function.ADD or not a.size == b.size == output.size:
        return step
    first = plan._replace(
        a_factor=_shift_first(plan.a_factor), b_factor=_shift_first(plan.b_factor)
    )
    return by_position(pair_step(words.combine, a, b, first), step, output.size, 16)


def _shift_first(by: Factor) -> Factor:
    return Factor(by.left - by.right, by.multiplier, 0)


def word_product_step(call: Any) -> Step:
    by = factor(product_ratio(call.profile.scales, call.a, call.b, call.output))
    plan = Plan(Function.MULTIPLY.value, by, *call.activation.quantized_bounds(call.output))
    return pair_step(words.combine, call.a, call.b, plan)


def word_quotient_step(call: Any) -> Step:
    ratio = fixed_point(call.a.scale / (call.b.scale * call.output.scale))
    plan = *ratio, *call.activation.quantized_bounds(call.output)
    return pair_step(words.divide, call.a, call.b, plan)


def word_prelu_step(call: Any) -> Step:
    input, alpha, output = call.input, call.alpha, call.output
    plan = Plan(
        Function.PRELU.value,
        factor(product_ratio(call.profile.scales, input, alpha, output)),
        *SYMM16.range,
        a_factor=factor(scale_ratio(call.profile.scales, [input.scale], output.scale)),
        b_zero_point=alpha.zero_point,
    )
    return via_wider_integers(pair_step(words.combine, input, alpha, plan), np.int16)
