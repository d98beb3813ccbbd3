"""Integer products and narrowing, whose best form depends on the instruction set.

An 8-bit dot product adds GROUP neighbouring products into each 32-bit lane. With VNNI those are
four unsigned bytes times four signed ones. Elsewhere the inputs are widened and taken in pairs.
"""

from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba import types

from core_ops.kernels.vector.cpu import LANES, has
from core_ops.kernels.vector.type import Typing, VectorType, call_llvm, intrinsic, shuffle, suffix

HAS_VNNI = has("avx512vnni") if LANES == 16 else LANES == 8 and has("avxvnni")
GROUP = 4 if HAS_VNNI else 2

if TYPE_CHECKING:
    Widened = np.integer[Any]
else:
    Widened = np.uint8 if HAS_VNNI else np.int16  # holds an input from 0 to 255


def _instructions() -> dict[str, str]:
    """LLVM's names for those that the CPU has. Each has a portable form that gives the same."""
    if LANES == 16 and has("avx512bw"):
        names = {
            "pairs": "avx512.pmaddw.d.512",
            "to words": "avx512.packssdw.512",
            "to bytes": "avx512.packuswb.512",
        }
    elif LANES == 8:
        names = {"pairs": "avx2.pmadd.wd", "to words": "avx2.packssdw", "to bytes": "avx2.packuswb"}
    else:
        return {}
    if HAS_VNNI:
        names["fours"] = f"avx512.vpdpbusd.{32 * LANES}"
    return {job: f"llvm.x86.{name}" for job, name in names.items()}


INSTRUCTIONS = _instructions()


def _integers(bits: int, count: int) -> Any:
    return ir.VectorType(ir.IntType(bits), count)


def emit_dot(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    """sums + inputs · weights, on LLVM values. The sums fill one register.

    The inputs have the type of the sums; or are a group for each lane, beside int8 weights; or are
    one unsigned byte for each lane, beside int32 weights that would fit into 16 bits.
    """
    lanes = sums.type.count
    if not isinstance(sums.type.element, ir.IntType):
        name = f"llvm.fmuladd.{suffix(sums.type)}"
        return call_llvm(builder, name, sums.type, inputs, weights, sums)
    if inputs.type == sums.type:
        return builder.add(sums, builder.mul(inputs, weights))
    if inputs.type.count == 4 * lanes and "fours" in INSTRUCTIONS:
        return call_llvm(builder, INSTRUCTIONS["fours"], sums.type, sums, inputs, weights)
    if inputs.type.count == 4 * lanes or "pairs" not in INSTRUCTIONS:
        return builder.add(sums, _portable_dot(builder, lanes, inputs, weights))
    words = _integers(16, 2 * lanes)
    if inputs.type.count == lanes:  # the upper word of each input is 0
        pairs = [builder.bitcast(v, words) for v in (builder.zext(inputs, sums.type), weights)]
    else:
        pairs = [inputs, builder.sext(weights, words)]
    return builder.add(sums, call_llvm(builder, INSTRUCTIONS["pairs"], sums.type, *pairs))


def _portable_dot(builder: Any, lanes: int, inputs: Any, weights: Any) -> Any:
    count = inputs.type.count
    wide, group = _integers(32, count), count // lanes
    widen = builder.zext if inputs.type.element.width == 8 else builder.sext
    narrow = builder.trunc(weights, _integers(16, count)) if group == 1 else weights
    products = builder.mul(widen(inputs, wide), builder.sext(narrow, wide))
    terms = [shuffle(builder, products, products, range(i, count, group)) for i in range(group)]
    return reduce(builder.add, terms)


@intrinsic
def saturate_to_bytes(typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Typing:
    """Four registers of int32, clamped to 0..255, as one of uint8."""
    lanes = first.lanes

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def pack(job: str, low: Any, high: Any) -> Any:
            result = _integers(low.type.element.width // 2, 2 * low.type.count)
            if job in INSTRUCTIONS:
                return call_llvm(builder, INSTRUCTIONS[job], result, low, high)
            return _portable_pack(builder, low, high, result)

        words = pack("to words", *args[:2]), pack("to words", *args[2:])
        packed = pack("to bytes", *words)
        # Packing works within each 128 bits, which so hold four bytes of every register.
        fours = builder.bitcast(packed, args[0].type)
        order = [i for register in range(4) for i in range(register, lanes, 4)]
        return builder.bitcast(shuffle(builder, fours, fours, order), packed.type)

    return VectorType(types.uint8, 4 * lanes)(first, second, third, fourth), generate


def _portable_pack(builder: Any, low: Any, high: Any, result: Any) -> Any:
    count, piece = low.type.count, 128 // low.type.element.width
    starts = [side + start for start in range(0, count, piece) for side in (0, count)]
    both = shuffle(builder, low, high, [start + i for start in starts for i in range(piece)])
    bounds = (0, 255) if result.element.width == 8 else (-(2**15), 2**15 - 1)
    for name, bound in zip(("smax", "smin"), bounds, strict=True):
        limit = ir.Constant(both.type, [bound] * 2 * count)
        both = call_llvm(builder, f"llvm.{name}.{suffix(both.type)}", both.type, both, limit)
    return builder.trunc(both, result)


def _odd_lanes(builder: Any, value: Any) -> Any:
    return shuffle(builder, value, value, [lane | 1 for lane in range(value.type.count)])


@intrinsic
def wide_products(typing: Any, first: Any, second: Any) -> Typing:
    """The int64 products of int32 lanes: those of the even lanes, and those of the odd ones."""
    half = VectorType(types.int64, first.lanes // 2)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = context.get_value_type(half)
        by = ir.Constant(wide, [32] * half.lanes)

        def product(values: Any) -> Any:  # in the form that LLVM knows as one instruction
            extended = [builder.ashr(builder.shl(builder.bitcast(v, wide), by), by) for v in values]
            return builder.mul(*extended)

        halves = product(args), product([_odd_lanes(builder, value) for value in args])
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(half, 2)(first, second), generate


@intrinsic
def high_words(typing: Any, even: Any, odd: Any) -> Typing:
    """The upper 32 bits of `wide_products`, back in the order of their lanes."""
    result = VectorType(types.int32, 2 * even.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, second = (builder.bitcast(value, context.get_value_type(result)) for value in args)
        order = [(lane | 1) + lane % 2 * result.lanes for lane in range(result.lanes)]
        return shuffle(builder, first, second, order)

    return result(even, odd), generate
