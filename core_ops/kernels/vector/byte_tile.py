"""Tiles that read or write bytes. `bounds` are the `(lift, span, low)` of `dot.emit_bytes`."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from core_ops.kernels.vector.dot import emit_bytes, emit_dot, emit_groups
from core_ops.kernels.vector.memory import read, write
from core_ops.kernels.vector.targets import LANES
from core_ops.kernels.vector.tile import pointer_to, rows_of, tile_of
from core_ops.kernels.vector.type import Typing, intrinsic, shuffle

_BYTES = ir.VectorType(ir.IntType(8), 4 * LANES)
_WORDS = ir.VectorType(ir.IntType(32), LANES)


@intrinsic
def store_byte_tile(
    typing: Any, out: Any, at: Any, pitch: Any, gap: Any, tile: Any, bounds: Any
) -> Typing:
    """As `store_tile`, for one, two or four columns of int32 that become bytes."""
    columns = tile.dtype.count

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target, start, down, across, sums, limits = args
        vectors = [vector for row in rows_of(builder, sums) for vector in row]
        limits, order = cgutils.unpack_tuple(builder, limits), range(4)
        packs = []
        for i in range(0, len(vectors), 4):
            words = builder.bitcast(
                emit_bytes(builder, (vectors[i : i + 4] * 4)[:4], *limits), _WORDS
            )
            in_turn = [lane for register in order for lane in range(register, LANES, 4)]
            packs.append(builder.bitcast(shuffle(builder, words, words, in_turn), _BYTES))

        def store(together: int) -> None:
            for i in range(0, len(vectors), together):
                row, column = (start.type(index) for index in divmod(i, columns))
                offset = builder.add(builder.mul(row, down), builder.mul(column, across))
                lanes = range(i % 4 * LANES, (i % 4 + together) * LANES)
                pointer = pointer_to(
                    context, builder, out, target, builder.add(start, offset), len(lanes)
                )
                write(builder, pointer, shuffle(builder, packs[i // 4], packs[i // 4], lanes))

        if columns == 1:
            return store(1)
        with builder.if_else(builder.icmp_signed("==", across, across.type(LANES))) as branches:
            for branch, together in zip(branches, (2, 1), strict=True):
                with branch:
                    store(together)
        return None

    return types.none(out, types.intp, types.intp, types.intp, tile, bounds), generate


@intrinsic
def store_byte_rows(typing: Any, out: Any, starts: Any, tile: Any, bounds: Any) -> Typing:
    """Each row has four vectors, in the order that `add_tap_products` gives them."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        offsets, limits = (cgutils.unpack_tuple(builder, args[i]) for i in (1, 3))
        for offset, row in zip(offsets, rows_of(builder, args[2]), strict=True):
            pointer = pointer_to(context, builder, out, args[0], offset, _BYTES.count)
            write(builder, pointer, emit_bytes(builder, row, *limits))

    return types.none(out, starts, tile, bounds), generate


@intrinsic
def clamped_starts(
    typing: Any, offsets: Any, first: Any, last: Any, base: Any, like: Any
) -> Typing:
    """The tuple of `base + offsets[min(first + row, last)]`, for the rows of a tile."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table, start, end, origin, _ = args
        starts = []
        for row in range(like.count):
            index = builder.add(start, start.type(row))
            index = builder.select(builder.icmp_signed("<", index, end), index, end)
            offset = builder.load(pointer_to(context, builder, offsets, table, index, 1))
            starts.append(builder.add(origin, offset))
        return cgutils.pack_array(builder, starts)

    result = types.UniTuple(types.intp, like.count)
    return result(offsets, types.intp, types.intp, types.intp, like), generate


def _tap_accumulation(*, is_lone: bool) -> Callable[..., Any]:
    def typer(
        typing: Any, tile: Any, x: Any, starts: Any, taps: Any, tap: Any, weights: Any, at: Any
    ) -> Typing:
        group = 32 // weights.dtype.bitwidth
        kind = ir.VectorType(ir.IntType(weights.dtype.bitwidth), group * LANES)

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            def fetch(index: int, offset: Any, type: Any) -> Any:
                array, count = signature.args[index], getattr(type, "count", 1)
                pointer = pointer_to(context, builder, array, args[index], offset, count)
                return read(builder, pointer, type)

            intp, rows = args[4].type, rows_of(builder, args[0])
            own = range(1 if is_lone else group)
            offsets = [fetch(3, builder.add(args[4], intp(i)), intp) for i in own]
            first = builder.mul(args[6], intp(4 * kind.count))
            factors = [fetch(5, builder.add(first, intp(i * kind.count)), kind) for i in range(4)]
            for row, start in zip(rows, cgutils.unpack_tuple(builder, args[2]), strict=True):
                given = [fetch(1, builder.add(start, offset), _BYTES) for offset in offsets]
                terms = zip(row, emit_groups(builder, given, group), factors, strict=True)
                row[:] = [emit_dot(builder, *term) for term in terms]
            return tile_of(builder, rows)

        return tile(tile, x, starts, taps, types.intp, weights, types.intp), generate

    return intrinsic(typer)


# (tile, x, starts, taps, tap, weights, at), for rows of four vectors, which a register of bytes
# fills: adds the bytes at `starts[row] + taps[tap]` times the four vectors of weights number `at`.
# Either that tap alone, or a group from it on: four with int8 weights, two with int16.
add_lone_tap_products = _tap_accumulation(is_lone=True)
add_tap_products = _tap_accumulation(is_lone=False)
