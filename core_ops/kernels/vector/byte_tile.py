"""Tiles that read or write bytes. `bounds` are the `(lift, span, low)` of `dot.emit_bytes`."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from core_ops.kernels.vector.dot import (
    emit_bytes,
    emit_dot,
    emit_groups,
    emit_least_halves,
    emit_truncated,
    emit_upper_bytes,
)
from core_ops.kernels.vector.memory import read, write
from core_ops.kernels.vector.targets import LANES
from core_ops.kernels.vector.tile import pointer_to, rows_of, tile_of
from core_ops.kernels.vector.type import Typing, VectorType, call_llvm, intrinsic, shuffle, suffix

_BYTES = ir.VectorType(ir.IntType(8), 4 * LANES)
_WORDS = ir.VectorType(ir.IntType(32), LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


def _fours(builder: Any, tile: Any) -> list[list[tuple[int, Any]]]:
    """The vectors, each with its column, row by row. The last four may repeat some."""
    vectors = [pair for row in rows_of(builder, tile) for pair in enumerate(row)]
    return [(vectors[i : i + 4] * 4)[:4] for i in range(0, len(vectors), 4)]


def _bytes_of(tile: Any) -> Any:
    return types.UniTuple(
        VectorType(types.uint8, 4 * LANES), -(-tile.count * tile.dtype.count // 4)
    )


@intrinsic
def tile_bytes(typing: Any, tile: Any, bounds: Any) -> Typing:
    """`emit_bytes` of each four vectors in turn."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        limits = cgutils.unpack_tuple(builder, args[1])
        fours = ([vector for _, vector in four] for four in _fours(builder, args[0]))
        return cgutils.pack_array(builder, [emit_bytes(builder, x, *limits) for x in fours])

    return _bytes_of(tile)(tile, bounds), generate


@intrinsic
def estimated_bytes(typing: Any, tile: Any, table: Any, at: Any, gap: Any, bounds: Any) -> Typing:
    """As `tile_bytes` with no lift, of the upper 16 bits of `int32(sum * factor + offset)`; and
    for each lane, the least of the lower 16 bits.

    A column's vectors of float32 factors and offsets lie at `at + column * gap` in the table.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lines, limits, packs = [], cgutils.unpack_tuple(builder, args[4]), []
        for column in range(tile.dtype.count):
            start = builder.add(args[2], builder.mul(args[3], args[3].type(column)))
            pointer = pointer_to(context, builder, table, args[1], start, 2 * LANES)
            lines.append(
                [read(builder, cgutils.gep(builder, pointer, i), _FLOATS) for i in (0, LANES)]
            )
        least = _WORDS([-1] * LANES)
        for four in _fours(builder, args[0]):
            estimates = []
            for column, sums in four:
                factor, offset = lines[column]
                real = emit_dot(builder, offset, builder.sitofp(sums, _FLOATS), factor)
                estimates.append(emit_truncated(builder, real))
                least = emit_least_halves(builder, least, estimates[-1])
            packs.append(emit_upper_bytes(builder, estimates, *limits))
        results = cgutils.pack_array(builder, packs), least
        return context.make_tuple(builder, signature.return_type, results)

    result = types.Tuple([_bytes_of(tile), tile.dtype.dtype])
    return result(tile, table, types.intp, types.intp, bounds), generate


def _in_order(builder: Any, pack: Any) -> Any:
    """Vector after vector. Without the fence, LLVM shuffles anew for each piece that is stored."""
    order = [lane for register in range(4) for lane in range(register, LANES, 4)]
    words = builder.bitcast(pack, _FLOATS)
    words, fence = shuffle(builder, words, words, order), f"llvm.arithmetic.fence.{suffix(_FLOATS)}"
    return builder.bitcast(call_llvm(builder, fence, _FLOATS, words), _BYTES)


@intrinsic
def store_byte_tile(typing: Any, out: Any, place: Any, results: Any, like: Any) -> Typing:
    """The `tile_bytes` of a tile `like` that, at `store_tile`'s `(at, pitch, gap)`."""
    columns, count = like.dtype.count, like.count * like.dtype.count

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target, (start, down, across) = args[0], cgutils.unpack_tuple(builder, args[1])
        packs = [_in_order(builder, pack) for pack in cgutils.unpack_tuple(builder, args[2])]

        def store(together: int) -> None:
            for i in range(0, count, together):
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

    return types.none(out, types.UniTuple(types.intp, 3), results, like), generate


@intrinsic
def store_byte_rows(typing: Any, out: Any, starts: Any, results: Any, like: Any) -> Typing:
    """The `tile_bytes` of rows of four vectors, in the order that `add_tap_products` gives them."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for offset, row in zip(*(cgutils.unpack_tuple(builder, x) for x in args[1:3]), strict=True):
            write(builder, pointer_to(context, builder, out, args[0], offset, _BYTES.count), row)

    return types.none(out, starts, results, like), generate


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
