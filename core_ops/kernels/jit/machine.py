"""What Numba lacks for running chains: atomic words, and calls by address."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from core_ops.kernels.jit.callers import WORD

_ARM_PAUSE = "aarch64.isb", [ir.IntType(32)(15)]  # its `yield` takes no time on most cores
_PAUSES = {"x86_64": ("x86.sse2.pause", []), "aarch64": _ARM_PAUSE, "arm64": _ARM_PAUSE}


def _word(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, WORD.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def read(typing: Any, address: Any) -> Any:
    """The word there. What its writer did before is seen too."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_word(builder, args[0]), "acquire", 8, typ=WORD)

    return types.int64(types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def write(typing: Any, address: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store_atomic(args[1], _word(builder, args[0]), "release", 8)

    return types.void(types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def exchange(typing: Any, address: Any, value: Any) -> Any:
    """Writes, and returns what was there."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("xchg", _word(builder, args[0]), args[1], "acq_rel")

    return types.int64(types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def change(typing: Any, address: Any, old: Any, new: Any) -> Any:
    """Writes `new` if `old` is there, and returns whether it was."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = builder.cmpxchg(_word(builder, args[0]), args[1], args[2], "acq_rel", "acquire")
        return builder.extract_value(result, 1)

    return types.boolean(types.int64, types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Calls a C function with a tuple of integers and pointers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        type = ir.FunctionType(WORD, [WORD] * len(arguments))
        words = cgutils.unpack_tuple(builder, args[1], len(arguments))
        return builder.call(builder.inttoptr(args[0], type.as_pointer()), words)

    return types.int64(types.int64, types.Tuple([types.int64] * len(arguments))), generate


@intrinsic  # type: ignore[untyped-decorator]
def pause(typing: Any) -> Any:
    """A few tens of cycles of rest, in a loop that waits for another core."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name, operands = _PAUSES.get(builder.module.triple.partition("-")[0], ("donothing", []))
        type = ir.FunctionType(ir.VoidType(), [x.type for x in operands])
        builder.call(cgutils.get_or_insert_function(builder.module, type, f"llvm.{name}"), operands)

    return types.void(), generate
