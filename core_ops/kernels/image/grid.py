"""Sampling an image, whose channels are last, at places that come from data."""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from core_ops.kernels.jit import In1, In3, Out2, Out3, inline, kernel
from core_ops.kernels.vector import LANES, load_upto, splat, store_upto

_FAR = 2.0**30  # a place that is further, or NaN, counts as this far
_SLOPE = -0.75  # of the cubic filter at 1


class Border(IntEnum):
    ZEROS = 0
    BORDER = 1
    REFLECTION = 2


class Grid(NamedTuple):
    taps: int  # on each axis: 1 for the nearest, 2 for linear and 4 for cubic interpolation
    border: int
    align_corners: bool


@inline
def _place(coordinate: Any, size: int, grid: Grid) -> float:
    """From the range -1 to 1, to elements."""
    one, half, length = np.float32(1), np.float32(0.5), np.float32(size)
    if grid.align_corners:
        place = (coordinate + one) * half * (length - one)
    else:
        place = ((coordinate + one) * length - one) * half
    found = np.float64(place) if abs(place) < _FAR else _FAR if place > 0 else -_FAR
    return np.rint(found) if grid.taps == 1 else found


@inline
def _weight(d: float, taps: int) -> float:
    if taps < 4:
        return 1 - d
    if d <= 1:
        return ((_SLOPE + 2) * d - (_SLOPE + 3)) * d * d + 1
    return _SLOPE * (((d - 5) * d + 8) * d - 4)


@inline
def _inside(index: int, size: int, grid: Grid) -> int:
    """Negative for an element that counts as 0."""
    if 0 <= index < size:
        return index
    if grid.border == Border.ZEROS:
        return -1
    if grid.border == Border.BORDER:
        return 0 if index < 0 else size - 1
    period = max(2 * (size - grid.align_corners), 1)
    index %= period
    return index if index < size else period - index - (not grid.align_corners)


@kernel
def sample_grid(
    x: In3[np.float32],
    sizes: In1[np.int64],
    points: In3[np.float32],
    grid: Grid,
    pixels: Out2[np.int64],
    weights: Out2[np.float32],
    out: Out3[np.float32],
) -> None:
    """`x` is [batches, pixels, channels]. `sizes`, like a point, starts with the last axis.

    `pixels` and `weights` have two rows, each with room for all of a point's terms.
    """
    depth = x.shape[2]
    for batch in range(len(points)):
        for point in range(points.shape[1]):
            pixels[0, 0], weights[0, 0], count, stride = batch * x.shape[1], 1, 1, 1
            for axis in range(sizes.size):  # each axis multiplies the terms so far by its own
                old, new, terms = axis & 1, ~axis & 1, 0
                place = _place(points[batch, point, axis], sizes[axis], grid)
                first = math.floor(place) - grid.taps // 4
                for tap in range(first, first + grid.taps):
                    index, weight = (
                        _inside(tap, sizes[axis], grid),
                        _weight(abs(place - tap), grid.taps),
                    )
                    for term in range(count if index >= 0 else 0):
                        pixels[new, terms] = pixels[old, term] + index * stride
                        weights[new, terms] = weights[old, term] * weight
                        terms += 1
                count, stride = terms, stride * sizes[axis]
            for channel in range(0, depth, LANES):
                total = splat(np.float32(0), LANES)
                for term in range(count):
                    at = pixels[sizes.size & 1, term] * depth + channel
                    total += load_upto(x, at, x.size - at, LANES) * weights[sizes.size & 1, term]
                to = (batch * points.shape[1] + point) * depth + channel
                store_upto(out, to, out.size - to, total)
