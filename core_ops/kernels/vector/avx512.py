"""Instructions of AVX-512 that LLVM does not find by itself. Callers check `has` first."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from core_ops.kernels.vector.type import Typing, call_llvm, intrinsic, shuffle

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
def times_power_of_two(typing: Any, x: Any, power: Any) -> Typing:
    """x * 2**power on float32 lanes, rounded once."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def emit(a: Any, b: Any) -> Any:
            name, every_lane = "llvm.x86.avx512.mask.scalef.ps.512", ir.IntType(16)(-1)
            return call_llvm(builder, name, a.type, a, b, a, every_lane, _CURRENT_ROUNDING)

        return _by_registers(builder, emit, args, 16)

    return x(x, power), generate


@intrinsic
def pick_bytes(typing: Any, low: Any, high: Any, indices: Any) -> Typing:
    """Of two registers of 64 bytes side by side, those at `indices` modulo 128. Needs VBMI."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = "llvm.x86.avx512.vpermi2var.qi.512"
        return call_llvm(builder, name, args[0].type, args[0], args[2], args[1])

    return low(low, high, indices), generate
