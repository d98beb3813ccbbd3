"""Preparing a layer whose groups have one input channel each."""

from dataclasses import replace

import numpy as np

from core_ops.blocks.depthwise_bytes import byte_step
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


def _pack_weights(filter: Array, view: FilterView, out: Array) -> None:
    filters = view(filter)
    out[...] = np.moveaxis(filters[Columns(len(filters)).lane_channels()], 1, -1).reshape(-1)


def _band_rows(layer: Layer) -> int:
    down, pitch = layer.rows, padded_width(layer.columns)
    shared = down.extent - down.stride  # rows that two bands both copy
    room = _BAND_BYTES // (4 * LANES) - shared * pitch
    return max(room // (down.stride * pitch + layer.columns.outputs), 2 * shared // down.stride, 1)


def _float_step(layer: Layer) -> Step:
    bands = plan_bands(layer, _band_rows(layer), layer.rows.taps * layer.columns.taps)
    columns, pixels = Columns(layer.channels), bands.rows * bands.out_width
    in_tiles = round_up(pixels, depthwise.ROWS)
    offsets = plan_offsets(layer, bands, LANES, range(1), spare=in_tiles - pixels)
    size = columns.lanes * bands.steps
    weights = Derived(_pack_weights, [layer.filter], size, np.float32, layer.view)
    memory = (staged_pixels(bands) * LANES + RUN, np.float32), (in_tiles * LANES, np.float32)
    settings = offsets, bands, layer.bounds
    return layer_step(layer, depthwise.plain, weights, columns, settings, memory)


def depthwise_step(layer: Layer) -> Step:
    """The step `(x, filter, bias, out)`. A depth multiplier first repeats the input's channels."""
    times = layer.channels // layer.image.depth
    image = layer.image._replace(depth=layer.channels)
    prepare = byte_step if layer.is_quantized else _float_step
    channelwise = prepare(replace(layer, image=image, groups=layer.channels).trimmed())

    def step(x: Array, filter: Array, bias: Array, out: Array) -> Launches:
        repeated = scratch(x.size * times, x.dtype)
        yield depthwise.repeat_elements.on(bits(x.reshape(-1)), times, bits(repeated))
        yield from channelwise(repeated, filter, bias, out)

    return step if times > 1 else channelwise
