"""Preparing a layer whose groups have one input channel each."""

import numpy as np

from core_ops.blocks.dense import dense_step
from core_ops.blocks.layer import (
    FilterView,
    Layer,
    lane_channels,
    pack_biases,
    padded_width,
    plan_bands,
    plan_offsets,
    round_up,
    staged_pixels,
)
from core_ops.blocks.memory import Derived, scratch
from core_ops.blocks.steps import bits
from core_ops.kernels import depthwise
from core_ops.kernels.vector import LANES
from core_ops.model import Array
from core_ops.schema import Launches, Step

_BAND_BYTES = 24 * 1024  # of one column's inputs and sums


def _pack_weights(filter: Array, view: FilterView, zero_point: int, out: Array) -> None:
    filters = view(filter)
    order = lane_channels(len(filters))[0]
    out[...] = filters[order].transpose(0, 2, 3, 4, 1).reshape(-1)
    if zero_point:
        out -= zero_point


def _band_rows(layer: Layer) -> int:
    down, pitch = layer.rows, padded_width(layer.columns)
    shared = down.extent - down.stride  # rows that two bands both copy
    pixels = _BAND_BYTES // (4 * LANES) - shared * pitch
    fitting = pixels // (down.stride * pitch + layer.columns.outputs)
    return max(fitting, 2 * shared // down.stride, 1)


def depthwise_step(layer: Layer) -> Step:
    """The step `(x, filter, bias, out)`."""
    if layer.is_quantized and layer.rows.taps * layer.columns.taps > depthwise.EXACT_TAPS:
        return dense_step(layer)
    layer = layer.trimmed()
    bands = plan_bands(layer, _band_rows(layer), layer.rows.taps * layer.columns.taps)
    pixels = bands.rows * bands.out_width
    in_tiles = round_up(pixels, depthwise.ROWS)
    offsets = plan_offsets(layer, bands, LANES, range(1), spare=in_tiles - pixels)
    order = lane_channels(layer.channels)[0]
    options = layer.view, layer.filter.zero_point
    weights = Derived(_pack_weights, [layer.filter], order.size * bands.steps, np.float32, *options)
    bias_type = np.int32 if layer.is_quantized else np.float32
    biases = Derived(
        pack_biases, [layer.filter, layer.bias], order.size, bias_type, layer.channels, 1
    )
    kernel, plan = depthwise.plain, tuple[object, ...]((offsets, bands, layer.bounds))
    if layer.is_quantized:
        how, table = layer.requantization(order)
        zero_point = layer.input.zero_point + layer.flip
        kernel, plan = depthwise.quantized, (table, offsets, bands, layer.flip, zero_point, how)

    def step(x: Array, filter: Array, bias: Array, out: Array) -> Launches:
        packed = (yield from weights(filter)), (yield from biases(filter, bias))
        memory = [scratch(count * LANES, np.float32) for count in (staged_pixels(bands), in_tiles)]
        if layer.is_quantized:
            x, out = bits(x), bits(out)
        yield kernel.on(x.reshape(-1), *packed, *plan, *memory, out.reshape(-1))

    return step
