"""Swapping the two innermost axes, which is all that NCHW to NHWC and back needs."""

from typing import TypeVar

import numpy as np

from core_ops.kernels.jit import In3, Out3, inline, kernel
from core_ops.kernels.vector import Vector, interleave, load, store, strided_lanes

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


@kernel
def swap_inner_axes(x: In3[Bits], out: Out3[Bits]) -> None:
    """[n, rows, columns] to [n, columns, rows]."""
    count, rows, columns = x.shape
    for n in range(count):
        base = n * rows * columns
        if rows < 8 or columns < 8:
            for column in range(columns):
                for row in range(rows):
                    out[n, column, row] = x[n, row, column]
            continue
        for top in range(0, rows, _BLOCK):
            for left in range(0, columns, 8):
                column = min(left, columns - 8)  # the last tile overlaps its neighbour
                for start in range(top, min(top + _BLOCK, rows), 8):
                    row = min(start, rows - 8)
                    source, target = base + row * columns + column, base + column * rows + row
                    transpose_tile(x, source, columns, out, target, rows)
