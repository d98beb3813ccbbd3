"""Preparing a layer whose groups have one input channel each."""

from dataclasses import replace

import numpy as np

from core_ops.blocks.depthwise_bytes import byte_step
from core_ops.blocks.layer import (
    Columns,
    FilterView,
    Layer,
    layer_step,
)
from core_ops.blocks.memory import Derived, scratch
from core_ops.blocks.steps import bits, copying
from core_ops.kernels import depthwise
from core_ops.kernels.vector import LANES
from core_ops.model import Array
from core_ops.schema import Launches, Step


def _pack_weights(filter: Array, view: FilterView, out: Array) -> None:
    filters = view(filter)
    out[...] = np.moveaxis(filters[Columns(len(filters)).lane_channels()], 1, -1).reshape(-1)


def _float_step(layer: Layer) -> Step:
    axes = [depthwise.Axis(*sweep[:-1], sweep.outputs) for sweep in (layer.rows, layer.columns)]
    columns = Columns(layer.channels)
    size = columns.lanes * layer.rows.taps * layer.columns.taps
    weights = Derived(_pack_weights, [layer.filter], size, np.float32, layer.view)
    settings = layer.image.batches, *axes, layer.channels, layer.bounds
    inner = layer_step(layer, depthwise.plain, weights, columns, settings, [])

    def with_room(x: Array, filter: Array, bias: Array, out: Array) -> Launches:
        source, target = (scratch(array.size + LANES, np.float32) for array in (x, out))
        yield copying(x.reshape(-1), source[: x.size])
        yield from inner(source, filter, bias, target)
        yield copying(target[: out.size], out.reshape(-1))

    return inner if layer.channels >= LANES else with_room


def depthwise_step(layer: Layer) -> Step:
    """The step `(x, filter, bias, out)`. A depth multiplier first repeats the input's channels."""
    times = layer.channels // layer.image.depth
    image = layer.image._replace(depth=layer.channels)
    prepare = byte_step if layer.is_quantized else _float_step
    channelwise = prepare(replace(layer, image=image, groups=layer.channels).trimmed().laid_flat())

    def step(x: Array, filter: Array, bias: Array, out: Array) -> Launches:
        repeated = scratch(x.size * times, x.dtype)
        yield depthwise.repeat_elements.on(bits(x.reshape(-1)), times, bits(repeated))
        yield from channelwise(repeated, filter, bias, out)

    return step if times > 1 else channelwise
