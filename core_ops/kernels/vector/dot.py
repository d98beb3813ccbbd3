"""Integer products and narrowing, whose best form depends on the instruction set.

An 8-bit dot product adds GROUP neighbouring products into each 32-bit lane: four bytes times four
signed ones where the CPU can, and elsewhere the inputs widened and taken in pairs. Some of those
CPUs can take fours all the same if the weights are *reduced* to ±64.
"""

from functools import reduce
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types

from core_ops.kernels.vector.targets import LANES, TARGET
from core_ops.kernels.vector.type import (
    Typing,
    VectorType,
    broadcast,
    call_llvm,
    intrinsic,
    shuffle,
    suffix,
)

GROUP, INSTRUCTIONS = TARGET.dot_group, TARGET.instructions

if TYPE_CHECKING:
    DotInput = np.integer[Any]
else:
    DotInput = TARGET.dot_input

REDUCED_LIMIT = 64

# By lanes. LLVM's portable form saturates, which x86 takes several instructions for.
_TRUNCATIONS = {8: "llvm.x86.avx.cvtt.ps2dq.256", 16: "llvm.x86.avx512.mask.cvttps2dq.512"}

# For a kernel that also takes reduced weights.
if TYPE_CHECKING:
    AnyDotInput = np.integer[Any]
elif TARGET.reduced_dot_input is DotInput:
    AnyDotInput = DotInput
else:
    AnyDotInput = TypeVar("AnyDotInput", np.int16, np.uint8)

# Weights that do not fit a byte once their zero point is subtracted go in pairs on any CPU.
if TYPE_CHECKING or GROUP == 4:  # noqa: SIM108  (a type checker wants a plain assignment)
    DotWeight = TypeVar("DotWeight", np.int8, np.int16)
else:
    DotWeight = np.int16


def _integers(bits: int, count: int) -> Any:
    return ir.VectorType(ir.IntType(bits), count)


def emit_dot(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    """sums + inputs · weights, on LLVM values. The sums fill one register.

    The inputs have the type of the sums, or are a group for each lane, as the weights then are.
    """
    lanes = sums.type.count
    if not isinstance(sums.type.element, ir.IntType):
        name = f"llvm.fmuladd.{suffix(sums.type)}"
        return call_llvm(builder, name, sums.type, inputs, weights, sums)
    if inputs.type == sums.type:
        return builder.add(sums, builder.mul(inputs, weights))
    if inputs.type.count == 4 * lanes and "dot fours" in INSTRUCTIONS:
        return call_llvm(builder, INSTRUCTIONS["dot fours"], sums.type, sums, inputs, weights)
    if inputs.type.count == 4 * lanes and "dot byte pairs" in INSTRUCTIONS:  # reduced weights
        words = _integers(16, 2 * lanes)
        inputs = call_llvm(builder, INSTRUCTIONS["dot byte pairs"], words, inputs, weights)
        weights = _all(words, 1)
    if inputs.type.count == 2 * lanes and "wide product" in INSTRUCTIONS:
        pairs = inputs, builder.sext(weights, inputs.type)
        for place in 0, 1:
            halves = (shuffle(builder, x, x, range(place, 2 * lanes, 2)) for x in pairs)
            products = call_llvm(builder, INSTRUCTIONS["wide product"], sums.type, *halves)
            sums = builder.add(sums, products)
        return sums
    if inputs.type.count == 4 * lanes or "dot pairs" not in INSTRUCTIONS:
        return builder.add(sums, _portable_dot(builder, lanes, inputs, weights))
    pairs = inputs, builder.sext(weights, inputs.type)
    return builder.add(sums, call_llvm(builder, INSTRUCTIONS["dot pairs"], sums.type, *pairs))


@intrinsic
def add_products(typing: Any, sums: Any, inputs: Any, weights: Any) -> Typing:
    """`emit_dot`"""
    return sums(sums, inputs, weights), lambda c, builder, s, args: emit_dot(builder, *args)


def _portable_dot(builder: Any, lanes: int, inputs: Any, weights: Any) -> Any:
    count = inputs.type.count
    wide, group = _integers(32, count), count // lanes
    widen = builder.zext if group == 4 and TARGET.dot_input is np.uint8 else builder.sext
    products = builder.mul(widen(inputs, wide), builder.sext(weights, wide))
    terms = [shuffle(builder, products, products, range(i, count, group)) for i in range(group)]
    return reduce(builder.add, terms)


def _unpack(builder: Any, bits: int, first: Any, second: Any) -> list[Any]:
    """Interleaves pieces of that many bits: from the lower half of each 128 bits, and the upper."""
    count, block = first.type.count * first.type.element.width // bits, 128 // bits
    first, second = (builder.bitcast(value, _integers(bits, count)) for value in (first, second))
    lower = [i + side for i in range(count) if i % block < block // 2 for side in (0, count)]
    return [shuffle(builder, first, second, [i + half for i in lower]) for half in (0, block // 2)]


def emit_groups(builder: Any, taps: list[Any], group: int) -> list[Any]:
    """Four registers of inputs for `emit_dot`, from `group` registers of bytes, or from one.

    Lane 4b + i of register j gets byte 16b + 4j + i of every tap, which `emit_bytes` undoes.
    A lone tap's byte is at place j × `group` ÷ 4 in its lane, and the other places are arbitrary.
    """
    kind = _integers(32 // group, group * LANES)
    if len(taps) == 1:
        order = [i // 16 * 16 + i % 4 * 4 + i % 16 // 4 for i in range(4 * LANES)]
        turned = shuffle(builder, taps[0], taps[0], order)
        if group == 4:
            return [turned] * 4
        words = builder.bitcast(turned, kind)
        low, high = builder.and_(words, _all(kind, 255)), builder.lshr(words, _all(kind, 8))
        return [low, high] * 2
    if group == 2 and "wide product" in INSTRUCTIONS:  # a form that `emit_dot`'s shuffles cancel
        first, second = (builder.zext(tap, _integers(16, 16)) for tap in taps)
        order = [i + side for i in range(16) for side in (0, 16)]
        return [shuffle(builder, first, second, order[i : i + 8]) for i in range(0, 32, 8)]
    pairs = _unpack(builder, 8, *taps[:2])
    if group == 4:
        halves = [(16, *both) for both in zip(pairs, _unpack(builder, 8, *taps[2:]), strict=True)]
    else:
        halves = [(8, pair, _all(pair.type, 0)) for pair in pairs]
    return [builder.bitcast(value, kind) for half in halves for value in _unpack(builder, *half)]


def _all(type: Any, value: int) -> Any:
    return ir.Constant(type, [value] * type.count)


def _pack(builder: Any, job: str, first: Any, second: Any) -> Any:
    result = _integers(first.type.element.width // 2, 2 * first.type.count)
    if job in INSTRUCTIONS:
        return call_llvm(builder, INSTRUCTIONS[job], result, first, second)
    return _portable_pack(builder, first, second, result)


def _beside(builder: Any, value: Any, scalar: Any) -> Any:
    return broadcast(builder, builder.trunc(scalar, value.type.element), value.type.count)


def _combined(builder: Any, name: str, value: Any, other: Any) -> Any:
    return call_llvm(builder, f"llvm.{name}.{suffix(value.type)}", value.type, value, other)


def _clamped_bytes(builder: Any, words: list[Any], span: Any, low: Any) -> Any:
    levels = _pack(builder, "to bytes", *words)
    levels = _combined(builder, "umin", levels, _beside(builder, levels, span))
    return builder.add(levels, _beside(builder, levels, low))


def emit_bytes(builder: Any, registers: list[Any], lift: Any, span: Any, low: Any) -> Any:
    """`clamp(x + lift, 0, span) + low` of four registers of int32, as one of bytes.

    Packing works within each 128 bits, which so hold four bytes of every register.
    """
    words = [_pack(builder, "to words", *registers[i : i + 2]) for i in (0, 2)]
    words = [_combined(builder, "sadd.sat", x, _beside(builder, x, lift)) for x in words]
    return _clamped_bytes(builder, words, span, low)


def emit_upper_bytes(builder: Any, registers: list[Any], span: Any, low: Any) -> Any:
    """As `emit_bytes`, for `x >> 16` and no lift."""
    starts = [side + start for start in range(0, LANES, 4) for side in (0, LANES)]
    order = [2 * (start + i) + 1 for start in starts for i in range(4)]
    halves = [builder.bitcast(x, _integers(16, 2 * LANES)) for x in registers]
    words = [shuffle(builder, halves[i], halves[i + 1], order) for i in (0, 2)]
    return _clamped_bytes(builder, words, span, low)


def emit_least_halves(builder: Any, first: Any, second: Any) -> Any:
    """The lesser of each unsigned 16 bits of two registers of int32."""
    halves = [builder.bitcast(x, _integers(16, 2 * LANES)) for x in (first, second)]
    return builder.bitcast(_combined(builder, "umin", *halves), first.type)


def emit_truncated(builder: Any, real: Any) -> Any:
    """A register of float32 as int32. One that is out of range gives the nearest, or the lowest."""
    result = _integers(32, LANES)
    if name := _TRUNCATIONS.get(LANES):
        masking = (result(None), ir.IntType(LANES)(-1), ir.IntType(32)(4)) * (".mask." in name)
        return call_llvm(builder, name, result, real, *masking)
    return call_llvm(builder, f"llvm.fptosi.sat.{suffix(result)}.{suffix(real.type)}", result, real)


def _portable_pack(builder: Any, low: Any, high: Any, result: Any) -> Any:
    count, piece = low.type.count, 128 // low.type.element.width
    starts = [side + start for start in range(0, count, piece) for side in (0, count)]
    both = shuffle(builder, low, high, [start + i for start in starts for i in range(piece)])
    bounds = (0, 255) if result.element.width == 8 else (-(2**15), 2**15 - 1)
    for name, bound in zip(("smax", "smin"), bounds, strict=True):
        limit = _all(both.type, bound)
        both = call_llvm(builder, f"llvm.{name}.{suffix(both.type)}", both.type, both, limit)
    return builder.trunc(both, result)


def _odd_lanes(builder: Any, value: Any) -> Any:
    return shuffle(builder, value, value, [lane | 1 for lane in range(value.type.count)])


@intrinsic
def wide_products(typing: Any, first: Any, even: Any, odd: Any) -> Typing:
    """The int64 products of int32 lanes: those of the even lanes, and those of the odd ones.

    Both `even` and `odd` have their factors in their even lanes.
    """
    half = VectorType(types.int64, first.lanes // 2)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = context.get_value_type(half)
        by = _all(wide, 32)

        def product(values: Any) -> Any:  # in the form that LLVM knows as one instruction
            extended = [builder.ashr(builder.shl(builder.bitcast(v, wide), by), by) for v in values]
            return builder.mul(*extended)

        halves = product(args[:2]), product([_odd_lanes(builder, args[0]), args[2]])
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(half, 2)(first, even, odd), generate


@intrinsic
def high_words(typing: Any, even: Any, odd: Any) -> Typing:
    """The upper 32 bits of `wide_products`, back in the order of their lanes."""
    result = VectorType(types.int32, 2 * even.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, second = (builder.bitcast(value, context.get_value_type(result)) for value in args)
        order = [(lane | 1) + lane % 2 * result.lanes for lane in range(result.lanes)]
        return shuffle(builder, first, second, order)

    return result(even, odd), generate
