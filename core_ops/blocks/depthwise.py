"""Preparing a layer whose groups have one input channel each."""

from dataclasses import replace

import numpy as np

from core_ops.blocks.layer import (
    Columns,
    FilterView,
    Layer,
    layer_step,
    padded_width,
    plan_bands,
    plan_offsets,
    round_up,
    staged_pixels,
)
from core_ops.blocks.memory import Derived, scratch
from core_ops.blocks.steps import bits
from core_ops.kernels import depthwise
from core_ops.kernels.bands import RUN
from core_ops.kernels.vector import LANES
from core_ops.model import Array
from core_ops.schema import Launches, Step

_BAND_BYTES = 24 * 1024  # of the cache that one column's inputs and results take
_CACHE_LINE = 64


def _pack_weights(filter: Array, view: FilterView, zero_point: int, out: Array) -> None:
    filters = view(filter)
    out[...] = np.moveaxis(filters[Columns(len(filters)).lane_channels()], 1, -1).reshape(-1)
    if zero_point:
        out -= zero_point


def _band_rows(layer: Layer) -> int:
    down, pitch = layer.rows, padded_width(layer.columns)
    shared = down.extent - down.stride  # rows that two bands both copy
    pixel_bytes = min(layer.channels, _CACHE_LINE) if layer.is_quantized else 4 * LANES
    room = _BAND_BYTES - shared * pitch * pixel_bytes
    fitting = room // (down.stride * pitch * pixel_bytes + layer.columns.outputs * 4 * LANES)
    return max(fitting, (1 if layer.is_quantized else 2) * shared // down.stride, 1)


def _channelwise_step(layer: Layer) -> Step:
    bands = plan_bands(layer, _band_rows(layer), layer.rows.taps * layer.columns.taps)
    columns, pixels = Columns(layer.channels), bands.rows * bands.out_width
    in_tiles = round_up(pixels, depthwise.ROWS)
    dtype, unit = (np.int32, layer.channels) if layer.is_quantized else (np.float32, LANES)
    offsets = plan_offsets(layer, bands, unit, range(1), spare=in_tiles - pixels)
    options = layer.view, layer.filter.zero_point
    weights = Derived(_pack_weights, [layer.filter], columns.lanes * bands.steps, dtype, *options)
    staged, sums = staged_pixels(bands) * unit + RUN, (in_tiles * LANES, dtype)
    if layer.is_quantized:
        how, table = layer.requantization(columns)
        plan = table, offsets, bands, layer.flip, layer.zero_point, how
        return layer_step(
            layer, depthwise.quantized, weights, columns, plan, [(staged, np.uint8), sums]
        )
    settings = offsets, bands, layer.bounds
    return layer_step(layer, depthwise.plain, weights, columns, settings, [(staged, dtype), sums])


def depthwise_step(layer: Layer) -> Step:
    """The step `(x, filter, bias, out)`. A depth multiplier first repeats the input's channels."""
    times = layer.channels // layer.image.depth
    image = layer.image._replace(depth=layer.channels)
    channelwise = _channelwise_step(replace(layer, image=image, groups=layer.channels).trimmed())

    def step(x: Array, filter: Array, bias: Array, out: Array) -> Launches:
        repeated = scratch(x.size * times, x.dtype)
        yield depthwise.repeat_elements.on(bits(x.reshape(-1)), times, bits(repeated))
        yield from channelwise(repeated, filter, bias, out)

    return step if times > 1 else channelwise
