"""Convolution in which every output channel reads one input channel.

One column of channels at a time is copied with its padding, as float32, so that every tap is an
aligned load from the first-level cache. Weights are packed as `[column][step][lane]`. `bands`
explains the rest.
"""

from typing import Any

import numpy as np

from core_ops.kernels.bands import Bands, Target, column_start, copy_column, has_room, input_rows
from core_ops.kernels.jit import In1, Out1, inline, kernel
from core_ops.kernels.requantize import Requantization, requantize
from core_ops.kernels.vector import (
    LANES,
    Vector,
    bitcast,
    convert,
    gather,
    load,
    splat,
    store,
    with_lane,
)
from core_ops.kernels.vector.tile import (
    Tile,
    add_lanewise_products,
    clamp_tile,
    keep_rolled,
    repeated,
    row_starts,
    store_tile,
)

ROWS = 8  # of a tile
EXACT_TAPS = 2**24 // 255**2  # so many 8-bit products add up in float32 without rounding

_WHOLE = 2.0**23  # the float32 whose low bits count in ones
_WHOLE_BITS = int(np.float32(_WHOLE).view(np.int32))


@inline
def _as_floats(pixel: Vector, coding: Any) -> Vector:
    if coding is None:
        return convert(pixel, np.float32)
    flip, zero_point = coding
    return bitcast(convert(pixel, np.int32) ^ (flip | _WHOLE_BITS), np.float32) - (
        _WHOLE + zero_point
    )


@inline
def _clear_padding(row: int, bands: Bands, staged: Any) -> None:
    """`_stage` never writes padding, so it lasts until a band reaches below the image."""
    _, height, _, end = input_rows(bands, row)
    for at in range(end * bands.pitch if row else 0, height * bands.pitch):
        store(staged, at * LANES, splat(np.float32(0), LANES))


@inline
def _stage(
    x: Any, image: int, row: int, channel: int, bands: Bands, coding: Any, staged: Any
) -> None:
    """The inputs of the output channels from `channel` on."""
    first, _, begin, end = input_rows(bands, row)
    depth, width = bands.depth, bands.width
    last = ((image * bands.height + first + end) * width - 1) * depth + channel
    if depth == bands.out_depth and last + LANES <= x.size:
        for y in range(begin, end):
            source = (image * bands.height + first + y) * width * depth + channel
            at = (y * bands.pitch + bands.left) * LANES
            for _ in range(width):
                keep_rolled()
                store(staged, at, _as_floats(load(x, source, LANES), coding))
                source, at = source + depth, at + LANES
        return
    channels, multiplier = splat(np.int64(0), LANES), bands.out_depth // depth
    for lane in range(LANES):
        keep_rolled()
        channels = with_lane(channels, lane, min((channel + lane) // multiplier, depth - 1))
    for y in range(begin, end):
        for i in range(width):
            keep_rolled()
            pixel = x[((image * bands.height + first + y) * width + i) * depth :]
            at = (y * bands.pitch + bands.left + i) * LANES
            store(staged, at, _as_floats(gather(pixel, channels), coding))


@inline
def _tile(
    initial: Vector, staged: Any, offsets: Any, steps: int, pixel: int, weights: Any, column: int
) -> Tile:
    tile, starts = repeated((initial,), ROWS), row_starts(offsets, steps + pixel, 0, ROWS)
    for step in range(steps):
        keep_rolled()
        at = column * steps + step
        tile = add_lanewise_products(tile, staged, starts, offsets[step], weights, at, 0)
    return tile


@inline
def _target(bands: Bands, image: int, row: int, channel: int, size: int) -> Target:
    at = (image * bands.out_height + row) * bands.out_width * bands.out_depth + channel
    return Target(at, bands.out_depth, min(bands.out_depth, LANES), size)


@kernel
def plain(
    x: In1[np.float32], weights: In1[np.float32], biases: In1[np.float32], offsets: In1[np.intp],
    bands: Bands, bounds: tuple[float, float],
    staged: Out1[np.float32], spare: Out1[np.float32], out: Out1[np.float32],
) -> None:  # fmt: skip
    """`offsets` and `spare` have room for a band's pixels in whole tiles."""
    for image in range(bands.images):
        for row in range(0, bands.out_height, bands.rows):
            pixels = min(bands.rows, bands.out_height - row) * bands.out_width
            _clear_padding(row, bands, staged)
            for column in range(biases.size // LANES):
                channel, bias = (
                    column_start(column, bands.out_depth),
                    load(biases, column * LANES, LANES),
                )
                _stage(x, image, row, channel, bands, None, staged)
                target = _target(bands, image, row, channel, out.size)
                fits = pixels >= ROWS and has_room(target, pixels)
                to, at, pitch = (out, target.at, target.pitch) if fits else (spare, 0, LANES)
                for pixel in range(0, pixels, ROWS):
                    pixel = max(min(pixel, pixels - ROWS), 0)
                    tile = _tile(bias, staged, offsets, bands.steps, pixel, weights, column)
                    store_tile(
                        to, at + pixel * pitch, pitch, 0, clamp_tile(tile, bounds[0], bounds[1])
                    )
                if not fits:
                    copy_column(spare, pixels, out, target)


@kernel
def quantized(
    x: In1[np.uint8], weights: In1[np.float32], biases: In1[np.int32], table: In1[np.int32],
    offsets: In1[np.intp], bands: Bands, flip: int, zero_point: int, how: Requantization,
    staged: Out1[np.float32], sums: Out1[np.float32], out: Out1[np.uint8],
) -> None:  # fmt: skip
    """`x ^ flip` is unsigned, with that `zero_point`. There are at most EXACT_TAPS steps."""
    zeros = splat(np.float32(0), LANES)
    for image in range(bands.images):
        for row in range(0, bands.out_height, bands.rows):
            pixels = min(bands.rows, bands.out_height - row) * bands.out_width
            _clear_padding(row, bands, staged)
            for column in range(biases.size // LANES):
                channel = column_start(column, bands.out_depth)
                _stage(x, image, row, channel, bands, (flip, zero_point), staged)
                for pixel in range(0, pixels, ROWS):
                    tile = _tile(zeros, staged, offsets, bands.steps, pixel, weights, column)
                    store_tile(sums, pixel * LANES, LANES, 0, tile)
                target = _target(bands, image, row, channel, out.size)
                requantize(sums, 0, pixels, False, biases, table, column, how, out, target)
