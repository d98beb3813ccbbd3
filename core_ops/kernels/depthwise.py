"""Convolution in which output channel c reads input channel c alone.

Weights are packed as `[column][step][lane]`. `offsets` and the space for a column's sums have room
for a band's pixels in whole tiles. `bands` explains the rest.
"""

from typing import Any, TypeVar

import numpy as np

from core_ops.kernels.bands import (
    Bands,
    band_target,
    column_start,
    copy_column,
    has_room,
    input_rows,
)
from core_ops.kernels.jit import In1, Out1, inline, kernel
from core_ops.kernels.vector import LANES, Vector, load, load_upto, splat, store, store_upto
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

Bits = TypeVar("Bits", np.uint8, np.uint32)


@kernel
def repeat_elements(x: In1[Bits], times: int, out: Out1[Bits]) -> None:
    """Each store overruns into what the next one writes."""
    for i in range(x.size):
        for at in range(i * times, (i + 1) * times, LANES):
            store_upto(out, at, out.size - at, splat(x[i], LANES))


@inline
def _clear_padding(row: int, bands: Bands, staged: Any) -> None:
    """`_stage_column` never writes padding, so it lasts until a band reaches below the image."""
    _, height, _, end = input_rows(bands, row)
    for at in range(end * bands.pitch if row else 0, height * bands.pitch):
        store(staged, at * LANES, splat(np.float32(0), LANES))


@inline
def _stage_column(x: Any, image: int, row: int, channel: int, bands: Bands, staged: Any) -> None:
    first, _, begin, end = input_rows(bands, row)
    source = (image * bands.height + first + begin) * bands.width * bands.depth + channel
    for y in range(begin, end):
        at = (y * bands.pitch + bands.left) * LANES
        is_inside = source + (bands.width - 1) * bands.depth + LANES <= x.size
        for _ in range(bands.width):
            keep_rolled()
            pixel = (
                load(x, source, LANES)
                if is_inside
                else load_upto(x, source, x.size - source, LANES)
            )
            store(staged, at, pixel)
            source, at = source + bands.depth, at + LANES


@inline
def _tile(
    initial: Vector, staged: Any, base: int, offsets: Any, steps: int, pixel: int,
    weights: Any, column: int,
) -> Tile:  # fmt: skip
    tile, starts = repeated((initial,), ROWS), row_starts(offsets, steps + pixel, base, ROWS)
    for step in range(steps):
        keep_rolled()
        at = column * steps + step
        tile = add_lanewise_products(tile, staged, starts, offsets[step], weights, at, 0)
    return tile


@kernel
def plain(
    x: In1[np.float32], weights: In1[np.float32], biases: In1[np.float32], offsets: In1[np.intp],
    bands: Bands, bounds: tuple[float, float],
    staged: Out1[np.float32], spare: Out1[np.float32], out: Out1[np.float32],
) -> None:  # fmt: skip
    """Stages one column at a time, so that each tap is an aligned load from the nearest cache."""
    depth, (low, high) = bands.depth, bounds
    for image in range(bands.images):
        for row in range(0, bands.out_height, bands.rows):
            pixels = min(bands.rows, bands.out_height - row) * bands.out_width
            _clear_padding(row, bands, staged)
            for column in range(biases.size // LANES):
                channel, bias = column_start(column, depth), load(biases, column * LANES, LANES)
                _stage_column(x, image, row, channel, bands, staged)
                target = band_target(bands, image, row, channel, depth, out.size)
                fits = pixels >= ROWS and has_room(target, pixels)
                to, at, pitch = (out, target.at, target.pitch) if fits else (spare, 0, LANES)
                for start in range(0, pixels, ROWS):
                    pixel = max(min(start, pixels - ROWS), 0)
                    tile = _tile(bias, staged, 0, offsets, bands.steps, pixel, weights, column)
                    store_tile(to, at + pixel * pitch, pitch, 0, clamp_tile(tile, low, high))
                if not fits:
                    copy_column(spare, pixels, out, target)
