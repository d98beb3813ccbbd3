"""Float 3x3 convolution by Winograd's F(2x2, 3x3): 16 products for 4 results, in place of 36.

A patch is the 4x4 input pixels under 2x2 results. Patches and filters are each transformed to 16
points, `dense` multiplies the matrices of each point, and the sums are transformed back.

Unlike with larger patches, a result is made only of the pixels in its own window. But parts of each
pixel must cancel, and an infinity's do not, nor need a huge number's. So a result is summed again,
directly, if it is not finite or is tiny beside its points. That is one reason why the filters are
transformed on each run; memory is the other.

Weights are packed as `[column][depth][tap][lane]`. A unit is two columns in one band.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from core_ops.kernels.jit import In1, Out1, Own1, Share, inline, kernel
from core_ops.kernels.jit.shares import inner, outer
from core_ops.kernels.linear.bands import (
    RUN,
    Bands,
    band_start,
    column_start,
    outputs_before,
    stage_band,
)
from core_ops.kernels.linear.dense import Tail, columns_to, next_pair, store_clamped, sum_tile
from core_ops.kernels.vector import LANES, Vector, absolute, any_lane, load, select, splat
from core_ops.kernels.vector.prefetch import Ahead
from core_ops.kernels.vector.tile import Tile, keep_rolled, store_tile

POINTS, PAIR = 16, 2 * LANES
_TINY = 2.0**-14  # of the magnitudes of a result's points; one result in 10,000 is so by chance


@inline
def _load_four(x: Any, at: int, gap: int) -> Any:
    return (
        load(x, at, LANES), load(x, at + gap, LANES),
        load(x, at + 2 * gap, LANES), load(x, at + 3 * gap, LANES),
    )  # fmt: skip


@inline
def _input_points(d: Any) -> Any:
    return d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]


@inline
def _filter_points(a: Vector, b: Vector, c: Vector) -> Any:
    return a, (a + c + b) * 0.5, (a + c - b) * 0.5, c


@inline
def _results(m: Any) -> Any:
    return m[0] + m[1] + m[2], m[1] - m[2] - m[3]


@inline
def _magnitudes(m: Any) -> Any:
    middle = absolute(m[1]) + absolute(m[2])
    return absolute(m[0]) + middle, middle + absolute(m[3])


def _both_ways(function: Callable[..., Any]) -> Callable[..., Any]:
    @inline
    def corners(a: Any, b: Any, c: Any, d: Any) -> Any:
        """From four columns of points to a patch's four pixels, row by row."""
        a, b, c, d = function(a), function(b), function(c), function(d)
        return function((a[0], b[0], c[0], d[0])) + function((a[1], b[1], c[1], d[1]))

    return corners


_patch_results, _patch_magnitudes = _both_ways(_results), _both_ways(_magnitudes)


@inline
def _transform_inputs(staged: Any, corners: Any, count: int, bands: Bands, out: Any) -> None:
    """`out` is `[point][patch][depth]`."""
    depth, down, gap = bands.depth, bands.pitch * bands.depth, out.size // POINTS
    for patch in range(count):
        for column in range(-(-depth // LANES)):
            keep_rolled()
            channel = column_start(column, depth)
            at, to = corners[patch] + channel, patch * depth + channel
            a = _input_points(_load_four(staged, at, down))
            b = _input_points(_load_four(staged, at + depth, down))
            c = _input_points(_load_four(staged, at + 2 * depth, down))
            d = _input_points(_load_four(staged, at + 3 * depth, down))
            points = (
                _input_points((a[0], b[0], c[0], d[0])), _input_points((a[1], b[1], c[1], d[1])),
                _input_points((a[2], b[2], c[2], d[2])), _input_points((a[3], b[3], c[3], d[3])),
            )  # fmt: skip
            store_tile(out, to, 4 * gap, gap, points)


@inline
def _down_filter(weights: Any, at: int, row: int) -> Vector:
    """That point of three taps that lie one above the other."""
    a, b = load(weights, at, LANES), load(weights, at + 3 * LANES, LANES)
    points = _filter_points(a, b, load(weights, at + 6 * LANES, LANES))
    return (
        points[0] if row == 0 else points[1] if row == 1 else points[2] if row == 2 else points[3]
    )


@inline
def _transform_filters(weights: Any, column: int, depth: int, row: int, out: Any, to: int) -> None:
    """One row of a column's points. All four rows at once would not stay in the cache."""
    for step in range(depth):
        keep_rolled()
        at = (column * depth + step) * 9 * LANES
        a, b = _down_filter(weights, at, row), _down_filter(weights, at + LANES, row)
        points = _filter_points(a, b, _down_filter(weights, at + 2 * LANES, row))
        store_tile(out, to + step * LANES, 0, out.size // 4, (points,))


@inline
def _store_sums(
    tile: Tile, pixel: int, column: int, ahead: Ahead, out: Any, at: int, pitch: int, gap: int
) -> None:
    store_tile(out, at, pitch, gap, tile)


@inline
def _given(x: Any, weights: Any, column: int, steps: int, ahead: Ahead) -> Ahead:
    return ahead


_multiply = columns_to(_store_sums, _given)


@inline
def _checked(y: Vector, magnitude: Vector, pixel: int, column: int, direct: Any) -> Vector:
    is_sound = absolute(y) - magnitude * _TINY >= 0  # not if they are infinite
    if any_lane(~is_sound):
        staged, offsets, steps, weights = direct
        zeros = (splat(np.float32(0), LANES),)
        sums = sum_tile(zeros, 1, staged, 0, offsets, steps, pixel, weights, column)
        return select(is_sound, y, sums[0][0])
    return y


@inline
def _transform_sums(
    sums: Any, at: int, rows: int, bands: Bands, column: int, direct: Any, settings: Any,
    out: Any, to: int,
) -> None:  # fmt: skip
    """One column's results. Those of a patch that lie outside the image are dropped."""
    width, pitch, gap = bands.out_width, bands.out_depth, sums.size // POINTS
    for row in range(0, rows, 2):
        for left in range(0, width, 2):
            keep_rolled()
            points = (
                _load_four(sums, at, 4 * gap), _load_four(sums, at + gap, 4 * gap),
                _load_four(sums, at + 2 * gap, 4 * gap), _load_four(sums, at + 3 * gap, 4 * gap),
            )  # fmt: skip
            results, magnitudes = _patch_results(*points), _patch_magnitudes(*points)
            for own in range(4):
                if row + own // 2 < rows and left + own % 2 < width:
                    pixel = (row + own // 2) * width + left + own % 2
                    y = _checked(results[own], magnitudes[own], pixel, column, direct)
                    store_clamped(((y,),), pixel, column, settings, out, to + pixel * pitch, 0, 0)
            at += PAIR


@kernel
def convolve(
    share: Share, x: In1[np.float32], weights: In1[np.float32], biases: In1[np.float32],
    offsets: In1[np.intp], corners: In1[np.intp], point_offsets: In1[np.intp], bands: Bands,
    channels: int, bounds: tuple[float, float], tail: Tail, residual: In1[np.float32],
    staged: Own1[np.float32], inputs: Own1[np.float32], filters: Own1[np.float32],
    sums: Own1[np.float32], out: Out1[np.float32],
) -> None:  # fmt: skip
    """Bands have an even number of rows, and the depth and the channels fill a column at least.

    `corners` has each patch's place in `staged`; `point_offsets` are `offsets` for `inputs`.
    """
    depth, columns, zeros = bands.depth, -(-channels // LANES), splat(np.float32(0), LANES)
    direct, pairs = (staged, offsets, bands.steps, weights), (columns + 1) // 2
    settings = biases, bounds, tail, residual
    for band in outer(share, pairs):
        image, top = band_start(bands, band)
        rows, own = min(bands.rows, bands.out_height - top), inner(share, band, pairs)
        count = (rows + 1) // 2 * ((bands.out_width + 1) // 2)
        stage_band(x, image, top, bands, None, splat(np.float32(0), RUN), staged)
        _transform_inputs(staged, corners, count, bands, inputs)
        for first in range(2 * own.first, 2 * own.end, 2):
            coming = next_pair(x, weights, first, bands.steps, None)
            pace = 9 * coming.per_step // POINTS
            for point in range(POINTS):
                for side in range(2 * (point % 4 == 0)):
                    keep_rolled()
                    column, to = min(first + side, columns - 1), side * depth * LANES
                    _transform_filters(weights, column, depth, point // 4, filters, to)
                _multiply(
                    (zeros, zeros), inputs, point * (inputs.size // POINTS), point_offsets, depth,
                    count, filters[point % 4 * (filters.size // 4) :], 0,
                    Ahead(coming.address + point * depth * pace, pace),
                    sums, point * (sums.size // POINTS), PAIR, LANES,
                )  # fmt: skip
            for column in range(first, min(first + 2, columns)):
                at, to = (column - first) * LANES, outputs_before(bands, band)
                to += column_start(column, channels)
                _transform_sums(sums, at, rows, bands, column, direct, settings, out, to)
