"""Stores that go around the caches, and so need not read a line before they overwrite it."""

from typing import Any

from llvmlite import ir
from numba import types

from core_ops.kernels.jit import inline
from core_ops.kernels.vector.memory import address
from core_ops.kernels.vector.type import Typing, intrinsic

LINE = 64  # bytes; a stream starts at a multiple of it
WORTH_STREAMING = 16 * 2**20  # bytes of output, which would only push the inputs out of the caches


@inline
def is_worth_streaming(out: Any) -> bool:
    return bool((out.nbytes >= WORTH_STREAMING) & (out.ctypes.data % LINE == 0))


@intrinsic
def stream(typing: Any, array: Any, offset: Any, vector: Any) -> Typing:
    """As `store`, at an aligned address. Call `finish_streams` before returning."""
    if vector.element != array.dtype or not array.mutable:
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = address(context, builder, array, args[0], args[1], args[1].type(vector.lanes))
        align = min(vector.lanes * vector.element.bitwidth // 8, LINE)
        store = builder.store(args[2], builder.bitcast(pointer, args[2].type.as_pointer()), align)
        store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))

    return types.none(array, types.intp, vector), generate


@intrinsic
def finish_streams(typing: Any) -> Typing:
    """Makes what was streamed visible to other cores."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.fence("seq_cst")

    return types.none(), generate
