"""Float convolution in which output channel c reads input channel c alone.

Weights are packed as `[column][tap][lane]`; `bands` explains columns. The input is read where it
is, and a tile is neighbours in one output row. A unit is one column of one output row.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from core_ops.kernels.jit import In1, Out1, Share, inline, kernel
from core_ops.kernels.jit.shares import inner, outer
from core_ops.kernels.linear.bands import column_start
from core_ops.kernels.linear.dense import add_biases
from core_ops.kernels.vector import LANES, splat, store_upto
from core_ops.kernels.vector.sliding import sliding_products, store_first_rows
from core_ops.kernels.vector.tile import clamp_tile, keep_rolled, repeated

ROWS = 8  # of a tile

Bits = TypeVar("Bits", np.uint8, np.uint32)


class Axis(NamedTuple):
    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    outputs: int


class Part(NamedTuple):
    """Output rows, counted through all images, and how much of the tensors the arrays leave out."""

    first: int
    end: int
    inputs_before: int
    outputs_before: int


class Lines(NamedTuple):
    """The filter's rows that are multiplied, and those that meet more than padding."""

    first: int
    end: int
    first_inside: int
    end_inside: int
    all: int


@kernel
def repeat_elements(x: In1[Bits], times: int, out: Out1[Bits]) -> None:
    """Each store overruns into what the next one writes."""
    for i in range(x.size):
        for at in range(i * times, (i + 1) * times, LANES):
            store_upto(out, at, out.size - at, splat(x[i], LANES))


def _row_by(taps: int, stride: int) -> Callable[..., None]:
    """For that many adjacent taps across, at that stride; or with 1 tap, for any window."""
    inside = sliding_products(taps, stride, is_padded=False)
    at_edge = sliding_products(taps, stride, is_padded=True)

    @inline
    def row(
        x: Any, origin: int, rise: int, depth: int, across: Axis, weights: Any, biases: Any,
        lines: Lines, columns: Share, bounds: Any, out: Any, at: int,
    ) -> None:  # fmt: skip
        """One output row. The filter's first line meets the input row at `origin`, and each later
        one that `rise` further on."""
        step, pieces = (across.stride, across.taps) if taps == 1 else (1, 1)
        reach = (ROWS - 1) * across.stride + (across.taps - 1) * across.dilation
        for left in range(0, across.outputs, ROWS):
            first, count = left * across.stride - across.before, across.outputs - left
            is_inside = first >= 0 and first + reach < across.size
            for column in range(columns.first, columns.end):
                channel = column_start(column, depth)
                tile = repeated((splat(np.float32(0), LANES),), ROWS)
                for y in range(lines.first, lines.end):
                    is_there = lines.first_inside <= y < lines.end_inside
                    line = origin + y * rise + channel, depth, across.size * is_there
                    own = (column * lines.all + y) * across.taps
                    for tap in range(pieces):
                        keep_rolled()
                        pixel = first + tap * across.dilation
                        if is_inside and is_there:
                            tile = inside(tile, x, line, pixel, step, weights, own + tap)
                        else:
                            tile = at_edge(tile, x, line, pixel, step, weights, own + tap)
                tile = clamp_tile(add_biases(tile, biases, column), bounds[0], bounds[1])
                store_first_rows(out, at + left * depth + channel, depth, count, tile)

    return row


_any_row = _row_by(1, 1)
_threes_row, _strided_threes_row = _row_by(3, 1), _row_by(3, 2)
_fives_row, _strided_fives_row = _row_by(5, 1), _row_by(5, 2)


@kernel
def plain(
    share: Share, x: In1[np.float32], weights: In1[np.float32], biases: In1[np.float32],
    part: Part, down: Axis, across: Axis, depth: int, bounds: tuple[float, float],
    multiplies_padding: bool, out: Out1[np.float32],
) -> None:  # fmt: skip
    """With fewer channels than LANES, `x` and `out` need that much room after the part, and
    each row overruns into the next, so the part is one thread's."""
    pitch = across.size * depth
    shape = (across.taps if across.dilation == 1 else 0), across.stride
    for line in outer(share, biases.size // LANES):
        index, columns = part.first + line, inner(share, line, biases.size // LANES)
        image, row = divmod(index, down.outputs)
        top = row * down.stride - down.before
        first = max(-(top // down.dilation), 0)
        end = min((down.size - 1 - top) // down.dilation + 1, down.taps)
        origin = (image * down.size + top) * pitch - part.inputs_before
        at = index * across.outputs * depth - part.outputs_before
        used = (0, down.taps) if multiplies_padding else (first, end)
        rise, lines = down.dilation * pitch, Lines(used[0], used[1], first, end, down.taps)
        job = x, origin, rise, depth, across, weights, biases, lines, columns, bounds, out, at
        if shape == (3, 1):
            _threes_row(*job)
        elif shape == (3, 2):
            _strided_threes_row(*job)
        elif shape == (5, 1):
            _fives_row(*job)
        elif shape == (5, 2):
            _strided_fives_row(*job)
        else:
            _any_row(*job)
