"""Swapping the two innermost axes, which is all that NCHW to NHWC and back needs."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from core_ops.kernels.jit import In3, Launch, Out3, Share, inline, kernel
from core_ops.kernels.jit.shares import inner, outer
from core_ops.kernels.vector import Vector, concatenate, interleave, load, store, strided_lanes
from core_ops.kernels.vector.type import Typing, VectorType, intrinsic, literal, shuffle
from core_ops.model import Array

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
    def few_rows(x: Vector, base: int, begin: int, end: int, out: Vector) -> None:
        columns = x.shape[2]
        for start in range(begin, end, 8):
            column = min(start, columns - 8)
            at = base + column
            upper = concatenate(load(x, at, 8), load(x, at + columns, 8))
            last = at + (few - 1) * columns
            lower = concatenate(load(x, min(at + 2 * columns, last), 8), load(x, last, 8))
            store(out, base + column * few, _woven(upper, lower, few))

    @inline
    def few_columns(x: Vector, base: int, begin: int, end: int, out: Vector) -> None:
        rows = x.shape[1]
        for start in range(begin, end, 8):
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
def _by_tiles(x: Vector, base: int, down: Any, across: Any, out: Vector) -> None:
    _, rows, columns = x.shape
    for top in range(down[0], down[1], _BLOCK):
        for left in range(across[0], across[1], 8):
            column = min(left, columns - 8)  # the last tile overlaps its neighbour
            for start in range(top, min(top + _BLOCK, rows), 8):
                row = min(start, rows - 8)
                source, target = base + row * columns + column, base + column * rows + row
                transpose_tile(x, source, columns, out, target, rows)


@kernel
def swap_blocks(share: Share, x: In3[Bits], out: Out3[Bits]) -> None:
    """A unit is a block along the longer side of one matrix."""
    _, rows, columns = x.shape
    longer = max(rows, columns)
    blocks = (longer + _BLOCK - 1) // _BLOCK
    for n in outer(share, blocks):
        own, base = inner(share, n, blocks), n * rows * columns
        part = own.first * _BLOCK, min(own.end * _BLOCK, longer)
        down, across = (part, (0, columns)) if rows == longer else ((0, rows), part)
        job = x, base, part[0], part[1], out
        if rows >= 8 and columns >= 8:
            _by_tiles(x, base, down, across, out)
        elif columns >= 8 and rows == 2:
            _2_rows(*job)
        elif columns >= 8 and rows == 3:
            _3_rows(*job)
        elif columns >= 8 and rows == 4:
            _4_rows(*job)
        elif rows >= 8 and columns == 2:
            _2_columns(*job)
        elif rows >= 8 and columns == 3:
            _3_columns(*job)
        elif rows >= 8 and columns == 4:
            _4_columns(*job)
        else:
            for column in range(across[0], across[1]):
                for row in range(down[0], down[1]):
                    out[n, column, row] = x[n, row, column]


def swapping(x: Array, out: Array) -> Launch:
    """[n, rows, columns] to [n, columns, rows]."""
    return swap_blocks.over(len(x) * -(-max(x.shape[1:]) // _BLOCK), x.size / 2, x, out)


def swap_inner_axes(x: Array, out: Array) -> None:
    """`swapping`, at once."""
    if x.size:
        swap_blocks(*swapping(x, out).arguments)
