"""Sliding a row of taps along a row of pixels, so that each pixel is loaded only once."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from core_ops.kernels.vector.dot import emit_dot
from core_ops.kernels.vector.memory import read, write
from core_ops.kernels.vector.tile import pointer_to, rows_of, tile_of
from core_ops.kernels.vector.type import Typing, intrinsic


def sliding_products(taps: int, stride: int, *, is_padded: bool) -> Callable[..., Any]:
    """`(tile, x, line, first, step, weights, at)`, for a tile that is one column wide.

    Row r adds pixel `first + (r * stride + t) * step` times the vector of weights number `at + t`,
    for each tap t. `line` is where pixel 0 lies in `x`, how far apart pixels are, and how many
    there are. If `is_padded`, the others read as zero.
    """

    def typer(
        typing: Any, tile: Any, x: Any, line: Any, first: Any, step: Any, weights: Any, at: Any
    ) -> Typing:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            sums = [row[0] for row in rows_of(builder, args[0])]
            origin, pitch, width = cgutils.unpack_tuple(builder, args[2])
            vector, intp, pixel = sums[0].type, origin.type, args[3]
            factors = []
            for tap in range(taps):
                own = builder.mul(builder.add(args[6], intp(tap)), intp(vector.count))
                pointer = pointer_to(context, builder, weights, args[5], own, vector.count)
                factors.append(read(builder, pointer, vector))
            zeros = cgutils.global_constant(builder, "zeros", ir.Constant(vector, None))
            offset, advance = (
                builder.add(origin, builder.mul(pixel, pitch)),
                builder.mul(args[4], pitch),
            )
            for position in range((len(sums) - 1) * stride + taps):
                is_inside = (
                    builder.icmp_unsigned("<", pixel, width) if is_padded else cgutils.true_bit
                )
                checked = (
                    builder.select(is_inside, offset, intp(0))
                    if context.enable_boundscheck
                    else offset
                )
                pointer = pointer_to(context, builder, x, args[1], checked, vector.count)
                pointer = builder.select(is_inside, builder.bitcast(pointer, zeros.type), zeros)
                given = read(builder, pointer, vector)
                for row, total in enumerate(sums):
                    if 0 <= (tap := position - row * stride) < taps:
                        sums[row] = emit_dot(builder, total, given, factors[tap])
                pixel, offset = builder.add(pixel, args[4]), builder.add(offset, advance)
            return tile_of(builder, [[total] for total in sums])

        return tile(tile, x, line, types.intp, types.intp, weights, types.intp), generate

    products = intrinsic(typer)
    # Closures are named after what they capture, and this must tell them apart.
    products.__qualname__ = f"sliding_products[{taps},{stride},{is_padded}]"
    return products


@intrinsic
def store_first_rows(typing: Any, out: Any, at: Any, pitch: Any, count: Any, tile: Any) -> Typing:
    """As `store_tile`, for one column and at most `count` rows."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target, offset, down, rows, sums = args
        for row, (value,) in enumerate(rows_of(builder, sums)):
            with builder.if_then(builder.icmp_signed(">", rows, rows.type(row)), likely=True):
                pointer = pointer_to(context, builder, out, target, offset, value.type.count)
                write(builder, pointer, value)
            offset = builder.add(offset, down)

    return types.none(out, types.intp, types.intp, types.intp, tile), generate
