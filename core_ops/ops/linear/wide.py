"""Layers of 16-bit inputs, as sums of 8-bit products.

An input is cut into digits, which are small enough that no int32 sum wraps, and 16-bit weights
into their two bytes. The sums for each pair are added in int64. A depthwise layer sums its digits
in float32, where they are exact.
"""

import math
from dataclasses import replace
from itertools import product

import numpy as np

from core_ops.blocks.linear.dense import integer_step
from core_ops.blocks.linear.lowering import Convolution, repeat_into
from core_ops.blocks.memory import PackedArray, scratch
from core_ops.blocks.quantization.requantization import plan_wide_requantization
from core_ops.errors import TooLarge
from core_ops.kernels.linear import wide
from core_ops.model import Array, Operand, OperandType
from core_ops.model.types import F32, I64, SYMM16
from core_ops.ops.linear.depthwise import depthwise_step
from core_ops.schema import Launches, Step

_UNSIGNED = Operand(OperandType.TENSOR_UINT8)
_LIFT = 2**15  # makes an element unsigned
_LARGEST_WEIGHT = 255
_MOST_FLOAT_TAPS = 2**24 // (255 * 128)


def sums_in_64_bits(filter: Operand, bias: Operand | None) -> bool:
    return filter.type is SYMM16 or bias is None or bias.type is I64


def _digit_bits(conv: Convolution) -> int:
    terms = conv.rows.taps * conv.columns.taps * conv.image.depth // conv.groups
    for bits in 8, 4, 1:
        if terms * (2**bits - 1) * _LARGEST_WEIGHT < 2**31:
            return bits
    limit = 2**31 // _LARGEST_WEIGHT
    raise TooLarge(f"a sum of 16-bit inputs would have {terms:,} terms; the limit is {limit:,}")


def _weight_parts(conv: Convolution) -> dict[int, Step]:
    """By their left shift."""
    conv = replace(conv, input=_UNSIGNED)
    if conv.filter.type is not SYMM16:
        return {0: integer_step(conv)}
    filters = {0: _UNSIGNED, 8: Operand(_UNSIGNED.type, zero_point=_LIFT >> 8)}
    return {shift: integer_step(replace(conv, filter=x)) for shift, x in filters.items()}


def _dense_totals(conv: Convolution) -> Step:
    """The step `(x, filter, totals)`."""
    bits, parts = _digit_bits(conv), _weight_parts(conv)

    def step(x: Array, filter: Array, totals: Array) -> Launches:
        digits, sums = scratch(x.size, np.uint8), scratch(totals.size, np.int32)
        filters = dict.fromkeys(parts, filter)
        for shift in parts if conv.filter.type is SYMM16 else ():
            byte = PackedArray(wide.digits, filter.size, np.uint8, shift, 255, _LIFT)
            filters[shift] = (yield from byte(filter.reshape(-1))).reshape(filter.shape)
        for shift, (weight_shift, part) in product(range(0, 16, bits), parts.items()):
            zero_point = np.array([(_LIFT >> shift) % 2**bits], np.int32)
            if not weight_shift:
                yield wide.digits.on(x.reshape(-1), shift, 2**bits - 1, _LIFT, digits)
            yield from part(digits, None, zero_point, filters[weight_shift], None, sums)
            yield wide.add_sums.on(sums, shift + weight_shift, not shift + weight_shift, totals)

    return step


def _depthwise_totals(conv: Convolution) -> Step:
    """The same step. The upper digit keeps the sign, so padding is 0 in both."""
    floats = Operand(F32)
    part = depthwise_step(replace(conv, input=floats, output=floats, bounds=(-math.inf, math.inf)))

    def step(x: Array, filter: Array, totals: Array) -> Launches:
        digits, sums = scratch(x.size, np.float32), scratch(totals.size, np.float32)
        for shift, mask in (0, 255), (8, -1):
            yield wide.digits.on(x.reshape(-1), shift, mask, 0, digits)
            yield from part(digits, filter, None, sums)
            yield wide.add_sums.on(sums, shift, not shift, totals)

    return step


def wide_step(conv: Convolution, *, is_depthwise: bool) -> Step:
    """The step `(x, filter, bias, out)`."""
    is_exact = conv.rows.taps * conv.columns.taps <= _MOST_FLOAT_TAPS and not conv.filter.zero_point
    add_up = _depthwise_totals(conv) if is_depthwise and is_exact else _dense_totals(conv)
    depth = conv.bias.size if conv.bias else conv.channels
    operands = conv.input, conv.filter, conv.output
    tables = plan_wide_requantization(
        *operands,
        conv.rounding,
        conv.channels,
        depth,
        is_64_bits=sums_in_64_bits(conv.filter, conv.bias),
    )
    bounds = conv.activation.quantized_bounds(conv.output)
    biases = PackedArray(repeat_into, conv.channels, np.int64)

    def step(x: Array, filter: Array, bias: Array | None, out: Array) -> Launches:
        totals = scratch(out.size, np.int64)
        offsets = np.zeros(conv.channels, np.int64) if bias is None else (yield from biases(bias))
        yield from add_up(x, filter, totals)
        rows = (-1, conv.channels)
        yield wide.requantize.on(totals.reshape(rows), offsets, *tables, *bounds, out.reshape(rows))

    return step
