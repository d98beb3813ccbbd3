"""Multiplying float32 lanes by a power of two."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

from core_ops.kernels.jit import inline
from core_ops.kernels.vector.arithmetic import bitcast
from core_ops.kernels.vector.targets import LANES, TARGET
from core_ops.kernels.vector.type import Typing, Vector, call_llvm, intrinsic, shuffle

ROUNDER = 1.5 * 2**23  # adding it leaves a float's nearest integer in the low bits
_ROUNDER_BITS = 0x4B400000
_INSTRUCTION = TARGET.instructions.get("times power of two", "")
_CURRENT_ROUNDING = ir.IntType(32)(4)


def _by_registers(builder: Any, emit: Callable[..., Any], values: Any, lanes: int) -> Any:
    """`emit` on `lanes` lanes at a time. Lane counts are powers of two."""
    count = values[0].type.count
    if count == lanes:
        return emit(*values)
    if count < lanes:
        result = emit(*(shuffle(builder, v, v, [i % count for i in range(lanes)]) for v in values))
        return shuffle(builder, result, result, range(count))
    halves = [
        _by_registers(builder, emit, [shuffle(builder, v, v, part) for v in values], lanes)
        for part in (range(count // 2), range(count // 2, count))
    ]
    return shuffle(builder, halves[0], halves[1], range(count))


@intrinsic
def _scale(typing: Any, x: Any, power: Any) -> Typing:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def emit(a: Any, b: Any) -> Any:
            every_lane = ir.IntType(LANES)(-1)
            return call_llvm(builder, _INSTRUCTION, a.type, a, b, a, every_lane, _CURRENT_ROUNDING)

        return _by_registers(builder, emit, args, LANES)

    return x(x, power), generate


@inline
def _by_instruction(x: Vector, shifted: Vector) -> Vector:
    return _scale(x, shifted - ROUNDER)


@inline
def _by_factors(x: Vector, shifted: Vector) -> Vector:
    """Two factors, so that overflow and subnormal results round once, in the last product."""
    power = bitcast(shifted, np.int32) - _ROUNDER_BITS
    half = power >> 1
    scaled = x * bitcast((half + 127) << 23, np.float32)
    return scaled * bitcast((power - half + 127) << 23, np.float32)


# (x, power + ROUNDER) gives x * 2**power, rounded once.
times_power_of_two = _by_instruction if _INSTRUCTION else _by_factors
