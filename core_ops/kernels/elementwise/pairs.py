"""Kernels that apply a function of two vectors to every pair of broadcast elements."""

from collections.abc import Callable
from typing import Any

import numpy as np

from core_ops.kernels.elementwise.maps import WIDTH, Map, elements
from core_ops.kernels.jit import In1, In2, Kernel, Out1, Share, inline
from core_ops.kernels.vector import Vector, convert, gather, load_upto, splat, store_upto, with_lane

Pairwise = Callable[[Vector, Vector, Any], Vector]
NoSettings = tuple[()]


def pairwise(
    function: Pairwise, source: Any, target: Any = None, settings_type: Any = NoSettings
) -> Kernel:
    """A kernel `(a, b, walk, settings, out)` over flat arrays; `out` overlaps neither input.

    The output is written in runs. `walk[0]` is a run's length and the period of each input in it:
    0 if it advances with the output, or else the number of elements (under `WIDTH`) that repeat.
    The other rows are the axes around a run, innermost first: a length and each input's stride.
    """

    def apply(
        share: Share,
        a: In1[source],
        b: In1[source],
        walk: In2[np.int64],
        settings: settings_type,
        out: Out1[target or source],  # type: ignore[valid-type]
    ) -> None:
        length, a_period, b_period = walk[0, 0], walk[0, 1], walk[0, 2]
        runs, a_stride, b_stride = walk[1, 0], walk[1, 1], walk[1, 2]
        advance = WIDTH - WIDTH % max(a_period, b_period, 1)
        # A share starts and ends where a vector would, so that a period starts with it.
        first, end = elements(share, out)
        run, i = first // length, first % length // advance * advance
        end -= end % length % advance
        start, block, row = run * length, run // runs, run % runs
        while start < end:
            a_start, b_start = _block_starts(walk, block)
            a_start, b_start = a_start + row * a_stride, b_start + row * b_stride
            while row < runs and start < end:
                x = _repeating(splat(a[a_start], WIDTH), a, a_start, a_period)
                y = _repeating(splat(b[b_start], WIDTH), b, b_start, b_period)
                stop = min(length, end - start)
                while i < stop:
                    # A vector may pass the end of its run: the next run overwrites the excess.
                    if a_period == 0:
                        x = load_upto(a, a_start + i, a.size - a_start - i, WIDTH)
                    if b_period == 0:
                        y = load_upto(b, b_start + i, b.size - b_start - i, WIDTH)
                    store_upto(out, start + i, end - start - i, function(x, y, settings))
                    i += advance
                start, a_start, b_start = start + length, a_start + a_stride, b_start + b_stride
                row, i = row + 1, 0
            block, row = block + 1, 0

    return Map(apply)


@inline
def _block_starts(walk: In2[np.int64], block: int) -> tuple[int, int]:
    a_start = b_start = 0
    for axis in range(2, len(walk)):
        index, block = block % walk[axis, 0], block // walk[axis, 0]
        a_start += index * walk[axis, 1]
        b_start += index * walk[axis, 2]
    return a_start, b_start


@inline
def _repeating(lanes: Vector, array: In1[Any], start: int, period: int) -> Vector:
    """`lanes`, which all hold the first element, filled with the whole of a longer period."""
    if period > 1:
        for index in range(WIDTH):
            lanes = with_lane(lanes, index, array[start + index % period])
    return lanes


@inline
def _entry(a: Vector, b: Vector, table: In1[np.uint8]) -> Vector:
    return gather(table, (convert(a, np.uint16) << 8) | convert(b, np.uint16))


look_up = pairwise(_entry, np.uint8, settings_type=In1[np.uint8])
