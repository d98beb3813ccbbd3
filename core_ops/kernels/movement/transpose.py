"""Swapping the two innermost axes, which is all that NCHW to NHWC and back needs."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from core_ops.kernels.jit import In3, Out3, inline, kernel
from core_ops.kernels.vector import Vector, concatenate, interleave, load, store, strided_lanes
from core_ops.kernels.vector.type import Typing, VectorType, intrinsic, literal, shuffle

Bits = TypeVar("Bits", np.uint8, np.uint16, np.uint32, np.uint64)

_BLOCK = 64  # rows and columns worked on together, so that both sides stay in cache


@inline
def _zip(first: Vector, second: Vector) -> tuple[Vector, Vector]:
    both = interleave(first, second)
    return strided_lanes(both, 0, 1, 8), strided_lanes(both, 8, 1, 8)


@inline
def _shuffle(rows: Vector) -> Vector:
    """One of the three rounds that transpose eight rows of eight."""
    a, b = _zip(rows[0], rows[4])
    c, d = _zip(rows[1], rows[5])
    e, f = _zip(rows[2], rows[6])
    g, h = _zip(rows[3], rows[7])
    return a, b, c, d, e, f, g, h


@inline
def transpose_tile(x: Vector, at: int, step: int, out: Vector, to: int, out_step: int) -> None:
    """Eight rows of eight from `at`, `step` apart, become the columns of the rows from `to`."""
    rows = (
        load(x, at, 8),
        load(x, at + step, 8),
        load(x, at + 2 * step, 8),
        load(x, at + 3 * step, 8),
        load(x, at + 4 * step, 8),
        load(x, at + 5 * step, 8),
        load(x, at + 6 * step, 8),
        load(x, at + 7 * step, 8),
    )
    columns = _shuffle(_shuffle(_shuffle(rows)))
    for i in range(8):
        store(out, to + i * out_step, columns[i])


@intrinsic
def _woven(typing: Any, first: Any, second: Any, rows: Any) -> Typing:
    """The first `rows` rows of eight in two vectors laid end to end, column by column."""
    if (count := literal(rows)) is None:
        return None
    indices = [8 * row + column for column in range(8) for row in range(count)]
    signature = VectorType(first.element, len(indices))(first, second, rows)
    return signature, lambda c, builder, s, a: shuffle(builder, a[0], a[1], indices)


def _with_few(few: int) -> tuple[Callable[..., None], Callable[..., None]]:
    """For two to four rows, and for as many columns. The other side is eight or longer."""
    lanes = 8 * few

    @inline
    def few_rows(x: Vector, out: Vector) -> None:
        count, _, columns = x.shape
        for n in range(count):
            base = n * few * columns
            for start in range(0, columns, 8):
                column = min(start, columns - 8)
                at = base + column
                upper = concatenate(load(x, at, 8), load(x, at + columns, 8))
                last = at + (few - 1) * columns
                lower = concatenate(load(x, min(at + 2 * columns, last), 8), load(x, last, 8))
                store(out, base + column * few, _woven(upper, lower, few))

    @inline
    def few_columns(x: Vector, out: Vector) -> None:
        count, rows, _ = x.shape
        for n in range(count):
            base = n * few * rows
            for start in range(0, rows, 8):
                row = min(start, rows - 8)
                block, to = load(x, base + row * few, lanes), base + row
                store(out, to, strided_lanes(block, 0, few, 8))
                store(out, to + rows, strided_lanes(block, 1, few, 8))
                if few > 2:
                    store(out, to + 2 * rows, strided_lanes(block, 2, few, 8))
                if few > 3:
                    store(out, to + 3 * rows, strided_lanes(block, 3, few, 8))

    return few_rows, few_columns


(_2_rows, _2_columns), (_3_rows, _3_columns), (_4_rows, _4_columns) = map(_with_few, (2, 3, 4))


@inline
def _by_tiles(x: Vector, out: Vector) -> None:
    count, rows, columns = x.shape
    for n in range(count):
        base = n * rows * columns
        for top in range(0, rows, _BLOCK):
            for left in range(0, columns, 8):
                column = min(left, columns - 8)  # the last tile overlaps its neighbour
                for start in range(top, min(top + _BLOCK, rows), 8):
                    row = min(start, rows - 8)
                    source, target = base + row * columns + column, base + column * rows + row
                    transpose_tile(x, source, columns, out, target, rows)


@kernel
def swap_inner_axes(x: In3[Bits], out: Out3[Bits]) -> None:
    """[n, rows, columns] to [n, columns, rows]."""
    count, rows, columns = x.shape
    if rows >= 8 and columns >= 8:
        _by_tiles(x, out)
    elif columns >= 8 and rows == 2:
        _2_rows(x, out)
    elif columns >= 8 and rows == 3:
        _3_rows(x, out)
    elif columns >= 8 and rows == 4:
        _4_rows(x, out)
    elif rows >= 8 and columns == 2:
        _2_columns(x, out)
    elif rows >= 8 and columns == 3:
        _3_columns(x, out)
    elif rows >= 8 and columns == 4:
        _4_columns(x, out)
    else:
        for n in range(count):
            for column in range(columns):
                for row in range(rows):
                    out[n, column, row] = x[n, row, column]
