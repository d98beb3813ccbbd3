"""Resizing NHWC images, by tables of the rows and columns that each output reads.

Channels fill the lanes. Loads and stores may run past a pixel, as in `folds`, so any depth is fast.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from core_ops.kernels.jit import In1, In2, In4, Kernel, Out4, inline, kernel
from core_ops.kernels.vector import Vector, convert, load_upto, select, store_upto

FRACTION_BITS = 11  # of the fixed-point weights


@inline
def _copy(source: Any, at: int, target: Any, to: int, count: int) -> None:
    for i in range(0, count, 32):
        chunk = load_upto(source, at + i, source.size - at - i, 32)
        store_upto(target, to + i, target.size - to - i, chunk)


@kernel
def nearest(
    x: In4[np.uint8], rows: In1[np.intp], columns: In1[np.intp], out: Out4[np.uint8]
) -> None:
    """The last axis holds the bytes of a pixel."""
    batches, height, width, depth = x.shape
    pitch, to = columns.size * depth, 0
    for batch in range(batches):
        for i in range(rows.size):
            if i and rows[i] == rows[i - 1]:
                _copy(out, to - pitch, out, to, pitch)
            else:
                line = (batch * height + rows[i]) * width
                for j in range(columns.size):
                    _copy(x, (line + columns[j]) * depth, out, to + j * depth, depth)
            to += pitch


class Bytes(NamedTuple):
    flip: int = 0  # makes int8 unsigned
    downward: int = 0  # fixed-point ties go down where the unsigned result is under this


def _bilinear(element: Any, weight: Any, blend: Callable[..., Vector]) -> Kernel:
    """`rows` and `columns` hold the two neighbours of each output, and the weights the second's."""

    def interpolate(
        x: In4[element],
        rows: In2[np.intp],
        row_weights: In1[weight],
        columns: In2[np.intp],
        column_weights: In1[weight],
        form: Bytes,
        out: Out4[element],
    ) -> None:
        batches, height, width, depth = x.shape
        to = 0
        for batch in range(batches):
            for i in range(row_weights.size):
                top = (batch * height + rows[i, 0]) * width * depth
                bottom = (batch * height + rows[i, 1]) * width * depth
                down = row_weights[i]
                for j in range(column_weights.size):
                    left, right, along = (
                        columns[j, 0] * depth,
                        columns[j, 1] * depth,
                        column_weights[j],
                    )
                    for c in range(0, depth, 8):
                        room = x.size - bottom - right - c  # the last corner has the least
                        corners = (
                            load_upto(x, top + left + c, room, 8),
                            load_upto(x, top + right + c, room, 8),
                            load_upto(x, bottom + left + c, room, 8),
                            load_upto(x, bottom + right + c, room, 8),
                        )
                        store_upto(
                            out, to + c, out.size - to - c, blend(corners, down, along, form)
                        )
                    to += depth

    return kernel(interpolate)


@inline
def _blend(corners: Any, down: Any, along: Any) -> Vector:
    """Each corner times one weight, then the other."""
    top_left, top_right, bottom_left, bottom_right = corners
    up, back = np.float32(1) - down, np.float32(1) - along
    left = top_left * up * back + bottom_left * down * back
    return left + top_right * up * along + bottom_right * down * along


@inline
def _blend_floats(corners: Any, down: Any, along: Any, form: Bytes) -> Vector:
    return _blend(corners, down, along) + 0.0  # as in NNAPI, no result is -0


@inline
def _widened(corners: Any, flip: int) -> Any:
    a, b, c, d = corners
    return (
        convert(a, np.int32) ^ flip,
        convert(b, np.int32) ^ flip,
        convert(c, np.int32) ^ flip,
        convert(d, np.int32) ^ flip,
    )


@inline
def _as_floats(corners: Any, flip: int) -> Any:
    a, b, c, d = _widened(corners, flip)
    return (
        convert(a - flip, np.float32),
        convert(b - flip, np.float32),
        convert(c - flip, np.float32),
        convert(d - flip, np.float32),
    )


@inline
def _rounded(real: Vector) -> Vector:
    return convert(convert(real + 0.5, np.int32), np.uint8)


@inline
def _blend_bytes(corners: Any, down: Any, along: Any, form: Bytes) -> Vector:
    return _rounded(_blend(_as_floats(corners, form.flip), down, along))


@inline
def _blend_bytes_by_areas(corners: Any, down: Any, along: Any, form: Bytes) -> Vector:
    """Each corner times the product of its weights. For uint8."""
    top_left, top_right, bottom_left, bottom_right = _as_floats(corners, 0)
    up, back = np.float32(1) - down, np.float32(1) - along
    top = top_left * (up * back) + top_right * (up * along)
    return _rounded(top + bottom_left * (down * back) + bottom_right * (down * along))


@inline
def _blend_fixed(corners: Any, down: Any, along: Any, form: Bytes) -> Vector:
    top_left, top_right, bottom_left, bottom_right = _widened(corners, form.flip)
    top = (top_left << FRACTION_BITS) + (top_right - top_left) * along
    bottom = (bottom_left << FRACTION_BITS) + (bottom_right - bottom_left) * along
    total = (top << FRACTION_BITS) + (bottom - top) * down
    total = select(total < form.downward << 2 * FRACTION_BITS, total - 1, total)
    level = (total + (1 << 2 * FRACTION_BITS - 1)) >> 2 * FRACTION_BITS
    return convert(level ^ form.flip, np.uint8)


bilinear_floats = _bilinear(np.float32, np.float32, _blend_floats)
bilinear_bytes = _bilinear(np.uint8, np.float32, _blend_bytes)
bilinear_bytes_by_areas = _bilinear(np.uint8, np.float32, _blend_bytes_by_areas)
bilinear_fixed = _bilinear(np.uint8, np.int32, _blend_fixed)
