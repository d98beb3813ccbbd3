"""Tiles of sums that stay in registers: a tuple of rows, each a tuple of vectors.

A row belongs to one output pixel. A column is one vector of output channels.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from core_ops.kernels.vector.dot import emit_dot
from core_ops.kernels.vector.memory import address, read, write
from core_ops.kernels.vector.type import (
    Typing,
    as_vectors,
    broadcast,
    intrinsic,
    literal,
)

Tile = Any  # in annotations


def rows_of(builder: Any, tile: Any) -> list[list[Any]]:
    return [cgutils.unpack_tuple(builder, row) for row in cgutils.unpack_tuple(builder, tile)]


def tile_of(builder: Any, rows: list[list[Any]]) -> Any:
    return cgutils.pack_array(builder, [cgutils.pack_array(builder, row) for row in rows])


def pointer_to(context: Any, builder: Any, array: Any, value: Any, offset: Any, count: int) -> Any:
    return address(context, builder, array, value, offset, offset.type(count))


@intrinsic
def repeated(typing: Any, row: Any, rows: Any) -> Typing:
    """A tile with the same tuple of vectors in each row."""
    if (count := literal(rows)) is None:
        return None
    signature = types.UniTuple(row, count)(row, rows)
    return signature, lambda c, builder, s, a: cgutils.pack_array(builder, [a[0]] * count)


@intrinsic
def row_starts(typing: Any, offsets: Any, first: Any, base: Any, rows: Any) -> Typing:
    """The tuple of `base + offsets[first + row]`."""
    if (count := literal(rows)) is None:
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = pointer_to(context, builder, offsets, args[0], args[1], count)
        values = [builder.load(cgutils.gep(builder, pointer, row)) for row in range(count)]
        return cgutils.pack_array(builder, [builder.add(args[2], value) for value in values])

    return types.UniTuple(types.intp, count)(offsets, types.intp, types.intp, rows), generate


@intrinsic
def add_shared_products(
    typing: Any, tile: Any, x: Any, starts: Any, step: Any, weights: Any, at: Any, gap: Any
) -> Typing:
    """Adds the 32 bits of input at `starts[row] + step`, which all lanes share, times the vector
    of weights number `at + column * gap`."""
    lanes, group = tile.dtype.dtype.lanes, 32 // x.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, source, offsets, offset, packed, position, distance = args
        count, columns = lanes * group, []
        vectors = [ir.VectorType(context.get_value_type(a.dtype), count) for a in (x, weights)]
        for _ in range(tile.dtype.count):
            first = builder.mul(position, position.type(count))
            pointer = pointer_to(context, builder, weights, packed, first, count)
            columns.append(read(builder, pointer, vectors[1]))
            position = builder.add(position, distance)
        rows, data = rows_of(builder, sums), context.make_array(x)(context, builder, source).data
        for row, start in zip(rows, cgutils.unpack_tuple(builder, offsets), strict=True):
            pointer_to(context, builder, x, source, builder.add(start, offset), group)
            # In two steps, so that each row's own pointer leaves the loop.
            pointer = builder.gep(builder.gep(data, [start]), [offset])
            word = read(builder, pointer, row[0].type.element)
            given = builder.bitcast(broadcast(builder, word, lanes), vectors[0])
            row[:] = [emit_dot(builder, s, given, w) for s, w in zip(row, columns, strict=True)]
        return tile_of(builder, rows)

    return tile(tile, x, starts, types.intp, weights, types.intp, types.intp), generate


@intrinsic
def clamp_tile(typing: Any, tile: Any, low: Any, high: Any) -> Typing:
    """NaN stays NaN."""
    vector = tile.dtype.dtype

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bounds = as_vectors(context, builder, args[1:], signature.args[1:], vector)
        compare = builder.fcmp_ordered if vector.is_float else builder.icmp_signed

        def clamp(value: Any) -> Any:
            for sign, bound in zip("><", bounds, strict=True):
                value = builder.select(compare(sign, bound, value), bound, value)
            return value

        return tile_of(builder, [list(map(clamp, row)) for row in rows_of(builder, args[0])])

    return tile(tile, low, high), generate


@intrinsic
def store_tile(typing: Any, array: Any, at: Any, pitch: Any, gap: Any, tile: Any) -> Typing:
    """Writes each vector at `at + row * pitch + column * gap`, row by row."""
    vector = tile.dtype.dtype
    if vector.element != array.dtype or not array.mutable:
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target, start, down, across, sums = args
        for row in rows_of(builder, sums):
            offset = start
            for value in row:
                pointer = pointer_to(context, builder, array, target, offset, vector.lanes)
                write(builder, pointer, value)
                offset = builder.add(offset, across)
            start = builder.add(start, down)

    return types.none(array, types.intp, types.intp, types.intp, tile), generate


@intrinsic
def load_tile(typing: Any, array: Any, at: Any, pitch: Any, gap: Any, like: Any) -> Typing:
    """Reads what `store_tile` writes, in the shape of another tile."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source, start, down, across, tile = args
        rows = rows_of(builder, tile)
        for row in rows:
            offset = start
            for column, value in enumerate(row):
                pointer = pointer_to(context, builder, array, source, offset, value.type.count)
                row[column] = read(builder, pointer, value.type)
                offset = builder.add(offset, across)
            start = builder.add(start, down)
        return tile_of(builder, rows)

    return like(array, types.intp, types.intp, types.intp, like), generate


def _pairwise(for_floats: str, for_integers: str) -> Callable[..., Any]:
    def typer(typing: Any, first: Any, second: Any) -> Typing:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            emit = getattr(builder, for_floats if first.dtype.dtype.is_float else for_integers)
            pairs = zip(*(rows_of(builder, tile) for tile in args), strict=True)
            return tile_of(builder, [list(map(emit, *pair)) for pair in pairs])

        return first(first, second), generate

    return intrinsic(typer)


add_tiles, subtract_tiles = _pairwise("fadd", "add"), _pairwise("fsub", "sub")


def for_each_vector(function: Callable[..., Any]) -> Callable[..., Any]:
    """`(tile, table, column)`, from an inlined `(vector, table, column)`.

    It goes column by column, so that what the function reads from the table is read once.
    """

    def typer(typing: Any, tile: Any, table: Any, first: Any) -> Typing:
        callee = typing.resolve_value_type(function)
        call = typing.resolve_function_type(callee, (tile.dtype.dtype, table, types.intp), {})

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            rows, apply = rows_of(builder, args[0]), context.get_function(callee, call)
            for own in range(tile.dtype.count):
                column = builder.add(args[2], args[2].type(own))
                for row in rows:
                    row[own] = apply(builder, (row[own], args[1], column))
            return tile_of(builder, rows)

        return tile(tile, table, types.intp), generate

    return intrinsic(typer)


@intrinsic
def keep_rolled(typing: Any) -> Typing:
    """Stops LLVM from unrolling the loop that calls it, which costs registers and compile time."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return types.none(), generate
