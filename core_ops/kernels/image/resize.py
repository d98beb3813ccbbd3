"""Resizing NHWC images, by tables of the rows and columns that each output reads.

Loads and stores may run past a pixel or a row, as in `folds`, so any depth is fast. A unit is an
output row.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from core_ops.kernels.jit import In1, In2, In4, Kernel, Out4, Own1, Share, inline, kernel
from core_ops.kernels.vector import (
    Vector,
    convert,
    load,
    load_upto,
    select,
    splat,
    store,
    store_upto,
)

FRACTION_BITS = 11  # of the fixed-point weights
WIDTH = 16


@inline
def _copy(source: Any, at: int, target: Any, to: int, count: int, own: int) -> None:
    """Nothing is stored from `own` on."""
    for i in range(0, count, 32):
        chunk = load_upto(source, at + i, source.size - at - i, 32)
        store_upto(target, to + i, own - to - i, chunk)


@kernel
def nearest(
    share: Share, x: In4[np.uint8], rows: In1[np.intp], columns: In1[np.intp], out: Out4[np.uint8]
) -> None:
    """The last axis holds the bytes of a pixel."""
    _, height, width, depth = x.shape
    pitch = columns.size * depth
    for unit in range(share.first, share.end):
        (batch, i), to, own = divmod(unit, rows.size), unit * pitch, share.end * pitch
        if i and unit > share.first and rows[i] == rows[i - 1]:
            _copy(out, to - pitch, out, to, pitch, own)
        else:
            line = (batch * height + rows[i]) * width
            for j in range(columns.size):
                _copy(x, (line + columns[j]) * depth, out, to + j * depth, depth, own)


class Bytes(NamedTuple):
    flip: int = 0  # makes int8 unsigned
    downward: int = 0  # fixed-point ties go down where the unsigned result is under this


def _bilinear(
    element: Any, number: Any, spread: Callable[..., Any], blend: Callable[..., Vector]
) -> Kernel:
    """Each input row is spread to the output's width once, as two lines, and kept while it is used.

    An output row is then a blend of whole lines, whatever the depth. `lines` has five rows, with
    WIDTH elements to spare: two for even input rows, two for odd ones, and the columns' weights.
    """

    @inline
    def spread_row(x: Any, row: int, columns: Any, weights: Any, form: Bytes, lines: Any) -> None:
        depth, pitch = x.shape[3], lines.size // 5
        at, to = row * x.shape[2] * depth, 2 * (row & 1) * pitch
        for j in range(weights.size):
            left, right = at + columns[j, 0] * depth, at + columns[j, 1] * depth
            for c in range(0, depth, 8):
                room = x.size - right - c
                pair = load_upto(x, left + c, room, 8), load_upto(x, right + c, room, 8)
                first, second = spread(pair[0], pair[1], weights[j], form)
                store(lines, to + c, first)
                store(lines, to + pitch + c, second)
            to += depth

    def interpolate(
        share: Share,
        x: In4[element],
        rows: In2[np.intp],
        row_weights: In1[number],
        columns: In2[np.intp],
        column_weights: In1[number],
        form: Bytes,
        lines: Own1[number],
        out: Out4[element],
    ) -> None:
        """`rows` and `columns` hold each output's two neighbours; the weights are the second's."""
        _, height, _, depth = x.shape
        length, pitch = out.shape[2] * depth, lines.size // 5
        for j in range(column_weights.size):
            for c in range(0, depth, 8):
                store(lines, 4 * pitch + j * depth + c, splat(column_weights[j], 8))
        even, odd = -1, -1
        for unit in range(share.first, share.end):
            batch, i = divmod(unit, row_weights.size)
            for side in range(2):
                row = batch * height + rows[i, side]
                if row != even and row != odd:
                    spread_row(x, row, columns, column_weights, form, lines)
                    even, odd = (even, row) if row & 1 else (row, odd)
            top = 2 * ((batch * height + rows[i, 0]) & 1) * pitch
            bottom = 2 * ((batch * height + rows[i, 1]) & 1) * pitch
            down, to = row_weights[i], unit * length
            for c in range(0, length, WIDTH):
                corners = (
                    load(lines, top + c, WIDTH),
                    load(lines, top + pitch + c, WIDTH),
                    load(lines, bottom + c, WIDTH),
                    load(lines, bottom + pitch + c, WIDTH),
                )
                result = blend(corners, down, load(lines, 4 * pitch + c, WIDTH), form)
                store_upto(out, to + c, share.end * length - to - c, result)

    return kernel(interpolate)


@inline
def _spread_floats(left: Vector, right: Vector, along: Any, form: Bytes) -> Any:
    return left, right


@inline
def _spread_bytes(left: Vector, right: Vector, along: Any, form: Bytes) -> Any:
    return (
        convert((convert(left, np.int32) ^ form.flip) - form.flip, np.float32),
        convert((convert(right, np.int32) ^ form.flip) - form.flip, np.float32),
    )


@inline
def _spread_fixed(left: Vector, right: Vector, along: Any, form: Bytes) -> Any:
    """Integers are exact in any order, so the blend along the row is done here."""
    low, high = convert(left, np.int32) ^ form.flip, convert(right, np.int32) ^ form.flip
    line = (low << FRACTION_BITS) + (high - low) * along
    return line, line


@inline
def _blend(corners: Any, down: Any, along: Vector) -> Vector:
    """Each corner times one weight, then the other."""
    top_left, top_right, bottom_left, bottom_right = corners
    up, back = np.float32(1) - down, 1 - along
    left = top_left * up * back + bottom_left * down * back
    return left + top_right * up * along + bottom_right * down * along


@inline
def _blend_floats(corners: Any, down: Any, along: Vector, form: Bytes) -> Vector:
    return _blend(corners, down, along) + 0.0  # as in NNAPI, no result is -0


@inline
def _rounded(real: Vector) -> Vector:
    return convert(convert(real + 0.5, np.int32), np.uint8)


@inline
def _blend_bytes(corners: Any, down: Any, along: Vector, form: Bytes) -> Vector:
    return _rounded(_blend(corners, down, along))


@inline
def _blend_bytes_by_areas(corners: Any, down: Any, along: Vector, form: Bytes) -> Vector:
    """Each corner times the product of its weights."""
    top_left, top_right, bottom_left, bottom_right = corners
    up, back = np.float32(1) - down, 1 - along
    top = top_left * (up * back) + top_right * (up * along)
    return _rounded(top + bottom_left * (down * back) + bottom_right * (down * along))


@inline
def _fused(corner: Vector, area: Vector, total: Vector) -> Vector:
    """A byte times a float32 is exact in float64."""
    product = convert(corner, np.float64) * convert(area, np.float64)
    return convert(product + convert(total, np.float64), np.float32)


@inline
def _blend_bytes_fused(corners: Any, down: Any, along: Vector, form: Bytes) -> Vector:
    """By areas, with only the second product rounded."""
    top_left, top_right, bottom_left, bottom_right = corners
    up, back = np.float32(1) - down, 1 - along
    top = _fused(top_left, up * back, top_right * (up * along))
    return _rounded(_fused(bottom_right, down * along, _fused(bottom_left, down * back, top)))


@inline
def _blend_fixed(corners: Any, down: Any, along: Vector, form: Bytes) -> Vector:
    top, _, bottom, _ = corners
    total = (top << FRACTION_BITS) + (bottom - top) * down
    total = select(total < form.downward << 2 * FRACTION_BITS, total - 1, total)
    level = (total + (1 << 2 * FRACTION_BITS - 1)) >> 2 * FRACTION_BITS
    return convert(level, np.uint8) ^ form.flip


@inline
def _blend_words(corners: Any, down: Any, along: Vector, form: Bytes) -> Vector:
    """Ties go away from 0."""
    top, bottom = convert(corners[0], np.int64), convert(corners[2], np.int64)
    total = (top << FRACTION_BITS) + (bottom - top) * down
    level = (total + (total >> 63) + (1 << 2 * FRACTION_BITS - 1)) >> 2 * FRACTION_BITS
    return convert(level, np.int16)


bilinear_floats = _bilinear(np.float32, np.float32, _spread_floats, _blend_floats)
bilinear_bytes = _bilinear(np.uint8, np.float32, _spread_bytes, _blend_bytes)
bilinear_bytes_by_areas = _bilinear(np.uint8, np.float32, _spread_bytes, _blend_bytes_by_areas)
bilinear_bytes_fused = _bilinear(np.uint8, np.float32, _spread_bytes, _blend_bytes_fused)
bilinear_fixed = _bilinear(np.uint8, np.int32, _spread_fixed, _blend_fixed)
bilinear_words = _bilinear(np.int16, np.int32, _spread_fixed, _blend_words)
