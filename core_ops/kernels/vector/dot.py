"""Integer products whose best form depends on the instruction set.

An 8-bit dot product adds GROUP neighbouring products into each 32-bit lane. With VNNI those are
four unsigned bytes times four signed ones. Elsewhere the inputs are widened and taken in pairs.
"""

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


def _instruction() -> str | None:
    if HAS_VNNI:
        return f"llvm.x86.avx512.vpdpbusd.{32 * LANES}"
    if LANES == 16 and has("avx512bw"):
        return "llvm.x86.avx512.pmaddw.d.512"
    return "llvm.x86.avx2.pmadd.wd" if LANES == 8 else None


INSTRUCTION = _instruction()


def emit_dot(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    """sums + inputs · weights, on LLVM values that fill one register of sums."""
    if inputs.type == sums.type:
        if isinstance(sums.type.element, ir.IntType):
            return builder.add(sums, builder.mul(inputs, weights))
        name = f"llvm.fmuladd.{suffix(sums.type)}"
        return call_llvm(builder, name, sums.type, inputs, weights, sums)
    if INSTRUCTION is None:
        return _portable_dot(builder, sums, inputs, weights)
    if HAS_VNNI:
        return call_llvm(builder, INSTRUCTION, sums.type, sums, inputs, weights)
    pairs = call_llvm(builder, INSTRUCTION, sums.type, inputs, builder.sext(weights, inputs.type))
    return builder.add(sums, pairs)


def _portable_dot(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    count = inputs.type.count
    wide = ir.VectorType(ir.IntType(32), count)
    widen = builder.zext if HAS_VNNI else builder.sext
    products = builder.mul(widen(inputs, wide), builder.sext(weights, wide))
    total, *others = (
        shuffle(builder, products, products, range(i, count, GROUP)) for i in range(GROUP)
    )
    for other in others:
        total = builder.add(total, other)
    return builder.add(sums, total)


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
