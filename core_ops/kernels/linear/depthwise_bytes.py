"""Depthwise convolution of 8-bit inputs, a register of bytes at a time.

A unit is one output pixel, or several neighbours if that fills the registers better. A block is one
register of a unit's bytes, and has four columns of sums. The last block moves back to end with the
unit, and the last unit of a row to end with the row. Threads share the blocks of the bands.

The first tap is a step of its own, since odd squares leave one over. Each further step is a group
of taps. Weights are packed as `[block][step][column][lane][place in the group]`.
"""

from typing import Any, NamedTuple

import numpy as np

from core_ops.kernels.jit import In1, Out1, Own1, Share, inline, kernel
from core_ops.kernels.jit.shares import inner, outer
from core_ops.kernels.linear.bands import RUN, Bands, band_start, outputs_before, stage_band
from core_ops.kernels.linear.requantize import Requantization, requantizing
from core_ops.kernels.movement.runs import copy_run
from core_ops.kernels.vector import LANES, load, splat, store
from core_ops.kernels.vector.byte_tile import (
    add_lone_tap_products,
    add_tap_products,
    clamped_starts,
    store_byte_rows,
)
from core_ops.kernels.vector.dot import DotWeight
from core_ops.kernels.vector.targets import TARGET
from core_ops.kernels.vector.tile import keep_rolled, repeated

BLOCK = 4 * LANES
NARROW = BLOCK // 2  # the most channels that may be split into phases
_PIECE = NARROW // 2
ROWS = TARGET.depthwise_rows  # units in a tile


class Units(NamedTuple):
    length: int  # in bytes
    per_row: int
    phases: int  # if not 0, the padded copy is copied again, to bring strided pixels together
    plane: int  # pixels in each phase


@inline
def _split_phases(staged: Any, units: Units, depth: int) -> None:
    """Puts pixel i at `(i % phases) * plane + i // phases` of the second half of `staged`."""
    at, step = staged.size // 2, units.phases * depth
    for phase in range(units.phases):
        for source in range(phase * depth, units.plane * step, step):
            keep_rolled()
            store(staged, at, load(staged, source, _PIECE))
            if depth > _PIECE:
                store(staged, at + _PIECE, load(staged, source + _PIECE, _PIECE))
            at += depth


_requantize = requantizing(store_byte_rows)


@kernel
def quantized(
    share: Share, x: In1[np.uint8], weights: In1[DotWeight], biases: In1[np.int32],
    table: In1[np.int32], taps: In1[np.intp], sources: In1[np.intp], targets: In1[np.intp],
    bands: Bands, units: Units, flip: int, zero_point: int, how: Requantization,
    staged: Own1[np.uint8], spare: Own1[np.uint8], spill: Own1[np.int32], out: Out1[np.uint8],
) -> None:  # fmt: skip
    """`x ^ flip` is what the dot product takes, with that `zero_point`. The weights have none.

    `sources` and `targets` are where each unit of a band starts. One that is shorter than a block
    overruns into the next, so at the end of the share the band goes through `spare`.
    """
    padding, group = splat(np.uint8(zero_point), RUN), 4 // weights.itemsize
    line, overrun = bands.out_width * bands.out_depth, max(BLOCK - units.length, 0)
    blocks = biases.size // BLOCK
    for band in outer(share, blocks):
        image, row = band_start(bands, band)
        stage_band(x, image, row, bands, flip, padding, staged)
        _split_phases(staged, units, bands.depth)
        rows, at = min(bands.rows, bands.out_height - row), outputs_before(bands, band)
        last, part = rows * units.per_row - 1, inner(share, band, blocks)
        fits = not overrun or at + rows * line + overrun <= outputs_before(bands, share.end)
        to, origin = (out, at) if fits else (spare, 0)
        for block in range(part.first, part.end):
            start, own = max(min(block * BLOCK, units.length - BLOCK), 0), block * BLOCK
            initial = (
                load(biases, own, LANES), load(biases, own + LANES, LANES),
                load(biases, own + 2 * LANES, LANES), load(biases, own + 3 * LANES, LANES),
            )  # fmt: skip
            first = block * bands.steps
            for unit in range(0, last + 1, ROWS):
                tile = repeated(initial, ROWS)
                starts = clamped_starts(sources, unit, last, start, tile)
                tile = add_lone_tap_products(tile, staged, starts, taps, 0, weights, first)
                for step in range(1, bands.steps):
                    keep_rolled()
                    tap = (step - 1) * group + 1
                    tile = add_tap_products(tile, staged, starts, taps, tap, weights, first + step)
                ends = clamped_starts(targets, unit, last, origin + start, tile)
                _requantize(tile, how, table, 4 * block, spill, to, ends)
        if not fits:
            copy_run(spare, 0, out, at, rows * line)
