"""Convolution in which every output channel reads a whole group of input channels.

A matrix product is the case of one tap. Weights are packed as `[column][step][lane]`, and for
8-bit inputs a lane holds GROUP of them. `bands` explains the rest.
"""

from typing import Any, NamedTuple, TypeVar

import numpy as np

from core_ops.kernels.bands import (
    RUN,
    Bands,
    band_target,
    column_start,
    copy_column,
    has_room,
    stage_band,
)
from core_ops.kernels.jit import In1, Out1, inline, kernel
from core_ops.kernels.requantize import Requantization, requantize
from core_ops.kernels.vector import LANES, load, splat
from core_ops.kernels.vector.dot import Widened
from core_ops.kernels.vector.tile import (
    Tile,
    add_shared_products,
    clamp_tile,
    keep_rolled,
    repeated,
    row_starts,
    store_tile,
)

ROWS = 8 if LANES == 16 else 6  # of a tile, which is two columns wide; AVX-512 has more registers

Number = TypeVar("Number", np.float32, np.int32)


class Groups(NamedTuple):
    number: int
    depth: int  # input channels in each
    channels: int  # output channels in each
    columns: int  # of packed weights in each
    per_image: bool  # whether each image has weights of its own


@inline
def _tile(
    initial: Any, rows: int, x: Any, base: int, offsets: Any, steps: int, pixel: int,
    weights: Any, column: int,
) -> Tile:  # fmt: skip
    tile, starts = repeated(initial, rows), row_starts(offsets, steps + pixel, base, rows)
    for step in range(steps):
        keep_rolled()
        at = column * steps + step
        tile = add_shared_products(tile, x, starts, offsets[step], weights, at, steps)
    return tile


@inline
def _columns(
    initial: Any, x: Any, base: int, offsets: Any, steps: int, pixels: int, weights: Any,
    column: int, bounds: Any, out: Any, at: int, pitch: int, gap: int,
) -> None:  # fmt: skip
    """A band's sums for as many columns as `initial` has vectors."""
    done = 0
    while pixels - done > 1 and pixels >= ROWS:
        done = min(done, pixels - ROWS)  # the last tile overlaps the one before it
        tile = _tile(initial, ROWS, x, base, offsets, steps, done, weights, column)
        if bounds is not None:
            tile = clamp_tile(tile, bounds[0], bounds[1])
        store_tile(out, at + done * pitch, pitch, gap, tile)
        done += ROWS
    for pixel in range(done, pixels):
        row = _tile(initial, 1, x, base, offsets, steps, pixel, weights, column)
        if bounds is not None:
            row = clamp_tile(row, bounds[0], bounds[1])
        store_tile(out, at + pixel * pitch, pitch, gap, row)


@inline
def _target(
    bands: Bands, groups: Groups, image: int, row: int, group: int, column: int, size: int
) -> Any:
    channel = group * groups.channels + column_start(column, groups.channels)
    limit = size if groups.number == 1 or groups.channels >= LANES else 0
    return band_target(bands, image, row, channel, groups.channels, limit)


@kernel
def plain(
    x: In1[Number], weights: In1[Number], biases: In1[Number], offsets: In1[np.intp],
    bands: Bands, groups: Groups, bounds: tuple[float, float],
    staged: Out1[Number], spare: Out1[Number], out: Out1[Number],
) -> None:  # fmt: skip
    """With `staged` empty there is no padding, and `x` is read where it is."""
    source = staged if staged.size else x
    padding = splat(x.dtype.type(0), RUN)
    for image in range(bands.images):
        for row in range(0, bands.out_height, bands.rows):
            pixels, base = min(bands.rows, bands.out_height - row) * bands.out_width, 0
            if staged.size:
                stage_band(x, image, row, bands, None, padding, staged)
            else:
                base = image * bands.height + row * bands.stride - bands.top
                base *= bands.width * bands.depth
            for group in range(groups.number):
                start = base + group * groups.depth
                for own in range(0, groups.columns, 2):
                    column = (image * groups.per_image + group) * groups.columns + own
                    bias = load(biases, column * LANES, LANES)
                    target = _target(bands, groups, image, row, group, own, out.size)
                    if own + 1 < groups.columns:
                        pair = bias, load(biases, (column + 1) * LANES, LANES)
                        gap = column_start(own + 1, groups.channels) - own * LANES
                        _columns(
                            pair, source, start, offsets, bands.steps, pixels, weights, column,
                            bounds, out, target.at, target.pitch, gap,
                        )  # fmt: skip
                        continue
                    fits = has_room(target, pixels)
                    to, at, pitch = (out, target.at, target.pitch) if fits else (spare, 0, LANES)
                    _columns(
                        (bias,), source, start, offsets, bands.steps, pixels, weights, column,
                        bounds, to, at, pitch, 0,
                    )  # fmt: skip
                    if not fits:
                        copy_column(spare, pixels, out, target)


@kernel
def quantized(
    x: In1[np.uint8], weights: In1[np.int8], biases: In1[np.int32], table: In1[np.int32],
    offsets: In1[np.intp], bands: Bands, groups: Groups, flip: int, zero_point: int,
    how: Requantization, staged: Out1[Widened], sums: Out1[np.int32], out: Out1[np.uint8],
) -> None:  # fmt: skip
    """`x ^ flip` is unsigned, with that `zero_point`. `sums` holds three columns of a band.

    Weights with a zero point have it in an extra first column, whose sums the others exceed by.
    """
    padding, zeros = splat(staged.dtype.type(zero_point), RUN), splat(np.int32(0), LANES)
    extra, slot = groups.columns - (groups.channels + LANES - 1) // LANES, sums.size // 3
    for image in range(bands.images):
        for row in range(0, bands.out_height, bands.rows):
            pixels = min(bands.rows, bands.out_height - row) * bands.out_width
            stage_band(x, image, row, bands, flip, padding, staged)
            for group in range(groups.number):
                start = group * groups.depth
                for own in range(0, groups.columns, 2):
                    column = (image * groups.per_image + group) * groups.columns + own
                    count, at = min(groups.columns - own, 2), slot if own and extra else 0
                    if count == 2:
                        _columns(
                            (zeros, zeros), staged, start, offsets, bands.steps, pixels, weights,
                            column, None, sums, at, LANES, slot,
                        )  # fmt: skip
                    else:
                        _columns(
                            (zeros,), staged, start, offsets, bands.steps, pixels, weights,
                            column, None, sums, at, LANES, slot,
                        )  # fmt: skip
                    for i in range(max(extra - own, 0), count):
                        target = _target(
                            bands, groups, image, row, group, own + i - extra, out.size
                        )
                        requantize(
                            sums, at + i * slot, pixels, extra > 0, biases, table, column + i,
                            how, out, target,
                        )  # fmt: skip
