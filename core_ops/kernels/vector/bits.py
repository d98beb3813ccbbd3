"""The bits of lanes and of masks, whatever the element."""

from typing import Any

from llvmlite import ir
from numba import types

from core_ops.kernels.vector.type import Typing, broadcast, intrinsic


@intrinsic
def flip_bits(typing: Any, vector: Any, pattern: Any) -> Typing:
    """Each lane's bits XOR the low bits of an integer. A float's sign bit negates it."""
    integer = ir.IntType(vector.element.bitwidth)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flips = broadcast(builder, builder.trunc(args[1], integer), vector.lanes)
        return builder.bitcast(
            builder.xor(builder.bitcast(args[0], flips.type), flips), args[0].type
        )

    return vector(vector, types.int64), generate


@intrinsic
def first_lane(typing: Any, mask: Any) -> Typing:
    """The index of the first lane that is set, or the number of lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zeros = builder.cttz(builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(1)(0))
        return builder.zext(zeros, context.get_value_type(types.intp))

    return types.intp(mask), generate
