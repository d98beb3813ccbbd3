"""Sums, products and maxima along an axis.

Elements are XORed with `flip` as they are read. That makes int8 unsigned, and turns a maximum
into a minimum. Loads and stores may run past a row, though never past the array: the extra lanes
are ignored, or overwritten by the rows that follow.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from core_ops.kernels.jit import In1, In3, Kernel, Out1, Out3, Share, inline, kernel
from core_ops.kernels.vector import (
    Vector,
    any_lane,
    convert,
    iota,
    lane,
    load,
    load_upto,
    maximum,
    select,
    splat,
    store_upto,
    strided_lanes,
)
from core_ops.kernels.vector.bits import flip_bits

Summed = TypeVar("Summed", np.float32, np.int32, np.int64)
Multiplied = TypeVar("Multiplied", np.float32, np.int64)
Compared = TypeVar("Compared", np.float32, np.uint8, np.int64)

Combine = Callable[[Vector, Vector], Vector]

_STREAMS = 16  # rows read side by side; prefetchers follow few more


@inline
def _plus(total: Vector, more: Vector) -> Vector:
    return total + more


@inline
def _times(total: Vector, more: Vector) -> Vector:
    return total * more


@inline
def _times_or_zero(total: Vector, more: Vector) -> Vector:
    return select((total == 0) | (more == 0), 0, total * more)


@inline
def larger(total: Vector, more: Vector) -> Vector:
    """Skips NaN."""
    return maximum(more, total)


@inline
def flipped(element: Any, flip: int) -> Any:
    return lane(flip_bits(splat(element, 1), flip), 0)


def _row_folder(combine: Combine) -> Callable[..., Any]:
    @inline
    def fold_row(x: Any, at: int, count: int, start: Any, flip: int, element: Any) -> Any:
        """Of `count` elements from `at`, as `element`. `start` is combined in more than once."""
        total = splat(start, 8)
        if count >= 32:
            wide = splat(start, 32)
            for i in range(count >> 5):
                wide = combine(wide, convert(flip_bits(load(x, at + 32 * i, 32), flip), element))
            half = combine(strided_lanes(wide, 0, 1, 16), strided_lanes(wide, 16, 1, 16))
            total = combine(strided_lanes(half, 0, 1, 8), strided_lanes(half, 8, 1, 8))
        for i in range(count >> 5 << 2, count >> 3):
            total = combine(total, convert(flip_bits(load(x, at + 8 * i, 8), flip), element))
        if count & 7:
            last = at + (count & ~7)
            tail = convert(flip_bits(load_upto(x, last, x.size - last, 8), flip), element)
            total = combine(total, select(iota(8) < (count & 7), tail, start))
        four = combine(strided_lanes(total, 0, 1, 4), strided_lanes(total, 4, 1, 4))
        two = combine(strided_lanes(four, 0, 1, 2), strided_lanes(four, 2, 1, 2))
        return lane(combine(strided_lanes(two, 0, 1, 1), strided_lanes(two, 1, 1, 1)), 0)

    return fold_row


_row_sum, row_maximum = map(_row_folder, (_plus, larger))


@inline
def _as_they_are(elements: Vector) -> Vector:
    return elements


@inline
def _in_16_bits(elements: Vector) -> Vector:
    return convert(elements, np.uint16)


def _folding(
    combine: Combine,
    fold_row: Callable[..., Any],
    source: Any,
    total: Any,
    interim: Callable[[Vector], Vector] = _as_they_are,
) -> Kernel:
    """A kernel from [outer, count, inner] to [outer * inner]. Results are XORed with `unflip`.

    `interim` converts to a type that can hold the result of a few rows.
    """

    def fold(
        share: Share, x: In3[source], start: total, flip: int, unflip: int, out: Out1[total]
    ) -> None:
        outer, (_, count, inner) = share.end - share.first, x.shape
        x, out = x[share.first : share.end], out[share.first * inner : share.end * inner]
        if inner == 1:
            for i in range(outer):
                out[i] = flipped(fold_row(x, i * count, count, start, flip, out.dtype), unflip)
            return
        for i in range(outer):
            for top in range(0, count, _STREAMS):
                for column in range(0, inner, 32):
                    to, at = i * inner + column, (i * count + top) * inner + column
                    rows, part = min(_STREAMS, count - top), interim(splat(start, 32))
                    whole = rows if at + (rows - 1) * inner + 32 <= x.size else 0
                    for _ in range(whole):
                        part = combine(part, interim(flip_bits(load(x, at, 32), flip)))
                        at += inner
                    for _ in range(rows - whole):
                        more = load_upto(x, at, x.size - at, 32)
                        part = combine(part, interim(flip_bits(more, flip)))
                        at += inner
                    result = convert(part, out.dtype)
                    if top:
                        before = flip_bits(load_upto(out, to, out.size - to, 32), unflip)
                        result = combine(before, result)
                    store_upto(out, to, out.size - to, flip_bits(result, unflip))

    fold.__qualname__ += f"_{source.__name__}"
    return kernel(fold)


sums = _folding(_plus, _row_sum, Summed, Summed)
byte_sums = _folding(_plus, _row_sum, np.uint8, np.int32, _in_16_bits)
products = _folding(_times, _row_folder(_times), Multiplied, Multiplied)
products_or_zero = _folding(_times_or_zero, _row_folder(_times_or_zero), np.float32, np.float32)
maxima = _folding(larger, row_maximum, Compared, Compared)


@kernel
def has_nan(x: In1[np.float32]) -> bool:
    total = splat(np.float32(0), 32)
    for i in range(0, x.size, 32):
        more = load_upto(x, i, x.size - i, 32)
        total = select(more != more, more, total)
    return any_lane(total != total)  # type: ignore[no-any-return]


@kernel
def running_sums(x: In3[Summed], exclusive: bool, reverse: bool, out: Out3[Summed]) -> None:
    """Along the middle axis, one element after another."""
    outer, count, inner = x.shape
    first, step = (count - 1, -1) if reverse else (0, 1)
    lag = step if exclusive else 0
    for i in range(outer):
        for k in range(inner):
            out[i, first, k] = 0 if exclusive else x[i, first, k] + 0
        if inner == 1:
            terms, totals, total = x[i, :, 0], out[i, :, 0], splat(out[i, first, 0], 1)
            for n in range(1, count):
                total += terms[np.uintp(first + n * step - lag)]
                totals[np.uintp(first + n * step)] = lane(total, 0)
            continue
        for n in range(1, count):
            j = first + n * step
            terms, before, totals = x[i, j - lag], out[i, j - step], out[i, j]
            for k in range(inner):
                totals[k] = before[k] + terms[k]
