"""The dense 8-bit kernel for inputs whose scales and zero points come with each run."""

from typing import Any, NamedTuple

import numpy as np

from core_ops.kernels.jit import In1, Out1, Own1, Share, inline, kernel
from core_ops.kernels.jit.shares import outer
from core_ops.kernels.linear.bands import RUN, Bands, band_start, stage_band
from core_ops.kernels.linear.dense import Groups, group_part, group_to, groups_in, sum_column
from core_ops.kernels.linear.dynamic import Scaling, scaled
from core_ops.kernels.vector import LANES, bitcast, convert, load, splat, store
from core_ops.kernels.vector.dot import AnyDotInput
from core_ops.kernels.vector.tile import Tile, keep_rolled, store_tile


class Ranges(NamedTuple):
    """How the input's scales and zero points are found. With neither flag, there is one."""

    per_image: bool
    per_pixel: bool  # for one tap and no padding
    flip: int  # `x ^ flip` is what the dot product takes
    lift: int  # and its zero point is this much higher


@inline
def _store_sums(
    tile: Tile, pixel: int, column: int, settings: Any, out: Any, at: int, pitch: int, gap: int
) -> None:
    (scales, zero_points, first, ranges), tables, how, excess, spill = settings
    totals, filter_zeros, filter_scales, biases = tables
    length = len(tile) * LANES
    store_tile(spill, 0, LANES, length, tile)
    for own in range(len(tile[0])):
        lanes = (column + own) * LANES
        total, filter_zero = load(totals, lanes, LANES), load(filter_zeros, lanes, LANES)
        factors = load(filter_scales, lanes, LANES), load(biases, lanes, LANES)
        for row in range(len(tile)):
            keep_rolled()
            index = first + (pixel + row) * ranges.per_pixel
            sums = load(spill, own * length + row * LANES, LANES)
            sums -= total * (zero_points[np.uintp(index)] + ranges.lift)
            if excess.size:
                sums -= filter_zero * load(excess, (pixel + row) * LANES, LANES)
            results = bitcast(sums, np.float32)
            if scales.size:
                scale = scales[np.uintp(index)]
                results = scaled(convert(sums, np.float32), scale, *factors, how)
            store(out, at + own * gap + row * pitch, results)


_group = group_to(_store_sums)


@kernel
def sums(
    share: Share, x: In1[np.uint8], scales: In1[np.float32], zero_points: In1[np.int32],
    weights: In1[np.int8], totals: In1[np.int32], filter_zeros: In1[np.int32],
    filter_scales: In1[np.float32], biases: In1[np.float32], offsets: In1[np.intp], bands: Bands,
    groups: Groups, ranges: Ranges, how: Scaling, staged: Own1[AnyDotInput],
    spare: Own1[np.float32], excess: Own1[np.int32], spill: Own1[np.int32], out: Out1[np.float32],
) -> None:  # fmt: skip
    """With `scales` empty, `out` gets the bits of the int32 sums, and no bias.

    `totals` are the sums of each lane's weights, less their zero point. Weights that have one
    come with an extra first column of ones, whose sums go to `excess`; otherwise that is empty.
    """
    tables = totals, filter_zeros, filter_scales, biases
    for band in outer(share, groups.number * groups.strips):
        image, row = band_start(bands, band)
        zero_point = zero_points[image * ranges.per_image] + ranges.lift
        padding = splat(staged.dtype.type(zero_point), RUN)
        pixels = min(bands.rows, bands.out_height - row) * bands.out_width
        first = (image * bands.out_height + row) * bands.out_width * ranges.per_pixel
        inputs = scales, zero_points, first + image * ranges.per_image, ranges
        stage_band(x, image, row, bands, ranges.flip, padding, staged)
        for group in groups_in(share, groups, band):
            start = group * groups.depth
            column = (image * groups.per_image + group) * groups.columns
            if excess.size:
                sum_column(staged, start, offsets, bands.steps, pixels, weights, column, excess)
                column += 1
            own, channels, target = group_part(share, bands, groups, band, group)
            _group(
                staged, start, offsets, bands.steps, pixels, weights, totals, column + own,
                channels, (inputs, tables, how, excess, spill), spare, out, target,
            )  # fmt: skip
