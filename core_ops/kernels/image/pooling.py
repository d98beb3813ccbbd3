"""Averages, maxima and root mean squares of windows over NHWC images.

Channels fill the lanes. Loads and stores may run past a pixel, as in `folds`, so any depth is fast.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from core_ops.kernels.elementwise.quantized_binary import ByteOutput, to_bytes
from core_ops.kernels.jit import In4, Kernel, Out4, Share, inline, kernel
from core_ops.kernels.reduction.folds import larger
from core_ops.kernels.vector import (
    Vector,
    convert,
    load,
    load_upto,
    maximum,
    minimum,
    select,
    splat,
    sqrt,
    store,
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


class WordBounds(NamedTuple):
    low: int
    high: int


@inline
def _next_slot(slot: tuple[int, int, int], lanes: int, depth: int, step: int) -> Any:
    """A slot is its place in the input, its place in the output, and its first channel."""
    at, to, channel = slot
    if channel + lanes < depth:
        return at + lanes, to + lanes, channel + lanes
    return at - channel + step, to - channel + depth, 0


def _pooling(
    element: Any,
    limits: Any,
    lanes: int,
    start: Any,
    take: Callable[..., Vector],
    finish: Callable[..., Vector],
) -> Kernel:
    """A window's result is `finish(total, count, limit)`, after `take(total, taps, limit)`."""

    @inline
    def four_slots(x: Any, at: Any, rows: int, columns: int, limit: Any) -> Any:
        """Four windows at once share the cost of the short loops, and hide each other's latency."""
        a = b = c = d = splat(start, lanes)
        depth, offset, column = x.shape[3], 0, 0
        skip = (x.shape[2] - columns) * depth
        for _ in range(rows * columns):
            a = take(a, load(x, at[0] + offset, lanes), limit)
            b = take(b, load(x, at[1] + offset, lanes), limit)
            c = take(c, load(x, at[2] + offset, lanes), limit)
            d = take(d, load(x, at[3] + offset, lanes), limit)
            offset, column = offset + depth, column + 1
            if column == columns:
                offset, column = offset + skip, 0
        return a, b, c, d

    @inline
    def one_slot(x: Any, at: int, rows: int, columns: int, limit: Any) -> Vector:
        total = splat(start, lanes)
        for row in range(rows):
            for column in range(columns):
                tap = at + (row * x.shape[2] + column) * x.shape[3]
                total = take(total, load_upto(x, tap, x.size - tap, lanes), limit)
        return total

    @inline
    def run(x: Any, at: int, shape: Any, limit: Any, out: Any, to: int, own: int) -> None:
        """Windows of one size, `step` elements apart. A slot is a vector of a window's channels.

        Nothing is stored from `own` on.
        """
        rows, columns, pixels, depth, step = shape
        count, end = rows * columns, to + pixels * depth
        last_safe = x.size - lanes - ((rows - 1) * x.shape[2] + columns - 1) * x.shape[3]
        s = at, to, 0
        while s[1] < end:
            t = _next_slot(s, lanes, depth, step)
            u = _next_slot(t, lanes, depth, step)
            v = _next_slot(u, lanes, depth, step)
            if v[1] < end and v[0] <= last_safe and v[1] + lanes <= own:
                a, b, c, d = four_slots(x, (s[0], t[0], u[0], v[0]), rows, columns, limit)
                store(out, s[1], finish(a, count, limit))
                store(out, t[1], finish(b, count, limit))
                store(out, u[1], finish(c, count, limit))
                store(out, v[1], finish(d, count, limit))
                s = _next_slot(v, lanes, depth, step)
            else:
                total = one_slot(x, s[0], rows, columns, limit)
                store_upto(out, s[1], own - s[1], finish(total, count, limit))
                s = t

    def pool(
        share: Share, x: In4[element], down: Slide, along: Slide, limit: limits, out: Out4[element]
    ) -> None:
        """A unit is an output row."""
        _, height, width, depth = x.shape
        _, out_height, out_width, _ = out.shape
        to, own = share.first * out_width * depth, share.end * out_width * depth
        for line in range(share.first, share.end):
            batch, row = divmod(line, out_height)
            top = row * down.stride - down.before
            rows = min(top + down.taps, height) - max(top, 0)
            column = 0
            while column < out_width:
                left = column * along.stride - along.before
                columns = min(left + along.taps, width) - max(left, 0)
                pixels = 1
                if columns == along.taps:
                    pixels += (width - columns - left) // along.stride
                shape = rows, columns, pixels, depth, along.stride * depth
                if along.stride == 1:  # adjacent windows are like one deep one
                    shape = rows, columns, 1, pixels * depth, pixels * depth
                at = ((batch * height + max(top, 0)) * width + max(left, 0)) * depth
                run(x, at, shape, limit, out, to, own)
                column, to = column + pixels, to + pixels * depth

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
def _add_bytes(total: Vector, taps: Vector, target: ByteOutput) -> Vector:
    return total + convert(taps ^ target.flip, np.int32)


@inline
def _rounded_mean(total: Vector, count: int) -> Vector:
    """Ties go away from 0. An extra quarter outweighs the reciprocal's error."""
    real, half = convert(total, np.float64), splat(count / 2 + 0.25, 16)
    return convert((real + select(real < 0, -half, half)) * (1 / count), np.int32)


@inline
def _mean_bytes(total: Vector, count: int, target: ByteOutput) -> Vector:
    stored = _rounded_mean(total - target.flip * count, count)
    return to_bytes(stored + (target.flip - target.zero_point), target)


@inline
def _add_words(total: Vector, taps: Vector, bounds: WordBounds) -> Vector:
    return total + convert(taps, np.int32)


@inline
def _mean_words(total: Vector, count: int, bounds: WordBounds) -> Vector:
    return _clamp(convert(_rounded_mean(total, count), np.int16), count, bounds)


@inline
def _keep_larger_bytes(total: Vector, taps: Vector, target: ByteOutput) -> Vector:
    return larger(total, taps ^ target.flip)


@inline
def _clamp_bytes(total: Vector, count: int, target: ByteOutput) -> Vector:
    return minimum(maximum(total, target.low), target.high) ^ target.flip


_ZERO, _LOWEST = np.float32(0), np.float32("-inf")

average_floats = _pooling(np.float32, Bounds, 16, _ZERO, _add, _mean)
l2_floats = _pooling(np.float32, Bounds, 16, _ZERO, _add_squares, _root_mean)
max_floats = _pooling(np.float32, Bounds, 16, _LOWEST, _keep_larger, _clamp)
average_bytes = _pooling(np.uint8, ByteOutput, 16, np.int32(0), _add_bytes, _mean_bytes)
max_bytes = _pooling(np.uint8, ByteOutput, 32, np.uint8(0), _keep_larger_bytes, _clamp_bytes)
average_words = _pooling(np.int16, WordBounds, 16, np.int32(0), _add_words, _mean_words)
max_words = _pooling(np.int16, WordBounds, 16, np.int16(-(2**15)), _keep_larger, _clamp)
