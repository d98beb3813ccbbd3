"""Layers of 16-bit inputs, as sums of 8-bit products.

An input is cut into digits, which are small enough that no int32 sum wraps, and 16-bit weights
into their two bytes. The sums for each pair are added in int64.
"""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from core_ops.blocks.linear.dense import integer_step
from core_ops.blocks.linear.lowering import Convolution, FilterView, repeat_into
from core_ops.blocks.memory import PackedArray, scratch
from core_ops.blocks.quantization.requantization import plan_wide_requantization
from core_ops.errors import TooLarge
from core_ops.kernels.linear import wide
from core_ops.model import Array, Operand, OperandType
from core_ops.model.types import I64, SYMM16
from core_ops.schema import Launches, Step

_UNSIGNED, _SIGNED = Operand(OperandType.TENSOR_UINT8), Operand(OperandType.TENSOR_INT8)
_LARGEST_WEIGHT = 255


@dataclass(frozen=True)
class _Byte:
    view: FilterView
    is_upper: bool

    def __call__(self, filter: Array) -> Array:
        words = self.view(filter)
        return (words >> 8).astype(np.int8) if self.is_upper else words.astype(np.uint8)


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
    return {
        shift: integer_step(replace(conv, filter=filter, view=_Byte(conv.view, shift > 0)))
        for shift, filter in ((0, _UNSIGNED), (8, _SIGNED))
    }


def wide_step(conv: Convolution) -> Step:
    """The step `(x, filter, bias, out)`."""
    bits, parts, size = _digit_bits(conv), _weight_parts(conv), math.prod(conv.image)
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
        digits, sums = scratch(size, np.uint8), scratch(out.size, np.int32)
        totals = scratch(out.size, np.int64)
        offsets = np.zeros(conv.channels, np.int64) if bias is None else (yield from biases(bias))
        for shift, (weight_shift, part) in product(range(0, 16, bits), parts.items()):
            zero_point = np.array([(2**15 >> shift) % 2**bits], np.int32)
            if not weight_shift:
                yield wide.digits.on(x.reshape(-1), shift, 2**bits - 1, digits)
            yield from part(digits, None, zero_point, filter, None, sums)
            yield wide.add_sums.on(sums, shift + weight_shift, not shift + weight_shift, totals)
        rows = (-1, conv.channels)
        yield wide.requantize.on(totals.reshape(rows), offsets, *tables, *bounds, out.reshape(rows))

    return step
