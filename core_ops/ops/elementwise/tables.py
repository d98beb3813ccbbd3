"""Quantized functions of one tensor, as their results for `every_element` of the input."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from core_ops.blocks import transcendental
from core_ops.blocks.quantization.conversion import (
    dequantize,
    fixed_point,
    half_away,
    short_multiplier,
)
from core_ops.blocks.quantization.rescaling import (
    factor,
    float32_product,
    float32_quotient,
    high_product,
    rescale,
    rounding_shift,
    scale_ratio,
    steps,
    stored,
)
from core_ops.blocks.quantization.words import (
    breakpoints,
    interpolated,
    interpolated_sigmoid,
    power_of_two,
)
from core_ops.kernels.jit import Kernel
from core_ops.kernels.math import fixed_tables
from core_ops.kernels.recurrent import squashing
from core_ops.model import Array, Operand
from core_ops.model.types import SYMM16
from core_ops.profiles import rules

_INT16 = -(2**15), 2**15 - 1


def every_element(operand: Operand) -> Array:
    """Of an 8-bit or 16-bit type, in the order of their bits."""
    dtype = operand.type.dtype
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


def rounded(function: Callable[[Array], Any], x: Array) -> Array:
    """A float64 function of float32 numbers, rounded to float32."""
    return np.asarray(function(x.astype(np.float64)), np.float32)


def through_floats(
    call: Any, function: Callable[[Array], Array], rounding: rules.Table = rules.Table.HALF_AWAY
) -> Array:
    """LiteRT's table of a float32 function. NaN gives the zero point."""
    if call.input.type is SYMM16:
        scales = np.float32(call.input.scale), np.float32(call.output.scale)
        return interpolated(breakpoints(function, *scales), every_element(call.input))
    output, reciprocal = call.output, np.float32(float32_quotient(1, call.output.scale))
    with np.errstate(all="ignore"):
        real = np.nan_to_num(
            function(dequantize(every_element(call.input), call.input)) * reciprocal
        )
    if rounding is rules.Table.HALF_EVEN:
        return stored(np.rint(real + np.float32(output.zero_point)) - output.zero_point, output)
    return stored(half_away(real), output)


def gelu(x: Array, approximate: bool) -> Array:
    if approximate:
        inner = np.float32(math.sqrt(2 / math.pi)) * (x + np.float32(0.044715) * x * x * x)
        return np.asarray(0.5 * x * (1 + rounded(transcendental.tanh, inner)))
    return 0.5 * x * rounded(transcendental.erfc, x * np.float32(-math.sqrt(0.5)))


def through_fixed_point(call: Any, function: Kernel, fraction_bits: int) -> Array:
    """NNAPI's table of a function from Q4.27 to Q0.31. Inputs far from 0 saturate unevaluated."""
    x = steps(every_element(call.input), call.input)
    real = min(call.input.scale, 16.0) * 2**27
    radius = (15 << 27) >> max(fixed_point(real)[1], 0)
    results = np.empty(256, np.int64)
    function(rescale(np.clip(x, -radius, radius), factor(real)), results)
    results = rounding_shift(results, 31 - fraction_bits)
    reach = radius if call.input.type.range[0] else radius + 1  # int8 saturates one step sooner
    return stored(np.select([x <= -reach, x >= reach], [-256, 256], results), call.output)


def word_sigmoid(call: Any, *, is_tanh: bool) -> Array:
    """In Q0.15."""
    x, power = every_element(call.input), power_of_two(call.input.scale)
    if power is None or not (power == -12 or (is_tanh and power == -11)):
        return interpolated_sigmoid(x, call.input.scale, is_tanh=is_tanh)
    if call.profile.word_sigmoid is rules.WordSigmoid.FIXED_POINT:
        table = squashing.tanh_table(3) if is_tanh else squashing.logistic_table()
        return np.asarray(table[np.clip(x.astype(np.int64) << power + 12, *_INT16)])
    return interpolated_sigmoid(x, 2.0**power, is_tanh=is_tanh)


def leaky_relu(call: Any) -> Array:
    input, output = call.input, call.output
    x, slope = steps(every_element(input), input), input.scale * call.alpha / output.scale
    rule = call.profile.declining(input.type is SYMM16).leaky_relu
    if rule is rules.Slopes.IN_256THS and (slopes := _short_slopes(call)):
        return stored((x * np.where(x < 0, *slopes) + 128) >> 8, output)
    sign, by = -1 if slope < 0 else 1, factor(abs(slope))
    if rule is rules.Slopes.SIGNED_FACTOR and input.type is SYMM16:
        sign, by = 1, by._replace(multiplier=sign * by.multiplier)
    negative = rescale(x, by) * sign
    return stored(np.where(x < 0, negative, rescale(x, factor(input.scale / output.scale))), output)


def _short_slopes(call: Any) -> tuple[int, int] | None:
    """Below and above 0, in 256ths. None for the slopes that XNNPACK leaves to LiteRT."""
    above = float32_quotient(call.input.scale, call.output.scale)
    below = float32_product(above, call.alpha)
    if 2**-8 <= above <= 128 and -128 + 2**-8 <= below <= 128 and abs(below) >= 2**-8:
        return round(256 * below), round(256 * above)
    return None


def absolute(call: Any) -> Array:
    size = np.abs(steps(every_element(call.input), call.input))
    return stored(rescale(size, factor(call.input.scale / call.output.scale)), call.output)


def square_root(call: Any) -> Array:
    real = np.maximum(dequantize(every_element(call.input), call.input), 0)
    with np.errstate(all="ignore"):
        return stored(np.trunc(np.sqrt(real) / np.float32(call.output.scale)), call.output)


def word_reciprocal_root(call: Any) -> Array:
    highest = np.float32(_INT16[1]) * np.float32(call.output.scale)
    return through_floats(call, lambda x: np.where(x > 0, 1 / np.sqrt(x), highest))


def reciprocal_root(call: Any) -> Array:
    x = steps(every_element(call.input), call.input)
    roots = np.empty_like(x)
    fixed_tables.reciprocal_root(x, roots)
    unit = float32_product(math.sqrt(call.input.scale), call.output.scale)
    if call.profile.reciprocal_root is rules.ReciprocalRoot.ALWAYS_FIXED_POINT:
        unit = math.sqrt(call.input.scale) * call.output.scale
    by = factor(min(2**-20 / unit, 2**9) if unit else 2**9)  # from there on, all saturate
    return stored(np.where(x > 0, rescale(roots, by), 2**16), call.output)


def exponential(call: Any) -> Array:
    return through_floats(call, lambda x: rounded(transcendental.exp, x))


def logarithm(call: Any) -> Array:
    lowest = dequantize(np.array(call.output.type.range[0]), call.output)
    return through_floats(call, lambda x: np.where(x > 0, rounded(transcendental.log, x), lowest))


def hard_swish_factor(call: Any) -> tuple[int, int]:
    """From the input with 7 more bits to the output, as a Q0.15 multiplier and an exponent."""
    return _short_fixed_point(
        scale_ratio(call.profile.scales, [call.input.scale, 2**-7], call.output.scale)
    )


def _short_fixed_point(real: float) -> tuple[int, int]:
    multiplier, exponent = fixed_point(min(real, 2.0**30))
    return short_multiplier(multiplier), exponent


def hard_swish(call: Any, *, in_vectors: bool = False) -> Array:
    """x times a gate that rises from 0 at -3 to 1 at 3, all in 16 bits."""

    def shifted(y: Array, right: int) -> Array:
        return (y + (1 << right >> 1)) >> right if in_vectors else rounding_shift(y, right)

    x = steps(every_element(call.input), call.input) << 7
    to_gate = scale_ratio(call.profile.scales, [call.input.scale, 2**-7], 3 / 2**15)
    multiplier, exponent = _short_fixed_point(to_gate)
    if exponent > 0:
        gate = high_product(np.clip(x << exponent - 1, *_INT16), multiplier, 15)
        gate = np.clip(2 * gate, *_INT16)
    else:
        gate = shifted(high_product(x, multiplier, 15), -exponent)
    multiplier, exponent = hard_swish_factor(call)
    product = ((gate + 2**15) >> 1) * high_product(x, multiplier, 15)
    high = product >> 15 if in_vectors else np.sign(product) * (np.abs(product) >> 15)
    return stored(shifted(high, -exponent), call.output)
