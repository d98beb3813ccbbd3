"""Averages, maxima and root mean squares of windows over NHWC images.

Channels fill the lanes. Loads and stores may run past a pixel, as in `folds`, so any depth is fast.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from core_ops.kernels.folds import larger
from core_ops.kernels.jit import In4, Kernel, Out4, inline, kernel
from core_ops.kernels.quantized_binary import Target, to_bytes
from core_ops.kernels.vector import (
    Vector,
    convert,
    load_upto,
    maximum,
    minimum,
    select,
    splat,
    sqrt,
    store_upto,
)


class Slide(NamedTuple):
    """A window along one axis. Each of its positions must cover part of the image."""

    taps: int
    stride: int
    before: int


class Bounds(NamedTuple):
    low: np.float32
    high: np.float32


def _pooling(
    element: Any,
    limits: Any,
    lanes: int,
    start: Any,
    take: Callable[..., Vector],
    finish: Callable[..., Vector],
) -> Kernel:
    """A window's result is `finish(total, count, limit)`, after `take(total, taps, limit)`."""

    def pool(x: In4[element], down: Slide, along: Slide, limit: limits, out: Out4[element]) -> None:
        batches, height, width, depth = x.shape
        to = 0
        for batch in range(batches):
            for row in range(out.shape[1]):
                top = row * down.stride - down.before
                rows = min(top + down.taps, height) - max(top, 0)
                line = (batch * height + max(top, 0)) * width
                column = 0
                while column < out.shape[2]:
                    left = column * along.stride - along.before
                    columns = min(left + along.taps, width) - max(left, 0)
                    # With a stride of 1, all the whole windows of a row are like one deep pixel.
                    is_run = along.stride == 1 and columns == along.taps
                    pixels = width - columns - left + 1 if is_run else 1
                    for channel in range(0, pixels * depth, lanes):
                        total = splat(start, lanes)
                        first = (line + max(left, 0)) * depth + channel
                        for _ in range(rows):
                            at = first
                            for _ in range(columns):
                                total = take(total, load_upto(x, at, x.size - at, lanes), limit)
                                at += depth
                            first += width * depth
                        at = to + channel
                        store_upto(out, at, out.size - at, finish(total, rows * columns, limit))
                    column += pixels
                    to += pixels * depth

    return kernel(pool)


@inline
def _add(total: Vector, taps: Vector, bounds: Bounds) -> Vector:
    return total + taps


@inline
def _add_squares(total: Vector, taps: Vector, bounds: Bounds) -> Vector:
    return total + taps * taps


@inline
def _keep_larger(total: Vector, taps: Vector, bounds: Bounds) -> Vector:
    return larger(total, taps)


@inline
def _clamp(total: Vector, count: int, bounds: Bounds) -> Vector:
    return minimum(bounds.high, maximum(bounds.low, total))  # in this order, NaN passes through


@inline
def _mean(total: Vector, count: int, bounds: Bounds) -> Vector:
    return _clamp(total / count, count, bounds)


@inline
def _root_mean(total: Vector, count: int, bounds: Bounds) -> Vector:
    return _clamp(sqrt(total / count), count, bounds)


@inline
def _add_bytes(total: Vector, taps: Vector, target: Target) -> Vector:
    return total + convert(taps ^ target.flip, np.int32)


@inline
def _mean_bytes(total: Vector, count: int, target: Target) -> Vector:
    """Ties go away from a stored 0. An extra quarter outweighs the reciprocal's error."""
    stored = convert(total - target.flip * count, np.float64)
    half = splat(count / 2 + 0.25, 16)
    quotient = (stored + select(stored < 0, -half, half)) * (1 / count)
    return to_bytes(convert(quotient, np.int32) + target.flip, target)


@inline
def _keep_larger_bytes(total: Vector, taps: Vector, target: Target) -> Vector:
    return larger(total, taps ^ target.flip)


@inline
def _clamp_bytes(total: Vector, count: int, target: Target) -> Vector:
    return minimum(maximum(total, target.low), target.high) ^ target.flip


_ZERO, _LOWEST = np.float32(0), np.finfo(np.float32).min

average_floats = _pooling(np.float32, Bounds, 16, _ZERO, _add, _mean)
l2_floats = _pooling(np.float32, Bounds, 16, _ZERO, _add_squares, _root_mean)
max_floats = _pooling(np.float32, Bounds, 16, _LOWEST, _keep_larger, _clamp)
average_bytes = _pooling(np.uint8, Target, 16, np.int32(0), _add_bytes, _mean_bytes)
max_bytes = _pooling(np.uint8, Target, 32, np.uint8(0), _keep_larger_bytes, _clamp_bytes)
