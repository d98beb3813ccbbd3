"""float16, which Numba lacks: kernels hold its bits as uint16."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from core_ops.kernels.jit import inline
from core_ops.kernels.vector.arithmetic import bitcast, convert, select
from core_ops.kernels.vector.targets import TARGET
from core_ops.kernels.vector.type import Typing, Vector, VectorType, intrinsic


@intrinsic
def _widen_by_instruction(typing: Any, bits: Any) -> Typing:
    result = VectorType(types.float32, bits.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves = builder.bitcast(args[0], ir.VectorType(ir.HalfType(), bits.lanes))
        return builder.fpext(halves, context.get_value_type(result))

    return result(bits), generate


@intrinsic
def _narrow_by_instruction(typing: Any, floats: Any) -> Typing:
    result = VectorType(types.uint16, floats.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves = builder.fptrunc(args[0], ir.VectorType(ir.HalfType(), floats.lanes))
        return builder.bitcast(halves, context.get_value_type(result))

    return result(floats), generate


@inline
def _widen_by_integers(bits: Vector) -> Vector:
    wide = convert(bits, np.int32)
    magnitude = wide & 0x7FFF
    normal = (magnitude << 13) + select(magnitude >= 0x7C00, (wide & 0) + (224 << 23), 112 << 23)
    subnormal = bitcast(convert(magnitude, np.float32) * 2.0**-24, np.int32)
    sign = (wide & 0x8000) << 16
    return bitcast(select(magnitude < 0x400, subnormal, normal) | sign, np.float32)


@inline
def _narrow_by_integers(floats: Vector) -> Vector:
    bits = bitcast(floats, np.int32)
    magnitude = bits & 0x7FFFFFFF
    # Adding 0.5 rounds to a multiple of 2**-24, the spacing of float16's subnormals.
    subnormal = bitcast(bitcast(magnitude, np.float32) + 0.5, np.int32) - 0x3F000000
    normal = (magnitude - (112 << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13
    result = select(magnitude < (113 << 23), subnormal, normal)
    result = select(magnitude >= (143 << 23), 0x7C00, result)
    result = select(magnitude > 0x7F800000, 0x7E00, result)
    return convert(result | ((bits >> 16) & 0x8000), np.uint16)


# Without F16C, LLVM would call a library function that is not there and abort the process.
half_to_float = _widen_by_instruction if TARGET.has_float16 else _widen_by_integers
float_to_half = _narrow_by_instruction if TARGET.has_float16 else _narrow_by_integers
