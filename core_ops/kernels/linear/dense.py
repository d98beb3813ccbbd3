"""Convolution in which every output channel reads a whole group of input channels.

A matrix product is the case of one tap. Weights are packed as `[column][step][lane]`, and for
8-bit inputs a lane holds GROUP of them. `bands` explains the rest.

A unit is one strip of one group in one band. A strip is two columns, and a group's last has what
is left: at least a whole column, so that it moves back into no other strip.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from core_ops.kernels.jit import In1, In2, Out1, Own1, Share, inline, kernel
from core_ops.kernels.jit.shares import inner, outer
from core_ops.kernels.linear.bands import (
    RUN,
    Bands,
    Destination,
    band_start,
    column_start,
    copy_column,
    has_room,
    outputs_before,
    stage_band,
)
from core_ops.kernels.linear.requantize import Requantization, requantizing
from core_ops.kernels.vector import (
    LANES,
    convert,
    iota,
    load,
    load_upto,
    maximum,
    reduce_sum,
    select,
    splat,
    store,
)
from core_ops.kernels.vector.byte_tile import store_byte_tile
from core_ops.kernels.vector.dot import GROUP, DotInput, add_products
from core_ops.kernels.vector.prefetch import Ahead, address_of, prefetch_pages, prefetch_step
from core_ops.kernels.vector.targets import TARGET
from core_ops.kernels.vector.tile import (
    Tile,
    add_shared_products,
    add_tiles,
    clamp_tile,
    for_each_vector,
    keep_rolled,
    load_tile,
    repeated,
    row_starts,
    store_tile,
    subtract_tiles,
)

ROWS = TARGET.dense_rows  # of a tile, which is two columns wide
_RUN_OF_STEPS = GROUP * LANES  # inputs that one dot product takes, if no lane shares them
_FEWEST_STEPS = 8  # that repay adding up the lanes of such a product

Number = TypeVar("Number", np.float32, np.int32)
Byte = TypeVar("Byte", np.uint8, np.int8)


class Groups(NamedTuple):
    number: int
    depth: int  # input channels in each
    channels: int  # output channels in each
    columns: int  # of packed weights in each
    per_image: bool  # whether each image has weights of its own
    strips: int  # in each


def strips_in(channels: int) -> int:
    return max((channels + LANES) // (2 * LANES), 1)


class Tail(NamedTuple):
    """A second clamp of float results, after a residual has been added if there is one."""

    is_used: bool = False
    low: float = 0.0
    high: float = 0.0
    keeps_nan: bool = True  # otherwise NaN becomes `low`


@kernel
def sum_rows(x: In2[Byte], out: Out1[np.int32]) -> None:
    rows, length = x.shape
    for row in range(rows):
        totals = splat(np.int32(0), LANES)
        for at in range(0, length, LANES):
            keep_rolled()
            piece = load_upto(x, row * length + at, x.size - row * length - at, LANES)
            totals += select(iota(LANES) < length - at, convert(piece, np.int32), 0)
        out[row] = reduce_sum(totals)


@inline
def sum_tile(
    initial: Any, rows: int, x: Any, base: int, offsets: Any, steps: int, pixel: int,
    weights: Any, column: int, ahead: Any = None,
) -> Tile:  # fmt: skip
    tile, starts = repeated(initial, rows), row_starts(offsets, steps + pixel, base, rows)
    for step in range(steps):
        keep_rolled()
        if ahead is not None and len(initial) > 1:  # one column has no loads to spare
            prefetch_step(ahead, step)
        at = column * steps + step
        tile = add_shared_products(tile, x, starts, offsets[step], weights, at, steps)
    return tile


@inline
def next_pair(x: Any, weights: Any, column: int, steps: int, settings: Any) -> Ahead:
    """The two columns after these two. After the last come the first, for the next band."""
    vector = LANES * (4 // x.itemsize)
    at = (column + 2) * steps * vector
    return Ahead(address_of(weights, at if at < weights.size else 0), 2 * vector * weights.itemsize)


def columns_to(
    finish: Callable[..., None], coming: Callable[..., Ahead] = next_pair
) -> Callable[..., None]:
    """`finish(tile, pixel, column, settings, out, at, pitch, gap)` stores a tile's results.

    The tiles share the prefetching of what is `coming`. Weights arrive too slowly for the first
    tile that needs them, but in good time if all the tiles before it ask for a part.
    """

    @inline
    def columns(
        initial: Any, x: Any, base: int, offsets: Any, steps: int, pixels: int, weights: Any,
        column: int, settings: Any, out: Any, at: int, pitch: int, gap: int,
    ) -> None:  # fmt: skip
        """A band's results for as many columns as `initial` has vectors."""
        done, ahead = 0, coming(x, weights, column, steps, settings)
        prefetch_pages(ahead, steps)
        ahead = Ahead(ahead.address, -(-ahead.per_step // max((pixels + 3) // ROWS, 1)))
        while pixels - done > ROWS - 4 and pixels >= ROWS:
            done = min(done, pixels - ROWS)  # the last tile overlaps the one before it
            tile = sum_tile(initial, ROWS, x, base, offsets, steps, done, weights, column, ahead)
            finish(tile, done, column, settings, out, at + done * pitch, pitch, gap)
            done += ROWS
            ahead = Ahead(ahead.address + steps * ahead.per_step, ahead.per_step)
        while pixels - done >= 2:
            pair = sum_tile(initial, 2, x, base, offsets, steps, done, weights, column, ahead)
            finish(pair, done, column, settings, out, at + done * pitch, pitch, gap)
            done += 2
        if done < pixels:
            row = sum_tile(initial, 1, x, base, offsets, steps, done, weights, column)
            finish(row, done, column, settings, out, at + done * pitch, pitch, gap)

    return columns


@inline
def _plus_bias(sums: Any, biases: Any, column: int) -> Any:
    return sums + load(biases, column * LANES, LANES)


# Floats get their bias last: a large one would coarsen the rounding of every term after it.
add_biases = for_each_vector(_plus_bias)


@inline
def _raised(results: Any, low: Any, column: int) -> Any:
    return maximum(results, low)


_raise_tile = for_each_vector(_raised)


@inline
def store_clamped(
    tile: Tile, pixel: int, column: int, settings: Any, out: Any, at: int, pitch: int, gap: int
) -> None:
    if settings is not None:
        biases, bounds, tail, residual = settings
        tile = clamp_tile(add_biases(tile, biases, column), bounds[0], bounds[1])
        if tail.is_used:
            if residual.size:
                tile = add_tiles(tile, load_tile(residual, at, pitch, gap, tile))
            if not tail.keeps_nan:
                tile = _raise_tile(tile, tail.low, column)
            tile = clamp_tile(tile, tail.low, tail.high)
    store_tile(out, at, pitch, gap, tile)


_requantize = requantizing(store_byte_tile)


@inline
def _store_requantized(
    tile: Tile, pixel: int, column: int, settings: Any, out: Any, at: int, pitch: int, gap: int
) -> None:
    how, table, excess, spill = settings
    if excess.size:
        tile = subtract_tiles(tile, load_tile(excess, pixel * LANES, LANES, 0, tile))
    _requantize(tile, how, table, column, spill, out, (at, pitch, gap))


_clamped_columns = columns_to(store_clamped)


@inline
def sum_column(
    x: Any, base: int, offsets: Any, steps: int, pixels: int, weights: Any, column: int, out: Any
) -> None:
    """A band's int32 sums for one column, a vector for each pixel."""
    zeros = (splat(np.int32(0), LANES),)
    _clamped_columns(
        zeros, x, base, offsets, steps, pixels, weights, column, None, out, 0, LANES, 0
    )


@inline
def _sum_pixels(
    x: Any, base: int, starts: Any, pixels: int, depth: int, weight: Any, out: Any
) -> None:
    """`sum_column` for a single tap and that weight throughout, with the depth across the lanes."""
    whole, weights = (depth - 1) // _RUN_OF_STEPS * _RUN_OF_STEPS, splat(weight, _RUN_OF_STEPS)
    last, zeros = select(iota(_RUN_OF_STEPS) < depth - whole, weights, 0), splat(np.int32(0), LANES)
    for pixel in range(pixels):
        start = base + starts[pixel]
        sums = add_products(zeros, load(x, start + whole, _RUN_OF_STEPS), last)
        for at in range(start, start + whole, _RUN_OF_STEPS):
            keep_rolled()
            sums = add_products(sums, load(x, at, _RUN_OF_STEPS), weights)
        store(out, pixel * LANES, splat(reduce_sum(sums), LANES))


@inline
def _biases(biases: Any, column: int) -> Any:
    return load(biases, column * LANES, LANES)


@inline
def _zeros(biases: Any, column: int) -> Any:
    return splat(biases.dtype.type(0), LANES)


def _in_pairs(columns: Callable[..., None], initial: Callable[..., Any]) -> Callable[..., None]:
    @inline
    def group(
        x: Any, base: int, offsets: Any, steps: int, pixels: int, weights: Any, biases: Any,
        first: int, channels: int, settings: Any, spare: Any, out: Any, target: Destination,
    ) -> None:  # fmt: skip
        """A band's results for one group, whose columns start at `first`."""
        for channel in range(0, channels, 2 * LANES):
            own = channel // LANES
            column, at = first + own, target.at + column_start(own, channels)
            bias = initial(biases, column)
            if channel + LANES < channels:
                pair = bias, initial(biases, column + 1)
                gap = column_start(own + 1, channels) - channel
                columns(
                    pair, x, base, offsets, steps, pixels, weights, column, settings,
                    out, at, target.pitch, gap,
                )  # fmt: skip
                continue
            fits = channels >= LANES or has_room(target, pixels)
            to, at, pitch = (out, at, target.pitch) if fits else (spare, 0, LANES)
            columns(
                (bias,), x, base, offsets, steps, pixels, weights, column, settings,
                to, at, pitch, 0,
            )  # fmt: skip
            if not fits:
                copy_column(spare, pixels, out, target)

    return group


def group_to(
    finish: Callable[..., None], initial: Callable[..., Any] = _zeros
) -> Callable[..., None]:
    """As `_in_pairs`. Sums start from 0, in the type of the `biases`, or else from those."""
    in_pairs = _in_pairs(columns_to(finish), initial)

    @inline
    def group(
        x: Any, base: int, offsets: Any, steps: int, pixels: int, weights: Any, biases: Any,
        first: int, channels: int, settings: Any, spare: Any, out: Any, target: Destination,
    ) -> None:  # fmt: skip
        # A lone pixel takes four columns at a time, as two sums would wait on each other.
        whole = channels // LANES - (channels % LANES > 0)  # the last one may need its neighbour
        done = max(whole, 0) // 4 * 4 if pixels == 1 else 0
        for own in range(0, done, 4):
            column = first + own
            left = initial(biases, column), initial(biases, column + 1)
            right = initial(biases, column + 2), initial(biases, column + 3)
            tile = sum_tile(left + right, 1, x, base, offsets, steps, 0, weights, column)
            finish(tile, 0, column, settings, out, target.at + own * LANES, 0, LANES)
        rest = Destination(target.at + done * LANES, target.pitch, target.channels, target.limit)
        in_pairs(
            x, base, offsets, steps, pixels, weights, biases, first + done, channels - done * LANES,
            settings, spare, out, rest,
        )  # fmt: skip

    return group


_clamped_group = group_to(store_clamped)
_requantized_group = group_to(_store_requantized, _biases)


@inline
def group_part(
    share: Share, bands: Bands, groups: Groups, band: int, group: int
) -> tuple[int, int, Destination]:
    """The share's part of a group in a band: its first column, its channels, and their place."""
    own = inner(share, band * groups.number + group, groups.strips)
    first = own.first * 2 * LANES
    channels = (own.end * 2 * LANES if own.end < groups.strips else groups.channels) - first
    at = outputs_before(bands, band) + group * groups.channels + first
    # Only a narrow layer overruns, and with one group its units are its bands.
    limit = outputs_before(bands, share.end) if channels < LANES and groups.number == 1 else 0
    return 2 * own.first, channels, Destination(at, bands.out_depth, min(channels, LANES), limit)


@inline
def groups_in(share: Share, groups: Groups, band: int) -> Any:
    return outer(inner(share, band, groups.number * groups.strips), groups.strips)


@kernel
def plain(
    share: Share, x: In1[Number], weights: In1[Number], biases: In1[Number], offsets: In1[np.intp],
    bands: Bands, groups: Groups, bounds: tuple[float, float], tail: Tail, residual: In1[Number],
    staged: Own1[Number], spare: Own1[Number], out: Out1[Number],
) -> None:  # fmt: skip
    """With `staged` empty there is no padding, and `x` is read where it is.

    `residual` is empty, or laid out as `out` and with a whole column in each group at least.
    """
    source = staged if staged.size else x
    padding, settings = splat(x.dtype.type(0), RUN), (biases, bounds, tail, residual)
    for band in outer(share, groups.number * groups.strips):
        image, row = band_start(bands, band)
        pixels, base = min(bands.rows, bands.out_height - row) * bands.out_width, 0
        if staged.size:
            stage_band(x, image, row, bands, None, padding, staged)
        else:
            base = image * bands.height + row * bands.stride - bands.top
            base *= bands.width * bands.depth
        for group in groups_in(share, groups, band):
            column = (image * groups.per_image + group) * groups.columns
            own, channels, target = group_part(share, bands, groups, band, group)
            _clamped_group(
                source, base + group * groups.depth, offsets, bands.steps, pixels, weights,
                biases, column + own, channels, settings, spare, out, target,
            )  # fmt: skip


@kernel
def quantized(
    share: Share, x: In1[np.uint8], weights: In1[np.int8], biases: In1[np.int32],
    table: In1[np.int32], offsets: In1[np.intp], bands: Bands, groups: Groups, flip: int,
    zero_point: int, how: Requantization, staged: Own1[DotInput], spare: Own1[np.uint8],
    excess: Own1[np.int32], spill: Own1[np.int32], out: Out1[np.uint8],
) -> None:  # fmt: skip
    """`x ^ flip` is what the dot product takes, with that `zero_point`.

    Weights with a zero point have it in an extra first column, whose sums the others exceed by.
    `excess` is empty unless they do.
    """
    padding = splat(staged.dtype.type(zero_point), RUN)
    is_one_long_tap = _FEWEST_STEPS <= bands.steps == -(-groups.depth // GROUP)
    for band in outer(share, groups.number * groups.strips):
        image, row = band_start(bands, band)
        pixels = min(bands.rows, bands.out_height - row) * bands.out_width
        stage_band(x, image, row, bands, flip, padding, staged)
        for group in groups_in(share, groups, band):
            start = group * groups.depth
            column = (image * groups.per_image + group) * groups.columns
            if excess.size and is_one_long_tap:
                weight = weights[column * bands.steps * _RUN_OF_STEPS]
                starts = offsets[bands.steps :]
                _sum_pixels(staged, start, starts, pixels, groups.depth, weight, excess)
            elif excess.size:
                sum_column(staged, start, offsets, bands.steps, pixels, weights, column, excess)
            column += excess.size > 0
            own, channels, target = group_part(share, bands, groups, band, group)
            _requantized_group(
                staged, start, offsets, bands.steps, pixels, weights, biases, column + own,
                channels, (how, table, excess, spill), spare, out, target,
            )  # fmt: skip
