"""Asking for memory ahead of its use, so that it arrives while the arithmetic goes on."""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types

from core_ops.kernels.jit import inline
from core_ops.kernels.vector.tile import keep_rolled
from core_ops.kernels.vector.type import Typing, call_llvm, intrinsic

_READ, _SECOND_LEVEL, _DATA = map(ir.IntType(32), (0, 2, 1))
_LINE, _PAGE = 64, 4096  # bytes


class Ahead(NamedTuple):
    """Memory to ask for bit by bit, in the steps of a loop."""

    address: int
    per_step: int  # bytes; two lines at most


@intrinsic
def address_of(typing: Any, array: Any, offset: Any) -> Typing:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.ptrtoint(builder.gep(data, [args[1]]), args[1].type)

    return types.intp(array, types.intp), generate


@intrinsic
def prefetch(typing: Any, address: Any) -> Typing:
    """Brings a line into the second-level cache. It is only a hint, so any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.inttoptr(args[0], ir.IntType(8).as_pointer())
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _READ, _SECOND_LEVEL, _DATA)

    return types.none(types.intp), generate


@inline
def prefetch_step(ahead: Ahead, step: int) -> None:
    prefetch(ahead.address + step * ahead.per_step)
    prefetch(ahead.address + step * ahead.per_step + _LINE)


@inline
def prefetch_pages(ahead: Ahead, steps: int) -> None:
    """A line of each page, so that their addresses are translated together and not one by one."""
    for offset in range(_PAGE, steps * ahead.per_step + 1, _PAGE):
        keep_rolled()
        prefetch(ahead.address + offset)
